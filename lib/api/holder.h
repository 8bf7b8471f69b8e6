/* Who holds a lock, as etcd tells it: for calls that act on a token from any client. */
#ifndef LF_API_HOLDER_H
#define LF_API_HOLDER_H

#include "api/call.h"

/* One key's value, for free(), with a NUL after it. NULL if the key is missing. */
struct fetched {
    char *value;
    size_t size;
    int64_t lease;
};

/* Copies the first key of a range. Gives 0 or LF_ENOMEM. */
int lfi_fetched_take(struct fetched *out, const struct etcd_op_result *range);

/* Reads an entry of a scan at the scan's revision. LF_ENOTFOUND once that is compacted. */
int lfi_holder_fetch(lf_client *client, const struct entry *entry, struct fetched *out);

/* Whether a key is a request: it has the form of one, and the lease that its name promises. */
bool lfi_is_request(struct bytes key, int64_t lease);

/* NULL if the queue is empty. */
const struct entry *lfi_holder_oldest(const struct scan *scan);

/* The admitted entry with this create revision, or NULL. */
const struct entry *lfi_holder_find(const struct scan *scan, int64_t revision);

/* 0, or LF_EINVAL with the cause recorded. */
int lfi_holder_check(const char *name, int64_t token);

/* Records that the token does not hold the scanned lock, and who does. Gives LF_ESTALE. */
int lfi_holder_refuse(lf_client *client, const struct scan *scan, int64_t token);

#endif

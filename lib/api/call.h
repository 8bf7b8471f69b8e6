/* Blocking requests to etcd, for the public calls that need no place in a queue. */
#ifndef LF_API_CALL_H
#define LF_API_CALL_H

#include "core/key.h"
#include "core/scan.h"
#include "etcd/messages.h"
#include "leasefence.h"

/* Copies what it needs from a good reply, and gives 0 or LF_ENOMEM. It runs on the client's thread
 * with the client locked, so it does nothing else. */
typedef int (*reply_reader)(const struct etcd_reply *reply, void *user);

enum call_retry {
    CALL_REPEATABLE, /* sent again after any fault of a member */
    CALL_ONCE,       /* sent again only if it surely was not applied; else LF_EUNKNOWN */
};

/* Tries the members in turn for up to connect-timeout, logging in again as needed. Checks the
 * client. `read` may be NULL. A failure has its cause recorded: LF_EUNAVAILABLE, LF_EUNKNOWN,
 * LF_EAUTH, LF_ENOSPACE, LF_ENOTFOUND (no such lease or revision), LF_EINVAL (etcd rejects it),
 * LF_ECANCELED, LF_EFORKED or LF_ENOMEM. */
int lfi_client_call(lf_client *client, const struct etcd_request *request, enum call_retry retry,
                    reply_reader read, void *user);

/* Reads a lock's whole queue at one revision into scan->entries, oldest first, without values.
 * Checks the name. After a success, the caller ends with lfi_scan_clear. */
int lfi_client_scan(lf_client *client, const char *name, struct scan *scan);

/* If this client holds `name` exclusively under `token`, copies the key and returns true. */
bool lfi_client_held_key(lf_client *client, const char *name, int64_t token, char key[KEY_MAX]);

/* The ttl setting. */
int64_t lfi_client_asked_ttl_s(const lf_client *client);

#endif

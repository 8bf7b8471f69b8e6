/* The layout of a queue in etcd, and who in it may hold.
 *
 *   <name>/<lease in hex>-<sequence>      exclusive
 *   <name>/<lease in hex>-<sequence>-s    shared
 *   <name>/<lease in hex>-<sequence>-cN   counted, with N permits
 *
 * Any other key directly under <name>/, such as etcdctl's <name>/<lease in hex>, is exclusive. */
#ifndef LF_CORE_LOCK_KEY_H
#define LF_CORE_LOCK_KEY_H

#include "leasefence.h"
#include "util/bytes.h"

#define KEY_SUFFIX_MAX 48
#define KEY_MAX (LF_NAME_MAX + 1 + KEY_SUFFIX_MAX)

/* A request's rule of admission. */
struct lock_rule {
    lf_mode mode;
    int permits; /* 0 unless counted */
};

struct key_parts {
    struct bytes name; /* up to the last slash */
    struct lock_rule rule;
    int64_t lease; /* 0 unless the key has the form of ours or of etcdctl's */
    uint64_t sequence;
};

/* Writes at most name.size + 1 + KEY_SUFFIX_MAX bytes, the NUL included. */
struct bytes lfi_key_format(char *out, struct bytes name, int64_t lease, uint64_t sequence,
                            struct lock_rule rule);

/* False if the key has no slash. */
bool lfi_key_parse(struct bytes key, struct key_parts *out);

/* Whether the key is directly under <name>/. Keys further down belong to other locks. */
bool lfi_key_in_queue(struct bytes key, struct bytes name);

/* The lease to which a break moves the key that has this create revision and names that lease.
 * Every client derives the same, and so tells a hold that is being broken from a stray key. */
int64_t lfi_break_lease(int64_t lease, int64_t create_rev);

/* Whether two requests may hold side by side, permits aside. */
bool lfi_rules_mix(struct lock_rule left, struct lock_rule right);

/* Decides admission along a queue. Start from {0}, and pass each request from the oldest. */
struct admission {
    struct lock_rule oldest;
    int admitted;
    bool closed;
};

bool lfi_admit(struct admission *admission, struct lock_rule rule);

#endif

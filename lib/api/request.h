/* The requests that a listing finds, and their presentation to its visitor. */
#ifndef LF_API_REQUEST_H
#define LF_API_REQUEST_H

#include "api/holder.h"

#define LEASE_CACHE_SLOTS 1021

/* Asks etcd how long leases have left, and remembers recent answers. Start from {.client}. */
struct lease_cache {
    lf_client *client;
    int failure; /* once etcd has failed to answer, it is not asked again */
    struct lease_answer {
        int64_t lease;
        int64_t remaining_s;
        int64_t read_at_us;
    } slots[LEASE_CACHE_SLOTS];
};

/* -1 if the lease is gone, or after a failure. */
int64_t lfi_lease_remaining_s(struct lease_cache *cache, int64_t lease);

/* A key that a listing has come upon. It is a request once it has a value. */
struct listed {
    struct list link;
    struct bytes key;
    struct key_parts parts;
    int64_t created;
    struct fetched fetched;
    char storage[];
};

void lfi_listed_free(struct listed *listed);
void lfi_listed_free_all(struct list *list);

/* The requests for one name, in any order. */
struct listed_queue {
    struct list requests;
    size_t length;
    int64_t blocked_from; /* the oldest ordinary key under the name, which blocks; or INT64_MAX */
    struct bytes name;    /* NUL-terminated */
};

/* Visits them oldest first. Gives 0, LF_ENOMEM, or the visitor's result. */
int lfi_queue_visit(const struct listed_queue *queue, struct lease_cache *leases,
                    lf_request_fn visit, void *user);

#endif

/* Lists the queues of locks, a page of keys with each submit. The caller takes the finished queues
 * between submits, so memory is bounded by the longest queue. */
#ifndef LF_CORE_OPS_LISTING_H
#define LF_CORE_OPS_LISTING_H

#include "core/conn/pager.h"
#include "core/lock/queue_entry.h"
#include "core/ops/operation.h"

#define LEASE_CACHE_SLOTS 1021

struct listed_queue {
    struct list link;
    struct list entries; /* oldest first, once it is finished; requests have their values */
    size_t length;
    size_t holder_count; /* the oldest so many hold */
    size_t request_count;
    struct queue_entry *oldest_stray;
    struct bytes name; /* terminated */
    char name_storage[];
};

struct listing {
    struct operation operation;
    struct bytes wanted; /* a name, or the start of the names; terminated */
    bool one_name;

    /* Each submit of OPERATION_LISTING replaces the finished queues, until it is `complete`. */
    struct list finished;
    bool complete;

    /* OPERATION_LEASE_TIME asks how long this lease has left: -1 if it is gone. */
    int64_t lease;
    int64_t lease_remaining_s;

    /* Private. */
    struct pager pager;
    enum {
        LEASES_UNKNOWN,
        LEASES_SHOWN,
        LEASES_HIDDEN
    } page_leases;
    struct list page;
    bool page_has_leases;
    struct list *unchecked; /* the first key of the page that may need its value */
    struct etcd_op ranges[ETCD_TXN_OPS_MAX];
    struct queue_entry *valued[ETCD_TXN_OPS_MAX]; /* the entries that the ranges are for */
    size_t range_count;
    struct list open; /* queues that later keys may still join; each is nested in the next */
    struct lease_answer {
        int64_t lease;
        int64_t remaining_s;
        int64_t read_at;
    } leases[LEASE_CACHE_SLOTS];
};

/* These touch no core, so they need no lock. The name must outlive the listing. NULL without
 * memory. */
struct listing *lfi_listing_new(struct bytes wanted, bool one_name);
void lfi_listing_free(struct listing *listing);

void lfi_listing_start(struct operation *operation);
void lfi_lease_time_start(struct operation *operation);

#endif

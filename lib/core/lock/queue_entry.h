/* One key in a lock's queue, of any client. */
#ifndef LF_CORE_LOCK_QUEUE_ENTRY_H
#define LF_CORE_LOCK_QUEUE_ENTRY_H

#include "core/lock/key.h"
#include "etcd/messages.h"
#include "util/list.h"

struct queue_entry {
    struct list link;
    struct bytes key;
    struct bytes value; /* empty unless values were read */
    struct lock_rule rule;
    int64_t lease; /* the one that the key's name promises; 0 if it names none */
    int64_t create_rev;
    int64_t mod_rev;
    int64_t seen_rev; /* the latest revision at which the key is known to have stood */

    /* It is ordinary data, which blocks the lock all the same. A request is on the lease that its
     * name promises. */
    bool stray;
    bool breaking; /* a break has moved it to lfi_break_lease; it is no stray */
    bool orphaned; /* it is on this client's lease without an owner, and a sweep was asked for */
    struct own_key *own; /* set if the entry is part of one of this client's keys */
};

/* One allocation, for free(). NULL without memory. From etcd 3.7 on, a range without values shows
 * no leases, so `lease_shown` says whether kv->lease can be trusted. */
struct queue_entry *lfi_entry_new(const struct etcd_kv *kv, int64_t seen_rev, bool lease_shown);
bool lfi_page_shows_leases(const struct etcd_op_result *page);
void lfi_entries_free(struct list *entries);

/* Puts a new entry for the key of that range, with its value, in the place of `entry`, and frees
 * that. NULL without memory; `entry` then stays. */
struct queue_entry *lfi_entry_replace(struct queue_entry *entry, const struct etcd_kv *kv);

/* The order of a queue. */
int lfi_entry_compare(const struct queue_entry *left, const struct queue_entry *right);

/* Gives 0 or LF_ENOMEM. */
int lfi_entries_sort(struct list *entries);

static inline struct queue_entry *entry_at(struct list *link)
{
    return CONTAINER_OF(link, struct queue_entry, link);
}

static inline struct queue_entry *first_entry(const struct list *entries)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that a removal updates the head */
    return list_empty(entries) ? NULL : entry_at(entries->next);
}

/* Whether it leads, if it is the oldest. A shared or counted request has no token. */
static inline bool entry_can_lead(const struct queue_entry *entry)
{
    return entry && !entry->stray && entry->rule.mode == LF_MODE_EXCLUSIVE;
}

#endif

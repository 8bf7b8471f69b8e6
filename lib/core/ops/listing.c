/* Pages hold keys only. Values are read afterwards, and only of keys that look like requests. The
 * keys of a nested lock lie among those of its parent, so the open queues form a stack. */
#include "core/ops/listing.h"

#define PAGE_KEYS 2048
#define LEASE_ANSWER_LIFE SECOND

/* Granted lease ids are far above this; the numbers that end ordinary keys are mostly below. */
#define PLAUSIBLE_LEASE_MIN (UINT64_C(1) << 40)

static struct listing *listing_at(struct operation *operation)
{
    return CONTAINER_OF(operation, struct listing, operation);
}

static struct listed_queue *queue_at(struct list *link)
{
    return CONTAINER_OF(link, struct listed_queue, link);
}

static void free_queue(struct listed_queue *queue)
{
    lfi_entries_free(&queue->entries);
    free(queue);
}

static void free_queues(struct list *queues)
{
    for (struct list *link; (link = list_pop(queues));) {
        free_queue(queue_at(link));
    }
}

struct listing *lfi_listing_new(struct bytes wanted, bool one_name)
{
    struct listing *listing = calloc(1, sizeof *listing);
    if (!listing || lfi_pager_init(&listing->pager, wanted, one_name ? "/" : "") != 0) {
        free(listing);
        return NULL;
    }
    listing->wanted = wanted;
    listing->one_name = one_name;
    listing->pager.skips_nested = one_name;
    list_init(&listing->finished);
    list_init(&listing->open);
    list_init(&listing->page);
    return listing;
}

void lfi_listing_free(struct listing *listing)
{
    free_queues(&listing->finished);
    free_queues(&listing->open);
    lfi_entries_free(&listing->page);
    lfi_pager_clear(&listing->pager);
    free(listing);
}

static void fail(struct listing *listing, int code, const char *error)
{
    lfi_operation_fail(&listing->operation, code, "cannot list \"%s\": %s", listing->wanted.data,
                       error);
}

/* ---- How long leases have left ---- */

static struct lease_answer *lease_slot(struct listing *listing, int64_t lease)
{
    return &listing->leases[(uint64_t)lease % LEASE_CACHE_SLOTS];
}

/* Gives the recent answer, or else asks etcd and gives NULL; `step` then runs. */
static const struct lease_answer *recall_or_ask(struct listing *listing, operation_step step)
{
    const struct lease_answer *slot = lease_slot(listing, listing->lease);
    if (slot->lease == listing->lease &&
        listing->operation.operations->timers->now - slot->read_at < LEASE_ANSWER_LIFE) {
        return slot;
    }
    const struct etcd_request rpc = {.method = ETCD_LEASE_TIME_TO_LIVE, .lease = listing->lease};
    lfi_operation_send(&listing->operation, rpc, REPEATABLE, step);
    return NULL;
}

/* False if etcd gave no answer. */
static bool remember_lease(struct listing *listing, int code, const struct etcd_reply *reply)
{
    if (code != 0 && code != LF_ENOTFOUND) {
        return false;
    }
    *lease_slot(listing, listing->lease) =
        (struct lease_answer){listing->lease, code == 0 ? max64(reply->ttl_s, -1) : -1,
                              listing->operation.operations->timers->now};
    return true;
}

static void take_lease_time(struct operation *operation, int code, const struct etcd_reply *reply,
                            const char *error)
{
    if (remember_lease(listing_at(operation), code, reply)) {
        lfi_lease_time_start(operation);
    } else {
        lfi_operation_fail(operation, code, "%s", error);
    }
}

void lfi_lease_time_start(struct operation *operation)
{
    struct listing *listing = listing_at(operation);
    const struct lease_answer *answer = recall_or_ask(listing, take_lease_time);
    if (answer) {
        listing->lease_remaining_s = answer->remaining_s;
        lfi_operation_succeed(operation);
    }
}

/* ---- From the keys of a page to queues ---- */

static int finish_queue(struct listing *listing, struct listed_queue *queue)
{
    /* Among many names, keys that are all stray are ordinary data, and no lock. */
    if (queue->request_count == 0 && !listing->one_name) {
        free_queue(queue);
        return 0;
    }
    list_append(&listing->finished, &queue->link);
    const int code = lfi_entries_sort(&queue->entries);
    struct admission admission = {0};
    LIST_EACH (link, &queue->entries) {
        if (entry_at(link)->stray || !lfi_admit(&admission, entry_at(link)->rule)) {
            break;
        }
        queue->holder_count++;
    }
    return code;
}

/* Finishes the queues that this key and later ones cannot join. An empty key finishes them all. */
static int finish_queues_before(struct listing *listing, struct bytes key)
{
    int code = 0;
    while (code == 0 && !list_empty(&listing->open)) {
        struct listed_queue *queue = queue_at(listing->open.next);
        if (key.size > queue->name.size && key.data[queue->name.size] == '/' &&
            bytes_start_with(key, queue->name)) {
            break;
        }
        code = finish_queue(listing, queue_at(list_pop(&listing->open)));
    }
    return code;
}

/* Every open name is by now a parent of this one, or this one itself. NULL without memory. */
static struct listed_queue *open_queue(struct listing *listing, struct bytes name)
{
    if (!list_empty(&listing->open) && queue_at(listing->open.next)->name.size == name.size) {
        return queue_at(listing->open.next);
    }
    struct listed_queue *queue = calloc(1, sizeof *queue + name.size + 1);
    if (queue) {
        queue->name = bytes_store(queue->name_storage, name);
        list_init(&queue->entries);
        list_init(&queue->link);
        list_append(listing->open.next, &queue->link);
    }
    return queue;
}

/* Among many names, a queue keeps only its oldest stray key: data of any amount may lie there. */
static void add_entry(const struct listing *listing, struct listed_queue *queue,
                      struct queue_entry *entry)
{
    list_append(&queue->entries, &entry->link);
    queue->length++;
    queue->request_count += !entry->stray;
    if (!entry->stray || listing->one_name) {
        return;
    }
    struct queue_entry *surplus = entry;
    if (!queue->oldest_stray || lfi_entry_compare(entry, queue->oldest_stray) < 0) {
        surplus = queue->oldest_stray;
        queue->oldest_stray = entry;
    }
    if (surplus) {
        list_remove(&surplus->link);
        free(surplus);
        queue->length--;
    }
}

static int gather_page(struct listing *listing)
{
    LIST_EACH (link, &listing->page) {
        struct key_parts parts;
        lfi_key_parse(entry_at(link)->key, &parts);
        struct listed_queue *queue = finish_queues_before(listing, entry_at(link)->key) == 0
                                         ? open_queue(listing, parts.name)
                                         : NULL;
        if (!queue) {
            return LF_ENOMEM;
        }
        add_entry(listing, queue, entry_at(link));
    }
    return listing->complete ? finish_queues_before(listing, (struct bytes){0}) : 0;
}

/* ---- The reads ---- */

/* Sends the ranges at the listing's revision. */
static void send_ranges(struct listing *listing, operation_step step)
{
    for (size_t i = 0; i < listing->range_count; i++) {
        listing->ranges[i].revision = listing->pager.revision;
    }
    lfi_operation_send(&listing->operation, txn_of(listing->ranges, listing->range_count),
                       REPEATABLE, step);
}

/* If the listing's revision has been compacted, it moves on to the present. */
static void ranges_failed(struct listing *listing, int code, const char *error, operation_step step)
{
    if (code == LF_ENOTFOUND && listing->pager.revision != 0) {
        listing->pager.revision = 0;
        send_ranges(listing, step);
    } else {
        fail(listing, code, error);
    }
}

static void read_values(struct listing *listing);

static void take_values(struct operation *operation, int code, const struct etcd_reply *reply,
                        const char *error)
{
    struct listing *listing = listing_at(operation);
    if (code != 0) {
        ranges_failed(listing, code, error, take_values);
        return;
    }
    for (size_t i = 0; i < listing->range_count; i++) {
        struct queue_entry *entry = listing->valued[i];
        if (reply->results[i].kv_count == 0) {
            list_remove(&entry->link);
            free(entry);
        } else if (!lfi_entry_replace(entry, reply->results[i].kvs)) {
            fail(listing, LF_ENOMEM, "out of memory");
            return;
        }
    }
    listing->range_count = 0;
    read_values(listing);
}

/* From etcd 3.7 on, a page without values has no leases either. Some releases tell only root. */
static void take_version(struct operation *operation, int code, const struct etcd_reply *reply,
                         const char *error)
{
    struct listing *listing = listing_at(operation);
    if (code != 0 && code != LF_EAUTH) {
        fail(listing, code, error);
        return;
    }
    const bool older =
        code == 0 && reply->version && *reply->version && strverscmp(reply->version, "3.7") < 0;
    listing->page_leases = older ? LEASES_SHOWN : LEASES_HIDDEN;
    read_values(listing);
}

static void take_lease_of_key(struct operation *operation, int code, const struct etcd_reply *reply,
                              const char *error)
{
    if (remember_lease(listing_at(operation), code, reply)) {
        read_values(listing_at(operation));
    } else {
        fail(listing_at(operation), code, error);
    }
}

/* Decides whether a key is stray, although the page has shown no lease for it. False if etcd has to
 * be asked first; read_values then runs again. */
static bool judge_unleased(struct listing *listing, struct queue_entry *entry)
{
    if (listing->page_leases == LEASES_SHOWN || (uint64_t)entry->lease < PLAUSIBLE_LEASE_MIN) {
        entry->stray = true;
        return true;
    }
    if (listing->page_leases == LEASES_UNKNOWN) {
        lfi_operation_send(&listing->operation, (struct etcd_request){.method = ETCD_STATUS},
                           REPEATABLE, take_version);
        return false;
    }
    listing->lease = entry->lease;
    const struct lease_answer *answer = recall_or_ask(listing, take_lease_of_key);
    if (answer) {
        entry->stray = answer->remaining_s < 0;
    }
    return answer != NULL;
}

static void read_values(struct listing *listing)
{
    for (; listing->unchecked != &listing->page && listing->range_count < ETCD_TXN_OPS_MAX;
         listing->unchecked = listing->unchecked->next) {
        struct queue_entry *entry = entry_at(listing->unchecked);
        if (!entry->stray && !listing->page_has_leases && !judge_unleased(listing, entry)) {
            return;
        }
        if (!entry->stray) {
            listing->ranges[listing->range_count] = (struct etcd_op){.key = entry->key};
            listing->valued[listing->range_count++] = entry;
        }
    }
    if (listing->range_count > 0) {
        send_ranges(listing, take_values);
    } else if (gather_page(listing) != 0) {
        fail(listing, LF_ENOMEM, "out of memory");
    } else {
        lfi_operation_succeed(&listing->operation);
    }
}

static bool is_wanted(const struct listing *listing, struct bytes key)
{
    struct key_parts parts;
    if (!lfi_key_parse(key, &parts)) {
        return false;
    }
    return listing->one_name
               ? bytes_equal(parts.name, listing->wanted)
               : parts.name.size > 0 && bytes_start_with(parts.name, listing->wanted) &&
                     !memchr(parts.name.data, '\0', parts.name.size);
}

static int absorb_page(struct listing *listing, const struct etcd_op_result *page)
{
    listing->page_has_leases = lfi_page_shows_leases(page);
    if (listing->page_has_leases) {
        listing->page_leases = LEASES_SHOWN;
    }
    for (size_t i = 0; i < page->kv_count; i++) {
        const struct etcd_kv *kv = &page->kvs[i];
        if (is_wanted(listing, kv->key)) {
            struct queue_entry *entry = lfi_entry_new(kv, 0, listing->page_has_leases);
            if (!entry) {
                return LF_ENOMEM;
            }
            list_append(&listing->page, &entry->link);
        }
    }
    return 0;
}

static void take_page(struct operation *operation, int code, const struct etcd_reply *reply,
                      const char *error)
{
    struct listing *listing = listing_at(operation);
    if (code != 0) {
        ranges_failed(listing, code, error, take_page);
        return;
    }
    if (lfi_pager_advance(&listing->pager, reply->results, reply->header.revision) != 0 ||
        absorb_page(listing, reply->results) != 0) {
        fail(listing, LF_ENOMEM, "out of memory");
        return;
    }
    listing->complete = pager_done(&listing->pager);
    listing->unchecked = listing->page.next;
    listing->range_count = 0;
    read_values(listing);
}

void lfi_listing_start(struct operation *operation)
{
    struct listing *listing = listing_at(operation);
    free_queues(&listing->finished);
    listing->ranges[0] = lfi_pager_next(&listing->pager, PAGE_KEYS);
    listing->range_count = 1;
    send_ranges(listing, take_page);
}

/* Walks a range of keys a page at a time, and gathers the requests among them into queues.
 *
 * Pages hold keys only. Values are read afterwards, and only of keys that look like requests. The
 * keys of a nested lock lie among those of its parent, so the queues being gathered form a stack.
 */
#include "api/request.h"
#include "api/server.h"
#include "util/error.h"

#include <stdio.h>

#define PAGE_KEYS 2048

/* Granted lease ids are far above this; the numbers that end ordinary keys are mostly below. */
#define PLAUSIBLE_LEASE_MIN (UINT64_C(1) << 40)

/* From etcd 3.7 on, a page without values has no leases either. */
enum page_leases {
    LEASES_UNKNOWN,
    LEASES_SHOWN,
    LEASES_HIDDEN,
};

struct frame {
    struct frame *outer;
    struct listed_queue queue;
    char storage[];
};

struct walk {
    struct bytes wanted; /* a name, or the start of the names */
    bool one_name;
    lf_request_fn visit;
    void *user;

    struct bytes end;
    char *resume; /* where the next page starts; NULL after the last */
    size_t resume_size;
    int64_t revision; /* of all reads; 0 before the first */
    enum page_leases page_leases;

    struct list page;
    struct listed *batch[ETCD_TXN_OPS_MAX]; /* keys of the page whose values are to be read */
    size_t batch_size;
    struct frame *innermost;
    struct lease_cache leases;
};

static bool is_wanted(const struct walk *walk, struct bytes name)
{
    if (walk->one_name) {
        return bytes_equal(name, walk->wanted);
    }
    return name.size > 0 && bytes_start_with(name, walk->wanted) &&
           !memchr(name.data, '\0', name.size);
}

static int add_to_page(struct walk *walk, const struct etcd_kv *kv)
{
    struct key_parts parts;
    if (!lfi_key_parse(kv->key, &parts) || !is_wanted(walk, parts.name)) {
        return 0;
    }
    struct listed *listed = malloc(sizeof *listed + kv->key.size + 1);
    if (!listed) {
        return LF_ENOMEM;
    }
    *listed = (struct listed){
        .parts = parts,
        .created = kv->create_revision,
        .fetched.lease = kv->lease,
    };
    listed->key = bytes_store(listed->storage, kv->key);
    listed->parts.name.data = listed->storage;
    list_init(&listed->link);
    list_append(&walk->page, &listed->link);
    if (kv->lease != 0) {
        walk->page_leases = LEASES_SHOWN;
    }
    return 0;
}

static int resume_after(struct walk *walk, struct bytes last)
{
    walk->resume = bytes_duplicate(last);
    walk->resume_size = last.size + 1;
    if (!walk->resume) {
        return LF_ENOMEM;
    }
    /* One name has no use for the rest of a nested lock. */
    const size_t own = walk->wanted.size + 1;
    if (walk->one_name && last.size > own) {
        char *slash = memchr(walk->resume + own, '/', last.size - own);
        if (slash) {
            *slash = '/' + 1;
            walk->resume_size = (size_t)(slash + 1 - walk->resume);
        }
    }
    return 0;
}

static int read_page(const struct etcd_reply *reply, void *user)
{
    struct walk *walk = user;
    free(walk->resume);
    walk->resume = NULL;
    if (!reply->succeeded) {
        return 0;
    }
    if (walk->revision == 0) {
        walk->revision = reply->header.revision;
    }
    const struct etcd_op_result *page = &reply->results[0];
    int code = 0;
    for (size_t i = 0; i < page->kv_count && code == 0; i++) {
        code = add_to_page(walk, &page->kvs[i]);
    }
    if (code == 0 && page->more && page->kv_count > 0) {
        code = resume_after(walk, page->kvs[page->kv_count - 1].key);
    }
    return code;
}

static int read_batch(const struct etcd_reply *reply, void *user)
{
    struct walk *walk = user;
    int code = 0;
    for (size_t i = 0; i < walk->batch_size && reply->succeeded && code == 0; i++) {
        struct listed *listed = walk->batch[i];
        const struct etcd_op_result *range = &reply->results[i];
        if (range->kv_count == 0) {
            lfi_listed_free(listed);
        } else if (lfi_is_request(listed->key, range->kvs[0].lease)) {
            code = lfi_fetched_take(&listed->fetched, range);
        }
    }
    return code;
}

/* Reads at the walk's revision. If that has been compacted, the walk moves on to the present. */
static int read_ranges(struct walk *walk, struct etcd_op *ranges, size_t count, reply_reader read)
{
    const struct etcd_request request = {.method = ETCD_TXN, .ops = ranges, .op_count = count};
    for (;;) {
        for (size_t i = 0; i < count; i++) {
            ranges[i].revision = walk->revision;
        }
        const int code =
            lfi_client_call(walk->leases.client, &request, CALL_REPEATABLE, read, walk);
        if (code == 0) {
            return 0;
        }
        if (code != LF_ENOTFOUND || walk->revision == 0) {
            return FAIL(code, "cannot list \"%s\": %s", walk->wanted.data, lfi_error_text());
        }
        walk->revision = 0;
    }
}

static int flush_batch(struct walk *walk)
{
    struct etcd_op ranges[ETCD_TXN_OPS_MAX];
    for (size_t i = 0; i < walk->batch_size; i++) {
        ranges[i] = (struct etcd_op){.kind = ETCD_OP_RANGE, .key = walk->batch[i]->key};
    }
    const int code =
        walk->batch_size > 0 ? read_ranges(walk, ranges, walk->batch_size, read_batch) : 0;
    walk->batch_size = 0;
    return code;
}

static int learn_page_leases(struct walk *walk)
{
    char *version = NULL;
    const int code = lfi_server_read_version(walk->leases.client, &version);
    walk->page_leases = version && strverscmp(version, "3.7") < 0 ? LEASES_SHOWN : LEASES_HIDDEN;
    free(version);
    return code;
}

/* Gives 1 if the key is worth reading, else 0 or a failure. */
static int looks_like_request(struct walk *walk, const struct listed *listed)
{
    const int64_t named = listed->parts.lease;
    if (listed->fetched.lease != 0 || (uint64_t)named < PLAUSIBLE_LEASE_MIN) {
        return named != 0 && named == listed->fetched.lease;
    }
    const int code = walk->page_leases == LEASES_UNKNOWN ? learn_page_leases(walk) : 0;
    if (code != 0 || walk->page_leases == LEASES_SHOWN) {
        return code;
    }
    return lfi_lease_remaining_s(&walk->leases, named) >= 0 ? 1 : walk->leases.failure;
}

static int read_values(struct walk *walk)
{
    LIST_EACH (link, &walk->page) {
        struct listed *listed = CONTAINER_OF(link, struct listed, link);
        int code = looks_like_request(walk, listed);
        if (code > 0) {
            walk->batch[walk->batch_size++] = listed;
            code = walk->batch_size == ETCD_TXN_OPS_MAX ? flush_batch(walk) : 0;
        }
        if (code != 0) {
            return code;
        }
    }
    return flush_batch(walk);
}

static void drop_frame(struct walk *walk)
{
    struct frame *frame = walk->innermost;
    walk->innermost = frame->outer;
    lfi_listed_free_all(&frame->queue.requests);
    free(frame);
}

/* Hands over the queues that this key and later ones cannot join. An empty key ends them all. */
static int finish_queues(struct walk *walk, struct bytes key)
{
    int result = 0;
    while (walk->innermost && result == 0) {
        const struct listed_queue *queue = &walk->innermost->queue;
        if (key.size > queue->name.size && key.data[queue->name.size] == '/' &&
            bytes_start_with(key, queue->name)) {
            break;
        }
        result = lfi_queue_visit(queue, &walk->leases, walk->visit, walk->user);
        drop_frame(walk);
    }
    return result;
}

/* Every open name is by now a parent of this one, or this one itself. */
static struct listed_queue *open_queue(struct walk *walk, struct bytes name)
{
    if (walk->innermost && walk->innermost->queue.name.size == name.size) {
        return &walk->innermost->queue;
    }
    struct frame *frame = malloc(sizeof *frame + name.size + 1);
    if (!frame) {
        return NULL;
    }
    *frame = (struct frame){.outer = walk->innermost, .queue.blocked_from = INT64_MAX};
    frame->queue.name = bytes_store(frame->storage, name);
    list_init(&frame->queue.requests);
    walk->innermost = frame;
    return &frame->queue;
}

static int gather_page(struct walk *walk)
{
    LIST_EACH (link, &walk->page) {
        struct listed *listed = CONTAINER_OF(link, struct listed, link);
        const int result = finish_queues(walk, listed->key);
        if (result != 0) {
            return result;
        }
        struct listed_queue *queue = open_queue(walk, listed->parts.name);
        if (!queue) {
            return FAIL(LF_ENOMEM, "out of memory");
        }
        if (listed->fetched.value) {
            list_append(&queue->requests, link);
            queue->length++;
        } else if (listed->created < queue->blocked_from) {
            queue->blocked_from = listed->created;
        }
    }
    lfi_listed_free_all(&walk->page);
    return 0;
}

static int walk_pages(struct walk *walk)
{
    int result = 0;
    while (walk->resume && result == 0) {
        struct etcd_op range = {
            .kind = ETCD_OP_RANGE,
            .key = {walk->resume, walk->resume_size},
            .range_end = walk->end,
            .limit = PAGE_KEYS,
            .keys_only = true,
        };
        result = read_ranges(walk, &range, 1, read_page);
        result = result != 0 ? result : read_values(walk);
        result = result != 0 ? result : gather_page(walk);
    }
    return result != 0 ? result : finish_queues(walk, (struct bytes){0});
}

/* The first key after all that start so. To etcd, a lone NUL means no end. */
static struct bytes end_of_prefix(char *storage, struct bytes prefix)
{
    while (prefix.size > 0 && (unsigned char)prefix.data[prefix.size - 1] == 0xff) {
        prefix.size--;
    }
    bytes_store(storage, prefix);
    if (prefix.size == 0) {
        return (struct bytes){storage, 1};
    }
    ((unsigned char *)storage)[prefix.size - 1]++;
    return (struct bytes){storage, prefix.size};
}

static int list(lf_client *client, const char *wanted, bool one_name, lf_request_fn visit,
                void *user)
{
    if (!visit) {
        return FAIL(LF_EINVAL, "a listing needs a function to visit the requests");
    }
    struct walk *walk = calloc(1, sizeof *walk);
    char *start = NULL;
    if (!walk || asprintf(&start, "%s%s", wanted, one_name ? "/" : "") < 0) {
        free(walk);
        return FAIL(LF_ENOMEM, "out of memory");
    }
    char end[KEY_MAX];
    walk->wanted = bytes_of(wanted);
    walk->one_name = one_name;
    walk->visit = visit;
    walk->user = user;
    walk->end = end_of_prefix(end, bytes_of(start));
    walk->resume = start;
    walk->resume_size = *start ? strlen(start) : 1;
    walk->leases.client = client;
    list_init(&walk->page);

    const int result = walk_pages(walk);

    while (walk->innermost) {
        drop_frame(walk);
    }
    lfi_listed_free_all(&walk->page);
    free(walk->resume);
    free(walk);
    return result;
}

int lf_list(lf_client *client, const char *prefix, lf_request_fn visit, void *user)
{
    if (!prefix || !*prefix) {
        return list(client, "", false, visit, user);
    }
    const int code = lfi_check_name(prefix);
    return code != 0 ? code : list(client, prefix, false, visit, user);
}

int lf_list_lock(lf_client *client, const char *name, lf_request_fn visit, void *user)
{
    const int code = lfi_check_name(name);
    return code != 0 ? code : list(client, name, true, visit, user);
}

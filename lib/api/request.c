#include "api/request.h"

#include "api/requester.h"
#include "api/server.h"
#include "util/error.h"

#define LEASE_ANSWER_LIFE_US 1000000

struct lf_request {
    const struct listed_queue *queue;
    const struct listed *listed;
    struct lease_cache *leases;
    size_t position;
    bool holds;
    bool has_requester;
    struct requester requester;
};

static int read_time_to_live(const struct etcd_reply *reply, void *user)
{
    *(int64_t *)user = reply->ttl_s;
    return 0;
}

int64_t lfi_lease_remaining_s(struct lease_cache *cache, int64_t lease)
{
    struct lease_answer *slot = &cache->slots[(uint64_t)lease % LEASE_CACHE_SLOTS];
    if (slot->lease == lease && stopwatch_us() - slot->read_at_us < LEASE_ANSWER_LIFE_US) {
        return slot->remaining_s;
    }
    if (cache->failure != 0) {
        return -1;
    }
    const struct etcd_request request = {.method = ETCD_LEASE_TIME_TO_LIVE, .lease = lease};
    int64_t remaining_s = -1;
    const int code =
        lfi_client_call(cache->client, &request, CALL_REPEATABLE, read_time_to_live, &remaining_s);
    cache->failure = code == LF_ENOTFOUND ? 0 : code;
    *slot = (struct lease_answer){lease, remaining_s < 0 ? -1 : remaining_s, stopwatch_us()};
    return slot->remaining_s;
}

void lfi_listed_free(struct listed *listed)
{
    list_remove(&listed->link);
    free(listed->fetched.value);
    free(listed);
}

void lfi_listed_free_all(struct list *list)
{
    for (struct list *link; (link = list_pop(list));) {
        lfi_listed_free(CONTAINER_OF(link, struct listed, link));
    }
}

/* The order of a scan: by age, then by key. */
static int compare_listed(const void *left, const void *right)
{
    const struct listed *first = *(const struct listed *const *)left;
    const struct listed *second = *(const struct listed *const *)right;
    const int order = (first->created > second->created) - (first->created < second->created);
    return order != 0 ? order : bytes_compare(first->key, second->key);
}

int lfi_queue_visit(const struct listed_queue *queue, struct lease_cache *leases,
                    lf_request_fn visit, void *user)
{
    if (queue->length == 0) {
        return 0;
    }
    void **oldest_first = calloc(queue->length, sizeof *oldest_first);
    if (!oldest_first) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    size_t count = 0;
    LIST_EACH (link, &queue->requests) {
        oldest_first[count++] = CONTAINER_OF(link, struct listed, link);
    }
    qsort(oldest_first, count, sizeof *oldest_first, compare_listed);
    struct admission admission = {0};
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        const struct listed *listed = oldest_first[i];
        lf_request request = {.queue = queue, .listed = listed, .leases = leases, .position = i};
        request.holds =
            lfi_admit(&admission, listed->parts.rule) && listed->created < queue->blocked_from;
        request.has_requester = lfi_requester_decode(
            (struct bytes){listed->fetched.value, listed->fetched.size}, &request.requester);
        result = visit(&request, user);
    }
    free(oldest_first);
    return result;
}

const char *lf_request_name(const lf_request *request)
{
    return request->queue->name.data;
}

size_t lf_request_position(const lf_request *request)
{
    return request->position;
}

size_t lf_request_queue_length(const lf_request *request)
{
    return request->queue->length;
}

bool lf_request_holds(const lf_request *request)
{
    return request->holds;
}

lf_mode lf_request_mode(const lf_request *request)
{
    return request->listed->parts.rule.mode;
}

int lf_request_permits(const lf_request *request)
{
    return request->listed->parts.rule.permits;
}

int64_t lf_request_revision(const lf_request *request)
{
    return request->listed->created;
}

int64_t lf_request_lease(const lf_request *request)
{
    return request->listed->parts.lease;
}

/* Asked only on demand: it takes a round trip for each lease. */
int64_t lf_request_lease_remaining_s(const lf_request *request)
{
    return lfi_lease_remaining_s(request->leases, lf_request_lease(request));
}

const char *lf_request_value(const lf_request *request, size_t *size)
{
    if (size) {
        *size = request->listed->fetched.size;
    }
    return request->listed->fetched.value;
}

const char *lf_request_host(const lf_request *request)
{
    return request->has_requester ? request->requester.host : NULL;
}

int64_t lf_request_pid(const lf_request *request)
{
    return request->requester.pid;
}

const char *lf_request_label(const lf_request *request)
{
    return request->has_requester ? request->requester.label : NULL;
}

int64_t lf_request_since_unix_ms(const lf_request *request)
{
    return request->requester.since_unix_ms;
}

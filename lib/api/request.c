/* Listing the requests of any client. */
#include "api/client.h"
#include "util/holder_info.h"

struct lf_request {
    struct visit *visit;
    const struct listed_queue *queue;
    const struct queue_entry *entry;
    size_t position;
    const char *waits_for;
    bool has_holder_info;
    struct holder_info holder_info;
};

/* One call of lf_list. */
struct visit {
    lf_client *client;
    struct listing *listing;
    lf_request_fn visitor;
    void *user;
    bool lease_times_fail; /* once etcd has failed to tell one, it is not asked again */

    /* The request for several names that was looked up last. Its keys often follow each other. */
    struct {
        int64_t create_rev;
        char value[HOLDER_VALUE_MAX];
        struct holder_names names;
        const char *waits_for; /* one of those, or NULL */
    } several;
};

/* Whether the entry's request has a key in that other queue, and is admitted there. */
static bool admitted_in(const struct listed_queue *queue, const struct queue_entry *entry)
{
    size_t position = 0;
    LIST_EACH (link, &queue->entries) {
        const struct queue_entry *other = entry_at(link);
        if (other->create_rev == entry->create_rev && other->lease == entry->lease &&
            bytes_equal(other->value, entry->value)) {
            return position < queue->holder_count;
        }
        position++;
    }
    return false;
}

/* Reads that name's queue. One that this user may not read counts as no obstacle. */
static int find_whether_waits(lf_client *client, const char *name, const struct queue_entry *entry,
                              bool *waits)
{
    struct listing *listing = lfi_runtime_new_listing(name, true);
    if (!listing) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    int code = 0;
    while (code == 0 && !listing->complete) {
        listing->operation.kind = OPERATION_LISTING;
        code = lfi_client_perform(client, &listing->operation);
    }
    *waits = code == 0 &&
             (list_empty(&listing->finished) ||
              !admitted_in(CONTAINER_OF(listing->finished.next, struct listed_queue, link), entry));
    lfi_runtime_free_listing(listing);
    return code == LF_EAUTH ? 0 : code;
}

/* For a request of ours that is admitted in its own queue. */
static int check_other_names(struct visit *visit, lf_request *request)
{
    const struct queue_entry *entry = request->entry;
    if (visit->several.create_rev != entry->create_rev ||
        !bytes_equal(bytes_of(visit->several.value), entry->value)) {
        visit->several.create_rev = entry->create_rev;
        bytes_store(visit->several.value, entry->value);
        lfi_holder_names_decode(entry->value, &visit->several.names);
        visit->several.waits_for = NULL;
        const char *name = visit->several.names.text;
        for (size_t i = 0; i < visit->several.names.count && !visit->several.waits_for; i++) {
            bool waits = false;
            const int code = strcmp(name, request->queue->name.data) == 0
                                 ? 0
                                 : find_whether_waits(visit->client, name, entry, &waits);
            if (code != 0) {
                return code;
            }
            visit->several.waits_for = waits ? name : NULL;
            name += strlen(name) + 1;
        }
    }
    request->waits_for = visit->several.waits_for;
    return 0;
}

static int visit_queue(struct visit *visit, const struct listed_queue *queue)
{
    size_t position = 0;
    LIST_EACH (link, &queue->entries) {
        lf_request request = {
            .visit = visit, .queue = queue, .entry = entry_at(link), .position = position++};
        request.has_holder_info =
            lfi_holder_info_decode(request.entry->value, &request.holder_info);
        int result = request.has_holder_info && request.position < queue->holder_count
                         ? check_other_names(visit, &request)
                         : 0;
        result = result != 0 ? result : visit->visitor(&request, visit->user);
        if (result != 0) {
            return result;
        }
    }
    return 0;
}

static int visit_pages(struct visit *visit)
{
    struct listing *listing = visit->listing;
    int result = 0;
    while (result == 0 && !listing->complete) {
        listing->operation.kind = OPERATION_LISTING;
        result = lfi_client_perform(visit->client, &listing->operation);
        for (struct list *link = listing->finished.next; result == 0 && link != &listing->finished;
             link = link->next) {
            result = visit_queue(visit, CONTAINER_OF(link, struct listed_queue, link));
        }
    }
    return result;
}

static int list(lf_client *client, const char *wanted, bool one_name, lf_request_fn visitor,
                void *user)
{
    int result = visitor ? lfi_client_retain(client)
                         : FAIL(LF_EINVAL, "a listing needs a function to visit the requests");
    if (result != 0) {
        return result;
    }
    struct visit visit = {.client = client,
                          .listing = lfi_runtime_new_listing(wanted, one_name),
                          .visitor = visitor,
                          .user = user};
    if (visit.listing) {
        result = visit_pages(&visit);
        lfi_runtime_free_listing(visit.listing);
    } else {
        result = FAIL(LF_ENOMEM, "out of memory");
    }
    lfi_client_drop(client);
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
    return request->position < request->queue->holder_count && !request->waits_for;
}

const char *lf_request_waits_for(const lf_request *request)
{
    return request->waits_for;
}

bool lf_request_stray(const lf_request *request)
{
    return request->entry->stray;
}

lf_mode lf_request_mode(const lf_request *request)
{
    return request->entry->rule.mode;
}

int lf_request_permits(const lf_request *request)
{
    return request->entry->rule.permits;
}

int64_t lf_request_revision(const lf_request *request)
{
    return request->entry->create_rev;
}

int64_t lf_request_lease(const lf_request *request)
{
    return request->entry->stray ? 0 : request->entry->lease;
}

/* Asked only on demand: it takes a round trip for each lease. */
int64_t lf_request_lease_remaining_s(const lf_request *request)
{
    struct visit *visit = request->visit;
    struct listing *listing = visit->listing;
    listing->operation.kind = OPERATION_LEASE_TIME;
    listing->lease = lf_request_lease(request);
    if (listing->lease == 0 || visit->lease_times_fail) {
        return -1;
    }
    visit->lease_times_fail = lfi_client_perform(visit->client, &listing->operation) != 0;
    return visit->lease_times_fail ? -1 : listing->lease_remaining_s;
}

const char *lf_request_key(const lf_request *request, size_t *size)
{
    return bytes_lend(request->entry->key, size);
}

const char *lf_request_value(const lf_request *request, size_t *size)
{
    return bytes_lend(request->entry->value, size);
}

const char *lf_request_host(const lf_request *request)
{
    return request->has_holder_info ? request->holder_info.host : NULL;
}

int64_t lf_request_pid(const lf_request *request)
{
    return request->holder_info.pid;
}

const char *lf_request_label(const lf_request *request)
{
    return request->has_holder_info ? request->holder_info.label : NULL;
}

int64_t lf_request_since_unix_ms(const lf_request *request)
{
    return request->holder_info.since_unix_ms;
}

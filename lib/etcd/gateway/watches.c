#include "etcd/gateway/watches.h"

#include "etcd/gateway/framing.h"
#include "etcd/gateway/json_decode.h"
#include "etcd/gateway/json_encode.h"

/* Merging streams restarts their watches, which may miss events meanwhile. The next read shows a
 * missed delete, but not every missed put. So restarting a watch for puts counts this much more. */
#define OBSERVER_RESTART_COST 64

_Static_assert(WATCH_STREAMS_MAX > 2 * TRANSPORT_MEMBERS_MAX,
               "a full set of streams must hold two that can merge");

struct gateway_watch {
    struct exchange exchange;
    struct watch_stream *stream; /* NULL until it starts */
    size_t slot;
    size_t member;
    const char *auth_token;
    struct etcd_watch_request request;
    char storage[];
};

/* Its watches have the same member, and all or none of them are deletes_only. */
struct watch_stream {
    struct list link;
    struct http_transfer *transfer;
    struct framer framer;
    char *auth_token;
    size_t member;
    bool deletes_only;
    size_t live;
    size_t answered; /* etcd answers creates in order, and a refusal names no watch */
    size_t slot_count;
    struct gateway_watch
        *slots[]; /* by watch id - 1; NULL once ended, though etcd may still report it */
};

static struct gateway_watch *watch_of(struct list *link)
{
    return CONTAINER_OF(link, struct gateway_watch, exchange.link);
}

static struct watch_stream *stream_of(struct list *link)
{
    return CONTAINER_OF(link, struct watch_stream, link);
}

void lfi_watches_open(struct gateway_watches *watches, struct http *http, struct decoder *decoder)
{
    *watches = (struct gateway_watches){.http = http, .decoder = decoder};
    list_init(&watches->unstarted);
    list_init(&watches->streams);
}

/* Closes the stream, and moves the watches it still has to `orphans`. */
static void close_stream(struct gateway_watches *watches, struct watch_stream *stream,
                         struct list *orphans)
{
    for (size_t i = 0; stream->live && i < stream->slot_count; i++) {
        if (stream->slots[i]) {
            stream->slots[i]->stream = NULL;
            list_append(orphans, &stream->slots[i]->exchange.link);
        }
    }
    list_remove(&stream->link);
    watches->stream_count--;
    lfi_http_release(stream->transfer);
    free(stream->auth_token);
    free(stream);
}

void lfi_watches_close(struct gateway_watches *watches)
{
    for (struct list *link; (link = list_pop(&watches->streams));) {
        close_stream(watches, stream_of(link), &watches->unstarted);
    }
    for (struct list *link; (link = list_pop(&watches->unstarted));) {
        free(watch_of(link));
    }
}

struct exchange *lfi_watches_add(struct gateway_watches *watches, const struct route *route,
                                 const struct etcd_watch_request *request)
{
    const struct bytes auth_token = bytes_of(route->auth_token ? route->auth_token : "");
    struct gateway_watch *watch = calloc(1, sizeof *watch + request->key.size +
                                                request->range_end.size + auth_token.size + 3);
    if (!watch) {
        return NULL;
    }
    char *range_end = watch->storage + request->key.size + 1;
    watch->request = *request;
    watch->request.key = bytes_store(watch->storage, request->key);
    watch->request.range_end = bytes_store(range_end, request->range_end);
    if (route->auth_token) {
        watch->auth_token = bytes_store(range_end + request->range_end.size + 1, auth_token).data;
    }
    watch->member = route->member;
    watch->exchange = (struct exchange){.tag = route->tag, .is_watch = true};
    list_init(&watch->exchange.link);
    list_append(&watches->unstarted, &watch->exchange.link);
    return &watch->exchange;
}

void lfi_watches_cancel(struct gateway_watches *watches, struct exchange *exchange)
{
    struct gateway_watch *watch = CONTAINER_OF(exchange, struct gateway_watch, exchange);
    struct watch_stream *stream = watch->stream;
    if (stream) {
        stream->slots[watch->slot] = NULL;
        if (--stream->live == 0 && stream != watches->delivering) {
            close_stream(watches, stream, &watches->unstarted);
        }
    }
    list_remove(&exchange->link);
    free(watch);
}

static void report(struct gateway_watches *watches, void *tag, const struct etcd_watch_reply *reply)
{
    const struct transport_receiver *receiver = &watches->http->options->receiver;
    receiver->watch_reply(receiver->context, tag, reply);
}

/* Ends the watch with the decoder's failure. */
static void fail_watch(struct gateway_watches *watches, struct gateway_watch *watch)
{
    void *tag = watch->exchange.tag;
    const struct etcd_watch_reply reply = failed_watch_reply(&watches->decoder->failure);
    lfi_watches_cancel(watches, &watch->exchange);
    report(watches, tag, &reply);
}

static void fail_group(struct gateway_watches *watches, struct list *group)
{
    for (struct list *link; (link = list_pop(group));) {
        fail_watch(watches, watch_of(link));
    }
}

static size_t length_of(const struct list *list)
{
    size_t length = 0;
    for (const struct list *link = list->next; link != list; link = link->next) {
        length++;
    }
    return length;
}

/* Empties the group into a new stream. Without memory, the group stays as it was. */
static void open_stream(struct gateway_watches *watches, struct list *group, const char *auth_token)
{
    const size_t count = length_of(group);
    struct watch_stream *stream =
        calloc(1, sizeof *stream + count * sizeof(struct gateway_watch *));
    if (!stream) {
        return;
    }
    list_init(&stream->link);
    list_append(&watches->streams, &stream->link);
    watches->stream_count++;
    stream->transfer = lfi_http_prepare(watches->http);
    for (struct list *link; stream->transfer && (link = list_pop(group));) {
        struct gateway_watch *watch = watch_of(link);
        watch->stream = stream;
        watch->slot = stream->slot_count++;
        stream->slots[watch->slot] = watch;
        stream->live++;
        stream->member = watch->member;
        stream->deletes_only = watch->request.deletes_only;
        lfi_json_encode_watch(&stream->transfer->request, &watch->request,
                              (int64_t)watch->slot + 1);
    }
    const struct http_request request = {
        .endpoint = &watches->http->options->endpoints[stream->member],
        .rpc = RPC_WATCH,
        .auth_token = auth_token,
        .owner = stream,
    };
    if (!stream->transfer || !copy_optional(&stream->auth_token, auth_token) ||
        !lfi_http_start(stream->transfer, &request)) {
        close_stream(watches, stream, group);
    }
}

/* Whether `other` would join a merge around `stream`. */
static bool merges_with(const struct watch_stream *stream, const struct watch_stream *other)
{
    return other->member == stream->member && other->deletes_only == stream->deletes_only &&
           other->live <= stream->live;
}

/* The stream that costs least to restart, among those that another stream could merge with. */
static struct watch_stream *choose_merge(struct gateway_watches *watches)
{
    struct watch_stream *best = NULL;
    size_t best_cost = SIZE_MAX;
    LIST_EACH (link, &watches->streams) {
        struct watch_stream *stream = stream_of(link);
        const size_t cost = stream->live * (stream->deletes_only ? 1 : OBSERVER_RESTART_COST);
        LIST_EACH (other, &watches->streams) {
            if (cost < best_cost && other != link && merges_with(stream, stream_of(other))) {
                best = stream;
                best_cost = cost;
            }
        }
    }
    return best;
}

/* Closes the smallest streams of one kind, at least two, and collects their watches. It goes on
 * while the next stream is no larger than what it has, so a watch is seldom restarted. */
static void gather_smallest(struct gateway_watches *watches, struct list *group)
{
    struct watch_stream bound = *choose_merge(watches);
    for (size_t taken = 0; taken != bound.live;) {
        bound.live = taken > 0 ? taken : bound.live;
        LIST_EACH (link, &watches->streams) {
            if (merges_with(&bound, stream_of(link))) {
                taken += stream_of(link)->live;
                close_stream(watches, stream_of(link), group);
            }
        }
    }
}

static void gather_alike(struct gateway_watches *watches, const struct gateway_watch *first,
                         struct list *group)
{
    LIST_EACH (link, &watches->unstarted) {
        const struct gateway_watch *watch = watch_of(link);
        if (watch->member == first->member &&
            same_auth_token(watch->auth_token, first->auth_token) &&
            watch->request.deletes_only == first->request.deletes_only) {
            list_append(group, link);
        }
    }
}

bool lfi_watches_start(struct gateway_watches *watches)
{
    const bool must_share =
        length_of(&watches->unstarted) > WATCH_STREAMS_MAX - watches->stream_count;
    struct list group;
    list_init(&group);
    while (!list_empty(&watches->unstarted) && list_empty(&group)) {
        struct gateway_watch *first = watch_of(watches->unstarted.next);
        if (watches->stream_count == WATCH_STREAMS_MAX) {
            gather_smallest(watches, &group);
        } else if (must_share) {
            gather_alike(watches, first, &group);
        } else {
            list_append(&group, &first->exchange.link);
        }
        /* Restarted watches take the newcomer's auth token too: their own may have expired. */
        open_stream(watches, &group, first->auth_token);
    }
    if (list_empty(&group)) {
        return true;
    }
    lfi_failure_no_memory(&watches->decoder->failure);
    fail_group(watches, &group);
    return false;
}

/* False if the message breaks the stream. */
static bool deliver_message(struct gateway_watches *watches, struct watch_stream *stream,
                            struct bytes text)
{
    struct decoder *decoder = watches->decoder;
    struct watch_message message;
    lfi_decoder_begin(decoder, stream->auth_token);
    if (!lfi_json_decode_watch(decoder, text, &message)) {
        return false;
    }
    if (!message.reply.created && !message.canceled && message.reply.event_count == 0) {
        return true; /* a progress report */
    }
    if (message.reply.created) {
        const int64_t due_id = (int64_t)++stream->answered;
        if (stream->answered > stream->slot_count ||
            (!message.canceled && message.watch_id != due_id)) {
            return lfi_failure_malformed(&decoder->failure, "a watch was created out of turn");
        }
        message.watch_id = due_id;
    }
    if (message.watch_id < 1 || (uint64_t)message.watch_id > stream->answered) {
        return lfi_failure_malformed(&decoder->failure, "news of a watch that was not created");
    }
    struct gateway_watch *watch = stream->slots[message.watch_id - 1];
    if (watch && message.canceled) {
        lfi_explain_cancel(&decoder->failure, &message);
        fail_watch(watches, watch);
    } else if (watch) {
        const size_t count = message.reply.event_count;
        if (watch->request.start_revision && count > 0) {
            /* Where it resumes if a merge restarts it. */
            watch->request.start_revision = message.reply.events[count - 1].kv.mod_revision;
        }
        report(watches, watch->exchange.tag, &message.reply);
    }
    return true;
}

/* Delivers the whole messages that came. False if the stream is over, with the cause in the
 * decoder. */
static bool deliver_received(struct gateway_watches *watches, struct watch_stream *stream)
{
    struct http_transfer *transfer = stream->transfer;
    struct decoder *decoder = watches->decoder;
    const long status = lfi_http_status(transfer);
    const bool whole = transfer->done && transfer->result == CURLE_OK;
    struct bytes text;
    while (status == HTTP_OK && stream->live &&
           lfi_framer_next(&stream->framer, &transfer->response, whole, &text)) {
        if (!deliver_message(watches, stream, text)) {
            return false;
        }
    }
    if (!transfer->done) {
        return true;
    }
    lfi_decoder_begin(decoder, stream->auth_token);
    if (!whole) {
        return lfi_http_explain(transfer, &decoder->failure);
    }
    if (status != HTTP_OK) {
        return lfi_json_decode_refusal(decoder, status, buffer_bytes(&transfer->response));
    }
    return lfi_failure_set(&decoder->failure, ETCD_UNKNOWN, "etcd ended the watch stream");
}

void lfi_watches_deliver(struct gateway_watches *watches, struct http_transfer *transfer)
{
    struct watch_stream *stream = transfer->owner;
    watches->delivering = stream;
    const bool goes_on = deliver_received(watches, stream);
    watches->delivering = NULL;
    if (!goes_on || stream->live == 0) {
        struct list orphans;
        list_init(&orphans);
        close_stream(watches, stream, &orphans);
        fail_group(watches, &orphans);
    }
}

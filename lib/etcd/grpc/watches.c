#include "etcd/grpc/watches.h"

#include "etcd/grpc/proto_decode.h"
#include "etcd/grpc/proto_encode.h"

#include <search.h>

/* grpc-proxy ignores the ids that a client asks for, counts from 0 in each stream, and answers
 * creations in any order. Ours begin far above its own, so that its first answer gives it away. */
#define FIRST_WATCH_ID (INT64_C(1) << 32)

struct grpc_watch {
    struct exchange exchange;
    struct watch_group *group;
    int64_t id;
    bool running;
    bool cancelled; /* by the caller, while etcd has yet to answer its creation */
};

/* The watches of one stream. */
struct watch_group {
    struct list link;
    struct grpc_stream stream;
    size_t member;
    char *auth_token;
    bool outdated; /* new watches come with another auth token */
    size_t creations;
    struct list unanswered; /* etcd answers creations in order, and a refusal names no watch */
    struct list running;
    void *by_id; /* a search tree of the watches that are not cancelled */
};

static struct grpc_watch *watch_of(struct list *link)
{
    return CONTAINER_OF(link, struct grpc_watch, exchange.link);
}

static struct watch_group *group_of(struct list *link)
{
    return CONTAINER_OF(link, struct watch_group, link);
}

static int compare_ids(const void *left, const void *right)
{
    const int64_t left_id = ((const struct grpc_watch *)left)->id;
    const int64_t right_id = ((const struct grpc_watch *)right)->id;
    return (left_id > right_id) - (left_id < right_id);
}

static void free_watch(struct grpc_watch *watch)
{
    tdelete(watch, &watch->group->by_id, compare_ids);
    list_remove(&watch->exchange.link);
    free(watch);
}

static struct grpc_watch *pop_any_watch(struct watch_group *group)
{
    struct list *link =
        list_pop(list_empty(&group->running) ? &group->unanswered : &group->running);
    return link ? watch_of(link) : NULL;
}

static void free_group(struct watch_group *group)
{
    for (struct grpc_watch *watch; (watch = pop_any_watch(group));) {
        free_watch(watch);
    }
    list_remove(&group->link);
    lfi_session_release(&group->stream, false);
    free(group->auth_token);
    free(group);
}

void lfi_grpc_watches_open(struct grpc_watches *watches, struct grpc_pool *pool,
                           struct decoder *decoder)
{
    *watches =
        (struct grpc_watches){.pool = pool, .decoder = decoder, .last_id = FIRST_WATCH_ID - 1};
    list_init(&watches->groups);
}

void lfi_grpc_watches_close(struct grpc_watches *watches)
{
    LIST_EACH (link, &watches->groups) {
        free_group(group_of(link));
    }
}

void lfi_grpc_watches_prune(struct grpc_watches *watches)
{
    LIST_EACH (link, &watches->groups) {
        struct watch_group *group = group_of(link);
        if ((group->outdated || watches->ignores_ids[group->member]) && !group->by_id) {
            free_group(group);
        }
    }
}

static struct watch_group *open_group(struct grpc_watches *watches, const struct route *route)
{
    struct watch_group *group = calloc(1, sizeof *group);
    if (!group) {
        return NULL;
    }
    list_init(&group->link);
    list_init(&group->unanswered);
    list_init(&group->running);
    lfi_stream_init(&group->stream, RPC_WATCH);
    if (!copy_optional(&group->auth_token, route->auth_token) ||
        !lfi_pool_start(watches->pool, &group->stream, route->member, false)) {
        free_group(group);
        return NULL;
    }
    group->stream.auth_token = group->auth_token;
    group->member = route->member;
    list_append(&watches->groups, &group->link);
    return group;
}

/* etcd checks each new watch against the auth token that its stream was opened with. */
static struct watch_group *group_for(struct grpc_watches *watches, const struct route *route)
{
    if (watches->ignores_ids[route->member]) {
        return open_group(watches, route);
    }
    struct watch_group *found = NULL;
    LIST_EACH (link, &watches->groups) {
        struct watch_group *group = group_of(link);
        if (group->member == route->member && group->stream.end == STREAM_OPEN) {
            group->outdated = !same_auth_token(group->auth_token, route->auth_token);
            found = group->outdated ? found : group;
        }
    }
    return found ? found : open_group(watches, route);
}

struct exchange *lfi_grpc_watches_add(struct grpc_watches *watches, const struct route *route,
                                      const struct etcd_watch_request *request)
{
    struct watch_group *group = group_for(watches, route);
    struct grpc_watch *watch = group ? malloc(sizeof *watch) : NULL;
    if (!watch) {
        return NULL;
    }
    *watch = (struct grpc_watch){
        .exchange = {.tag = route->tag, .is_watch = true},
        .group = group,
        .id = ++watches->last_id,
    };
    if (!tsearch(watch, &group->by_id, compare_ids)) {
        free(watch);
        return NULL;
    }
    list_init(&watch->exchange.link);
    list_append(&group->unanswered, &watch->exchange.link);
    group->creations++;
    lfi_proto_encode_watch(&group->stream.request, request, watch->id);
    lfi_session_resume(&group->stream);
    return &watch->exchange;
}

void lfi_grpc_watches_cancel(struct exchange *exchange)
{
    struct grpc_watch *watch = CONTAINER_OF(exchange, struct grpc_watch, exchange);
    struct watch_group *group = watch->group;
    if (watch->running) {
        lfi_proto_encode_cancel(&group->stream.request, watch->id);
        lfi_session_resume(&group->stream);
        free_watch(watch);
    } else {
        tdelete(watch, &group->by_id, compare_ids);
        watch->cancelled = true;
    }
}

static void report(struct grpc_watches *watches, void *tag, const struct etcd_watch_reply *reply)
{
    const struct transport_receiver *receiver = &watches->pool->options->receiver;
    watches->delivered = true;
    receiver->watch_reply(receiver->context, tag, reply);
}

/* Ends the watch with the decoder's failure. */
static void fail_watch(struct grpc_watches *watches, struct grpc_watch *watch)
{
    void *tag = watch->exchange.tag;
    const bool wanted = !watch->cancelled;
    free_watch(watch);
    if (wanted) {
        const struct etcd_watch_reply reply = failed_watch_reply(&watches->decoder->failure);
        report(watches, tag, &reply);
    }
}

/* Gives the watch that the message is about. NULL if that was cancelled, or if the message breaks
 * the stream, which records the failure. */
static struct grpc_watch *find_watch(struct watch_group *group, const struct watch_message *message,
                                     struct failure *failure)
{
    if (message->reply.created) {
        struct grpc_watch *first =
            list_empty(&group->unanswered) ? NULL : watch_of(group->unanswered.next);
        if (!first || (!message->canceled && message->watch_id != first->id)) {
            lfi_failure_malformed(failure, "a watch was created out of turn");
            return NULL;
        }
        first->running = true;
        list_append(&group->running, &first->exchange.link);
        return first;
    }
    struct grpc_watch *const *found =
        tfind(&(struct grpc_watch){.id = message->watch_id}, &group->by_id, compare_ids);
    if (found && !(*found)->running) {
        lfi_failure_malformed(failure, "news of a watch that was not created");
        return NULL;
    }
    return found ? *found : NULL;
}

/* Takes a creation under an id of the server's choice. False if it may be of several watches. */
static bool adopt_id(struct grpc_watches *watches, struct watch_group *group, int64_t id)
{
    watches->ignores_ids[group->member] = true;
    if (group->creations > 1) {
        return lfi_failure_set(
            &watches->decoder->failure, ETCD_UNREACHED,
            "it numbers watches itself, as grpc-proxy does, so they start again");
    }
    if (!list_empty(&group->unanswered)) {
        watch_of(group->unanswered.next)->id = id; /* alone in the tree, so that stays in order */
    }
    return true;
}

/* False if the message breaks the stream. */
static bool deliver_message(struct grpc_watches *watches, struct watch_group *group,
                            struct bytes encoded)
{
    struct decoder *decoder = watches->decoder;
    struct watch_message message;
    if (!lfi_proto_decode_watch(decoder, encoded, &message)) {
        return false;
    }
    if (message.reply.created && !message.canceled && message.watch_id < FIRST_WATCH_ID &&
        !adopt_id(watches, group, message.watch_id)) {
        return false;
    }
    struct grpc_watch *watch = find_watch(group, &message, &decoder->failure);
    if (!watch) {
        return decoder_intact(decoder);
    }
    if (message.canceled) {
        lfi_explain_cancel(&decoder->failure, &message);
        fail_watch(watches, watch);
    } else if (watch->cancelled) {
        lfi_grpc_watches_cancel(&watch->exchange);
    } else if (message.reply.created || message.reply.event_count) {
        report(watches, watch->exchange.tag, &message.reply);
    }
    return true;
}

void lfi_grpc_watches_deliver(struct grpc_watches *watches, struct grpc_stream *stream)
{
    struct watch_group *group = CONTAINER_OF(stream, struct watch_group, stream);
    struct decoder *decoder = watches->decoder;
    struct bytes encoded;
    do {
        lfi_decoder_begin(decoder, group->auth_token);
    } while (
        lfi_stream_next_message(stream, &stream->session->failure, &encoded, &decoder->failure) &&
        deliver_message(watches, group, encoded));
    if (decoder_intact(decoder)) {
        return;
    }
    /* The receiver may add watches, and those must not join this group. */
    list_remove(&group->link);
    for (struct grpc_watch *watch; (watch = pop_any_watch(group));) {
        fail_watch(watches, watch);
    }
    free_group(group);
}

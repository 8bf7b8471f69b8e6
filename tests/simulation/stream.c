#include "stream.h"

#include "chance.h"
#include "network.h"
#include "pool.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

/* How often a member that is not well looks at its watches. */
#define REVIEW_PERIOD (100 * MILLISECOND)

struct message {
    struct list link;
    struct etcd_watch_reply reply;
};

struct stream {
    struct exchange exchange;
    struct etcd_watch_request request;
    struct list link; /* in `served`, while a member serves it */
    unsigned member_life;
    size_t cursor; /* in the store's log */
    bool silent;
    struct list messages; /* under way */
};

static struct list served;
static size_t fed_log_count;
static int64_t review_due;

void streams_reset(void)
{
    list_init(&served);
    fed_log_count = 0;
    review_due = 0;
}

static bool is_observer(const struct stream *stream)
{
    return !stream->request.deletes_only && !stream->request.start_revision;
}

static void deliver(void *subject)
{
    struct stream *stream = subject;
    struct exchange *exchange = &stream->exchange;
    struct host *host = exchange->host;
    if (exchange->ended || exchange_cut(exchange, deliver, stream) ||
        host_defers(host, deliver, stream)) {
        return;
    }
    const struct message *message = CONTAINER_OF(list_pop(&stream->messages), struct message, link);
    TELL(host->name, "#%" PRIu64 " <- %s", exchange->number, describe_watch_reply(&message->reply));
    host->observer_watches += message->reply.created && is_observer(stream);
    if (message->reply.outcome != ETCD_OK) {
        exchange_end(exchange);
    }
    host->receiver.watch_reply(host->receiver.context, exchange->route.tag, &message->reply);
}

static void post(struct stream *stream, struct etcd_watch_reply reply)
{
    struct message *message = pool_take(sizeof *message);
    message->reply = reply;
    list_init(&message->link);
    list_append(&stream->messages, &message->link);
    agenda_in(network_delay(), deliver, stream);
}

static void fail(struct stream *stream, enum etcd_outcome outcome, const char *error)
{
    list_remove(&stream->link);
    post(stream, (struct etcd_watch_reply){.outcome = outcome, .error = error});
}

/* Without a start revision, the watch starts where its member is, which may be behind the leader.
 */
static void start(struct stream *stream, int64_t revision)
{
    struct etcd_watch_reply reply = {.header = model_header(stream->exchange.route.member),
                                     .created = true};
    reply.header.revision = revision;
    const int64_t wanted = stream->request.start_revision;
    const int64_t first = wanted ? wanted : revision + 1;
    stream->cursor = store.log_count;
    while (stream->cursor > 0 && store.log[stream->cursor - 1]->event.kv.mod_revision >= first) {
        stream->cursor--;
    }
    post(stream, reply);
    if (wanted && wanted < store.compacted) {
        fail(stream, ETCD_COMPACTED, "the watch fell behind a compaction");
    }
}

static bool selects(const struct stream *stream, const struct change *change)
{
    return (change->event.deleted || !stream->request.deletes_only) &&
           key_in_range(change->event.kv.key, stream->request.key, stream->request.range_end);
}

static void lose(struct stream *stream, size_t from)
{
    tally(TALLY_EVENT_LOST);
    TELL("etcd", "#%" PRIu64 " of %s loses revision %" PRId64, stream->exchange.number,
         stream->exchange.host->name, store.log[from]->event.kv.mod_revision);
    stream->exchange.host->misled |= !stream->request.deletes_only;
    for (size_t i = from; i < stream->cursor; i++) {
        store.log[i]->unreported = true;
    }
}

/* True if the events from that position to the cursor are not to be sent. */
static bool meets_fault(struct stream *stream, size_t from)
{
    if (chance_percent(network.lose_percent)) {
        lose(stream, from);
    } else if (chance_percent(network.silence_percent)) {
        tally(TALLY_WATCH_SILENCED);
        TELL("etcd", "#%" PRIu64 " of %s goes silent", stream->exchange.number,
             stream->exchange.host->name);
        stream->silent = true;
        stream->exchange.host->misled |= stream->request.start_revision != 0;
    } else if (!chance_percent(network.break_percent)) {
        return false;
    } else if (chance_percent(50)) {
        tally(TALLY_WATCH_RESTARTED);
        start(stream, store.revision);
    } else {
        tally(TALLY_WATCH_BROKEN);
        fail(stream, ETCD_UNKNOWN, "the stream broke");
    }
    return true;
}

/* Sends whole revisions: one, or several if the stream has fallen behind. */
static void send_events(struct stream *stream)
{
    const size_t from = stream->cursor;
    const int64_t last =
        chance_percent(50) ? store.log[from]->event.kv.mod_revision : store.revision;
    while (stream->cursor < store.log_count &&
           store.log[stream->cursor]->event.kv.mod_revision <= last) {
        stream->cursor++;
    }
    if (meets_fault(stream, from)) {
        return;
    }
    struct etcd_event *events = pool_take((stream->cursor - from) * sizeof *events);
    struct etcd_watch_reply reply = {.header = model_header(stream->exchange.route.member),
                                     .events = events};
    for (size_t i = from; i < stream->cursor; i++) {
        if (selects(stream, store.log[i])) {
            events[reply.event_count++] = store.log[i]->event;
            /* Where a restart resumes. */
            if (stream->request.start_revision) {
                stream->request.start_revision = store.log[i]->event.kv.mod_revision;
            }
        }
    }
    post(stream, reply);
}

static void feed(struct stream *stream)
{
    const size_t index = stream->exchange.route.member;
    if (stream->exchange.ended) {
        list_remove(&stream->link);
    } else if (stream->member_life != model.members[index].life) {
        fail(stream, ETCD_UNKNOWN, "connection reset");
    } else if (model_leaderless(index)) {
        fail(stream, ETCD_UNREACHED, "no leader");
    }
    while (!list_empty(&stream->link) && !stream->silent && stream->cursor < store.log_count &&
           model.members[index].condition == CONDITION_UP) {
        if (selects(stream, store.log[stream->cursor])) {
            send_events(stream);
        } else {
            stream->cursor++;
        }
    }
}

void streams_feed(void)
{
    if (store.log_count == fed_log_count && agenda_now() < review_due) {
        return;
    }
    fed_log_count = store.log_count;
    review_due = agenda_now() + REVIEW_PERIOD;
    LIST_EACH (link, &served) {
        feed(CONTAINER_OF(link, struct stream, link));
    }
}

static void arrive(void *subject)
{
    struct stream *stream = subject;
    const struct route *route = &stream->exchange.route;
    const struct model_member *member = &model.members[route->member];
    if (stream->exchange.ended || exchange_cut(&stream->exchange, arrive, stream)) {
        return;
    }
    if (member->condition == CONDITION_FROZEN) {
        agenda_at(model_busy_until(route->member, ETCD_TXN), arrive, stream);
        return;
    }
    const struct etcd_op range = {.key = stream->request.key};
    const struct etcd_request like = {.method = ETCD_TXN, .ops = &range, .op_count = 1};
    struct etcd_reply refusal;
    if (!model_accepts(route->member, route->auth_token, &like, &refusal)) {
        fail(stream, refusal.outcome, refusal.error);
        return;
    }
    stream->member_life = member->life;
    list_append(&served, &stream->link);
    const int64_t lag = member == model.leader ? 0 : network_delay();
    start(stream, store_revision_at(member->condition == CONDITION_UP ? agenda_now() - lag
                                                                      : member->since));
    feed(stream);
}

struct exchange *stream_open(struct transport *transport, const struct route *route,
                             const struct etcd_watch_request *request)
{
    if (chance_percent(network.starve_percent)) {
        return NULL;
    }
    struct stream *stream = pool_take(sizeof *stream);
    stream->exchange.is_watch = true;
    exchange_begin(&stream->exchange, transport, route);
    stream->request = *request;
    stream->request.key = pool_bytes(request->key);
    stream->request.range_end = pool_bytes(request->range_end);
    list_init(&stream->link);
    list_init(&stream->messages);
    TELL(stream->exchange.host->name, "#%" PRIu64 " -> m%zu watch %s%s", stream->exchange.number,
         route->member, stream->request.key.data, request->range_end.size ? "..." : "");
    if (request->range_end.size == 0) {
        tally(TALLY_ONE_KEY_WATCH);
    }
    if (!chance_percent(network.drop_percent)) {
        model.creating_until = max64(model.creating_until, agenda_now()) + model.watch_cost;
        agenda_at(model.creating_until + network_delay(), arrive, stream);
    }
    return &stream->exchange;
}

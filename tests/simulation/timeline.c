#include "timeline.h"

#include "agenda.h"

#include <inttypes.h>
#include <stdarg.h>

#define TEXT(bytes) (int)(bytes).size, (bytes).size ? (bytes).data : ""

FILE *timeline;
static char violation[512];
static char words[2048];

void timeline_tell(const char *who, const char *format, ...)
{
    if (*violation) {
        return;
    }
    fprintf(timeline, "%10.6f %-7s ", (double)agenda_now() / (double)SECOND, who);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(timeline, format, arguments);
    va_end(arguments);
    fputc('\n', timeline);
}

void timeline_violate(const char *format, ...)
{
    if (*violation) {
        return;
    }
    char text[sizeof violation];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    TELL("BROKEN", "%s", text);
    memcpy(violation, text, sizeof text);
}

void timeline_reset(void)
{
    *violation = '\0';
}

const char *timeline_violation(void)
{
    return *violation ? violation : NULL;
}

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...)
{
    const size_t used = strlen(words);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words + used, sizeof words - used, format, arguments);
    va_end(arguments);
}

static void say_op(const struct etcd_op *op)
{
    static const char *const verbs[] = {"get", "put", "delete"};
    say(" [%s %.*s%s", verbs[op->kind], TEXT(op->key), op->range_end.size ? "..." : "");
    if (op->kind == ETCD_OP_PUT) {
        say(" = %.*s", TEXT(op->value));
    }
    if (op->revision) {
        say(" at %" PRId64, op->revision);
    }
    if (op->min_create_revision) {
        say(" from %" PRId64, op->min_create_revision);
    }
    if (op->max_create_revision) {
        say(" up to %" PRId64, op->max_create_revision);
    }
    if (op->newest_first) {
        say(" newest %" PRId64, op->limit);
    }
    say("]");
}

const char *describe_request(const struct etcd_request *request)
{
    static const char *const methods[] = {
        "txn", "grant", "revoke", "keepalive", "time to live", "authenticate", "status", "ping",
    };
    *words = '\0';
    say("%s", methods[request->method]);
    if (request->lease) {
        say(" %" PRIx64, (uint64_t)request->lease);
    }
    for (size_t i = 0; i < request->op_count; i++) {
        say_op(&request->ops[i]);
    }
    return words;
}

static void say_result(const struct etcd_op *op, const struct etcd_op_result *result)
{
    say(" [");
    if (op->kind == ETCD_OP_DELETE) {
        say("%" PRId64 " deleted", result->deleted);
    }
    for (size_t i = 0; i < result->kv_count; i++) {
        say("%s%.*s@%" PRId64, i ? " " : "", TEXT(result->kvs[i].key),
            result->kvs[i].create_revision);
    }
    say("%s]", result->more ? " and more" : "");
}

const char *describe_reply(const struct etcd_request *request, const struct etcd_reply *reply)
{
    *words = '\0';
    if (reply->outcome != ETCD_OK) {
        say("%s", reply->error);
        return words;
    }
    say("term %" PRIu64 ", revision %" PRId64, reply->header.raft_term, reply->header.revision);
    if (request->method == ETCD_TXN && !reply->succeeded) {
        say(", a compare failed");
    }
    if (request->lease && request->method != ETCD_LEASE_REVOKE) {
        say(", TTL %" PRId64, reply->ttl_s);
    }
    for (size_t i = 0; i < reply->result_count; i++) {
        say_result(&request->ops[i], &reply->results[i]);
    }
    for (size_t i = 0; i < reply->lease_key_count; i++) {
        say(" %.*s", TEXT(reply->lease_keys[i]));
    }
    return words;
}

const char *describe_watch_reply(const struct etcd_watch_reply *reply)
{
    *words = '\0';
    if (reply->outcome != ETCD_OK) {
        say(" %s", reply->error);
    } else if (reply->created) {
        say(" created at %" PRId64, reply->header.revision);
    }
    for (size_t i = 0; i < reply->event_count; i++) {
        const struct etcd_event *event = &reply->events[i];
        say(" [%s %.*s at %" PRId64 "]", event->deleted ? "delete" : "put", TEXT(event->kv.key),
            event->kv.mod_revision);
    }
    return words + (*words == ' ');
}

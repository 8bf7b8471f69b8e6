#include "etcd/failure.h"

#include "etcd/transport.h"

#include <stdarg.h>
#include <stdio.h>

#define QUOTE_MAX 400

#define PHRASE_NO_LEADER "etcdserver: no leader"
#define PHRASE_LEARNER "not supported for learner"

struct status_rule {
    const char *phrase;
    const char *cure;
    int code;
    enum etcd_outcome outcome;
};

/* etcd uses the same code for requests that it refused and for those that it may have applied. So
 * an error counts as a refusal only if its text is known. Any of these may also come with the code
 * RPC_UNKNOWN: etcd sends "too many requests" so, and grpc-proxy most of what it passes on. */
static const struct status_rule rules[] = {
    {PHRASE_NO_LEADER, NULL, RPC_UNAVAILABLE, ETCD_UNREACHED},
    {"etcdserver: too many requests", NULL, RPC_RESOURCE_EXHAUSTED, ETCD_UNREACHED},
    /* Raft did not take the entry: it has no leader, or is handing the lead over. */
    {"raft proposal dropped", NULL, RPC_UNKNOWN, ETCD_UNREACHED},
    /* A member that has just started does not know the cluster's version yet. */
    {"etcdserver: not capable", NULL, RPC_UNAVAILABLE, ETCD_UNREACHED},
    {"etcdserver: not capable", NULL, RPC_FAILED_PRECONDITION, ETCD_UNREACHED},
    {PHRASE_LEARNER, "list voting members only", RPC_UNAVAILABLE, ETCD_UNREACHED},
    {PHRASE_LEARNER, "list voting members only", RPC_FAILED_PRECONDITION, ETCD_UNREACHED},
    {"database space exceeded", "compact and defragment etcd, then disarm its alarm",
     RPC_RESOURCE_EXHAUSTED, ETCD_NO_SPACE},
    {"requested lease not found", NULL, RPC_NOT_FOUND, ETCD_NO_LEASE},
    {"required revision has been compacted", NULL, RPC_OUT_OF_RANGE, ETCD_COMPACTED},
    {"required revision is a future revision", NULL, RPC_OUT_OF_RANGE, ETCD_COMPACTED},
    {"invalid auth token", NULL, RPC_UNAUTHENTICATED, ETCD_AUTH_TOKEN_STALE},
    {"revision of auth store is old", NULL, RPC_INVALID_ARGUMENT, ETCD_AUTH_TOKEN_STALE},
    /* What etcd 3.4 lets through untranslated. */
    {"revision in header is old", NULL, RPC_UNKNOWN, ETCD_AUTH_TOKEN_STALE},
    {"user name is empty", "etcd wants a login, so set user", RPC_INVALID_ARGUMENT,
     ETCD_AUTH_TOKEN_MISSING},
    {"authentication failed, invalid user ID or password", NULL, RPC_INVALID_ARGUMENT,
     ETCD_BAD_CREDENTIALS},
    {"password was given for no password user", "log in with that user's certificate", RPC_UNKNOWN,
     ETCD_BAD_CREDENTIALS},
    {"authentication is not enabled", NULL, RPC_FAILED_PRECONDITION, ETCD_AUTH_OFF},
    {"permission denied", "grant the user's role readwrite on the keys", RPC_PERMISSION_DENIED,
     ETCD_DENIED},
    {"etcdserver: request is too large", NULL, RPC_INVALID_ARGUMENT, ETCD_REJECTED},
    {"etcdserver: too many operations", NULL, RPC_INVALID_ARGUMENT, ETCD_REJECTED},
    {"etcdserver: duplicate key", NULL, RPC_INVALID_ARGUMENT, ETCD_REJECTED},
    {"etcdserver: key not found", NULL, RPC_INVALID_ARGUMENT, ETCD_REJECTED},
    {"received message larger than max", NULL, RPC_RESOURCE_EXHAUSTED, ETCD_REJECTED},
};

#define RULE_COUNT (sizeof rules / sizeof *rules)

bool lfi_failure_set(struct failure *failure, enum etcd_outcome outcome, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->text, sizeof failure->text, format, arguments);
    va_end(arguments);
    failure->outcome = outcome;
    return false;
}

static bool reveals_secret(const struct failure *failure, struct bytes text)
{
    return failure->secret && *failure->secret && mentions(text, failure->secret);
}

static void escape(char out[QUOTE_MAX], struct bytes text)
{
    while (text.size && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r')) {
        text.size--;
    }
    size_t used = 0;
    size_t next = 0;
    for (; next < text.size && used + sizeof "\\xff..." <= QUOTE_MAX; next++) {
        const unsigned char byte = (unsigned char)text.data[next];
        const bool printable = byte >= ' ' && byte <= '~';
        used += (size_t)snprintf(out + used, QUOTE_MAX - used, printable ? "%c" : "\\x%02x", byte);
    }
    snprintf(out + used, QUOTE_MAX - used, "%s", next < text.size ? "..." : "");
}

static bool compose(struct failure *failure, enum etcd_outcome outcome, const char *cause,
                    const char *detail, const char *cure)
{
    return lfi_failure_set(failure, outcome, "%s%s%s%s%s", cause ? cause : "",
                           cause && *detail ? ": " : "", detail, cure ? "; " : "",
                           cure ? cure : "");
}

bool lfi_failure_quote(struct failure *failure, enum etcd_outcome outcome, const char *cause,
                       struct bytes foreign, const char *cure)
{
    char quoted[QUOTE_MAX] = "(text withheld, as it may hold a credential)";
    if (!reveals_secret(failure, foreign)) {
        escape(quoted, foreign);
    }
    return compose(failure, outcome, cause, quoted, cure);
}

static bool apply_rule(struct failure *failure, const struct status_rule *rule,
                       struct bytes message)
{
    if (reveals_secret(failure, message)) {
        return compose(failure, rule->outcome, NULL, rule->phrase, rule->cure);
    }
    return lfi_failure_quote(failure, rule->outcome, NULL, message, rule->cure);
}

static enum etcd_outcome outcome_of_code(int code)
{
    switch (code) {
    case RPC_INVALID_ARGUMENT:
    case RPC_FAILED_PRECONDITION:
    case RPC_OUT_OF_RANGE:
        return ETCD_REJECTED;
    case RPC_PERMISSION_DENIED:
        return ETCD_DENIED;
    case RPC_UNAUTHENTICATED:
        return ETCD_AUTH_TOKEN_STALE;
    default:
        return ETCD_UNKNOWN;
    }
}

bool lfi_failure_from_status(struct failure *failure, int code, struct bytes message)
{
    for (size_t i = 0; i < RULE_COUNT; i++) {
        if ((code == rules[i].code || code == RPC_UNKNOWN) && mentions(message, rules[i].phrase)) {
            return apply_rule(failure, &rules[i], message);
        }
    }
    char cause[sizeof "error code -2147483648"];
    snprintf(cause, sizeof cause, "error code %d", code);
    return lfi_failure_quote(failure, outcome_of_code(code),
                             bytes_start_with(message, bytes_of("etcdserver: ")) ? NULL : cause,
                             message, NULL);
}

bool lfi_failure_from_cancel(struct failure *failure, struct bytes reason)
{
    for (size_t i = 0; i < RULE_COUNT; i++) {
        if (mentions(reason, rules[i].phrase)) {
            return apply_rule(failure, &rules[i], reason);
        }
    }
    return lfi_failure_quote(failure, mentions(reason, "mvcc: ") ? ETCD_REJECTED : ETCD_UNKNOWN,
                             "etcd cancelled the watch", reason, NULL);
}

bool lfi_failure_is_of_unfit_member(const struct failure *failure)
{
    return failure->outcome == ETCD_UNREACHED &&
           (strstr(failure->text, PHRASE_NO_LEADER) || strstr(failure->text, PHRASE_LEARNER));
}

bool lfi_failure_malformed(struct failure *failure, const char *what)
{
    return lfi_failure_set(failure, ETCD_BAD_REPLY,
                           "malformed reply (%s); check that the endpoint is etcd's client port",
                           what);
}

bool lfi_failure_timed_out(struct failure *failure, bool sent, int timeout_ms)
{
    return sent ? lfi_failure_set(failure, ETCD_UNKNOWN, "timed out: no reply within %d ms",
                                  timeout_ms)
                : lfi_failure_set(failure, ETCD_UNREACHED, "timed out while connecting");
}

bool lfi_failure_oversized(struct failure *failure)
{
    return lfi_failure_set(failure, ETCD_BAD_REPLY, "the reply is too large: the limit is %zu MiB",
                           TRANSPORT_REPLY_MAX >> 20);
}

bool lfi_failure_no_http2(struct failure *failure, bool tls)
{
    return lfi_failure_set(failure, ETCD_NO_GRPC,
                           "the port does not speak HTTP/2, which gRPC needs; %sbehind a proxy "
                           "that speaks only HTTP/1.1, " CURE_NO_GRPC,
                           tls ? "" : CURE_TLS_PORT "; ");
}

bool lfi_failure_no_memory(struct failure *failure)
{
    return lfi_failure_set(failure, ETCD_NO_RESOURCES, "out of memory");
}

/* The client's connection to a cluster: which member it uses, its login, and what it has seen of
 * the cluster's history. The parts above send through call.h, retry.h and watch.h. */
#ifndef LF_CORE_CONN_CONN_H
#define LF_CORE_CONN_CONN_H

#include "etcd/transport.h"
#include "util/telemetry.h"
#include "util/timer.h"

struct conn;

/* What it points to outlives the connection. */
struct conn_options {
    struct transport *transport;
    const struct endpoint *endpoints;
    size_t endpoint_count;
    const char *user; /* or NULL */
    const char *password;
    int64_t connect_timeout;
    bool has_fallback; /* another transport could be tried, so give up early on this one */
};

enum conn_event {
    CONN_NO_EVENT,
    CONN_CLUSTER_CHANGED,  /* another cluster answers, or the revision has gone back */
    CONN_REVISION_DOUBTED, /* a member seems to be behind; a linearizable read would tell */
    CONN_READY,            /* a member has answered, and accepted the login */
    CONN_LOGIN_REFUSED,    /* see lfi_conn_refusal */
    CONN_NO_RESOURCES,     /* this process could not make a connection; see lfi_conn_refusal */
    CONN_UNUSABLE,         /* before the first CONN_READY: waiting cannot help with any member */
};

/* Starts to look for a member. Calls are timed to suit a lease of this TTL. For free(), once it is
 * stopped. NULL without memory. */
struct conn *lfi_conn_new(const struct conn_options *options, int64_t ttl, struct timers *timers,
                          struct telemetry *telemetry);

/* Stops using the transport. Its users must have ended their calls and watches. */
void lfi_conn_stop(struct conn *conn);

/* Takes the next event. Drain them after every reply and every timer. */
enum conn_event lfi_conn_next_event(struct conn *conn);

/* Why etcd refused the login, or the system a connection. */
const char *lfi_conn_refusal(const struct conn *conn);

/* Whether a member answered in a way that the other transport may cure. */
bool lfi_conn_wants_fallback(const struct conn *conn);

/* False while a login is needed. */
bool lfi_conn_logged_in(const struct conn *conn);

/* Also false while the client pauses because every member has failed. */
bool lfi_conn_may_send(const struct conn *conn);

/* How long a member may stay silent before the client turns to the next. */
int64_t lfi_conn_patience(const struct conn *conn);

size_t lfi_conn_member_count(const struct conn *conn);
size_t lfi_conn_member(const struct conn *conn);

/* Moves the client to that member, watches included. */
void lfi_conn_choose_member(struct conn *conn, size_t member);
void lfi_conn_blame_member(struct conn *conn, size_t member, enum etcd_outcome outcome,
                           const char *error);

/* Writes "<summary>: <endpoint>: <error>; …" and returns `text`. */
const char *lfi_conn_report(const struct conn *conn, const char *summary, char *text, size_t size);

/* The highest revision that the present cluster has shown. */
int64_t lfi_conn_revision(const struct conn *conn);

/* The highest revision seen before the cluster changed, or 0. Tokens up to it may be in use. */
int64_t lfi_conn_spent_revision(const struct conn *conn);

#endif

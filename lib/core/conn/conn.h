/* The client's connection to a cluster: which member it uses, its login, and what it has seen of
 * the cluster's history. The parts above send through call.h, retry.h and watch.h. */
#ifndef LF_CORE_CONN_CONN_H
#define LF_CORE_CONN_CONN_H

#include "etcd/transport.h"
#include "util/telemetry.h"
#include "util/timer.h"

struct conn;

/* What it points to outlives the connection, or its next switch. */
struct conn_options {
    struct transport *transport;
    const struct endpoint *endpoints; /* the given ones, then those that members advertise */
    size_t endpoint_count;
    size_t given_count;
    const char *user; /* or NULL */
    const char *password;
    bool password_may_change; /* so a refusal may be about an outdated one */
    bool discover;
    int64_t connect_timeout;
    bool has_fallback; /* another transport could be tried */
};

/* How the latest exchanges went. */
enum reach {
    REACH_FINE,
    REACH_FAILING, /* the latest one failed */
    REACH_LOST,    /* as many in a row have failed as there are members */
};

enum conn_event {
    CONN_NO_EVENT,
    CONN_CLUSTER_CHANGED,  /* another cluster answers, or the revision has gone back */
    CONN_REVISION_DOUBTED, /* a member seems to be behind; a linearizable read would tell */
    CONN_LOGIN_REFUSED,    /* see lfi_conn_refusal */
    CONN_NO_RESOURCES,     /* this process could not make a connection; see lfi_conn_refusal */
    CONN_UNUSABLE,         /* before it is ready: waiting cannot help with any member */
};

/* Starts to look for a member. Calls are timed to suit a lease of this TTL. For free(), once it is
 * stopped. NULL without memory. */
struct conn *lfi_conn_new(const struct conn_options *options, int64_t ttl, uint64_t seed,
                          struct timers *timers, struct telemetry *telemetry);

/* Stops using the transport. Its users must have ended their calls and watches. */
void lfi_conn_stop(struct conn *conn);

/* Takes the next event. Drain them after every reply and every timer. */
enum conn_event lfi_conn_next_event(struct conn *conn);

/* Why etcd refused the login, or the system a connection. */
const char *lfi_conn_refusal(const struct conn *conn);

/* Whether a member answered in a way that the other transport may cure. */
bool lfi_conn_wants_fallback(const struct conn *conn);

/* Whether a member has ever answered, and accepted the login. */
bool lfi_conn_ready(const struct conn *conn);

/* Names two of the given endpoints that are of different clusters; or NULL. */
const char *lfi_conn_conflict(struct conn *conn);

enum reach lfi_conn_reach(const struct conn *conn);

/* Whether etcd is lost, as an exchange that failed at that time or later has confirmed. */
bool lfi_conn_lost_since(const struct conn *conn, int64_t time);

/* False while a login is needed. */
bool lfi_conn_logged_in(const struct conn *conn);

/* Also false while the client pauses because every member has failed. */
bool lfi_conn_may_send(const struct conn *conn);

/* How long a member may stay silent before the client turns to the next. */
int64_t lfi_conn_patience(const struct conn *conn);

/* These count and name only members that the client may use. */
size_t lfi_conn_member_count(const struct conn *conn);
size_t lfi_conn_member(const struct conn *conn);
size_t lfi_conn_member_after(const struct conn *conn, size_t member);

/* Whether the member has answered anything at that time or later. */
bool lfi_conn_heard_since(const struct conn *conn, size_t member, int64_t time);

/* Pings the current member unless it has just answered, so that lfi_conn_reach is up to date within
 * half the patience. Only a run may call it. */
void lfi_conn_check_member(struct conn *conn);

/* Pings a member that has never been pinged. Its answer shows whether it is etcd's grpc-proxy. */
void lfi_conn_identify_member(struct conn *conn, size_t member);
bool lfi_conn_is_grpc_proxy(const struct conn *conn, size_t member);

/* Moves the client to that member, watches included. */
void lfi_conn_choose_member(struct conn *conn, size_t member);
void lfi_conn_blame_member(struct conn *conn, size_t member, enum etcd_outcome outcome,
                           const char *error);

/* Writes "<summary>: <endpoint>: <error>; …" and returns `text`. */
const char *lfi_conn_report(const struct conn *conn, const char *summary, char *text, size_t size);

/* For renewals that get no answer: a likely cause that lies in the set-up, or NULL. */
const char *lfi_conn_renewal_obstacle(const struct conn *conn);

/* 0 until a member has named it. */
uint64_t lfi_conn_cluster_id(const struct conn *conn);

/* The highest revision that the present cluster has shown. */
int64_t lfi_conn_revision(const struct conn *conn);

/* The highest revision seen before the cluster changed, or 0. Tokens up to it may be in use. */
int64_t lfi_conn_spent_revision(const struct conn *conn);

/* ---- Changing the transport, the endpoints or the credentials, on the driver's thread ---- */

/* With `discover`: the members' URLs, each followed by a space, if they have changed since the last
 * call; else NULL. Borrowed until the next step. */
const char *lfi_conn_take_advertised(struct conn *conn);

/* Stops sending, except for renewals. True once the writes in flight have their answers, or have
 * had their time. Ask again after each run until then. */
bool lfi_conn_drain(struct conn *conn);

/* Ends the drain, and goes on with these options, or with NULL as before. The old ones must still
 * be valid during the call. Calls in flight are sent again, and watches opened again. */
void lfi_conn_switch(struct conn *conn, const struct conn_options *options);

#endif

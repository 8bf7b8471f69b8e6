/* Tells a slow member from a dead one, and a slow call from a lost one.
 *
 * No call has a short time limit. While one is overdue, its member is pinged with an RPC that needs
 * neither disk nor login. A member that does not answer is dead, and the client leaves it. A member
 * that answers is slow, and the call goes on: a second copy would only add to the load. Only if two
 * later linearizable reads come back quickly was the call lost on its way.
 *
 * The answer to a ping also shows a member's cluster, and lists the other members. etcd's
 * grpc-proxy answers that RPC by itself, so there a read serves as the ping. */
#include "core/conn/internal.h"

/* The other pings stay free for members that have calls in flight. */
#define SURVEY_PINGS_MAX 4

#define SURVEY_DELAY_MIN (250 * MILLISECOND)
#define SURVEY_DOUBLINGS_MAX 6
#define DISCOVERY_PERIOD (5 * SECOND)

static size_t count_pings(const struct conn *conn)
{
    size_t count = 0;
    for (size_t i = 0; i < TRANSPORT_MEMBERS_MAX; i++) {
        count += call_busy(&conn->health.pings[i]);
    }
    return count;
}

bool lfi_health_pinging(const struct conn *conn)
{
    return count_pings(conn) > 0;
}

/* Within what a caller could wait for, or a lease could bear. */
static void set_patience(struct conn *conn, int64_t patience)
{
    conn->patience = max64(conn->base_patience, min64(patience, conn->most_patience));
}

void lfi_health_note_reply(struct conn *conn, const struct call *call)
{
    if (conn->timers->now - call->sent_at < conn->patience / 8) {
        set_patience(conn, conn->patience / 2);
    }
}

static bool may_be_lost(const struct call *call)
{
    return call->terms.lost_after != NEVER && !call->seems_lost &&
           ((call->met_silence && !call->terms.costly) ||
            call->conn->timers->now - call->sent_at >= call->terms.lost_after);
}

/* Whether it is an ordinary call that the probe's member has had for longer than the probe. */
static bool precedes(const struct call *call, const struct call *probe)
{
    return !call->terms.probe && call->exchange && call->member == probe->member &&
           call->sent_at <= probe->sent_at;
}

/* A read is also quick if it comes at the end of a slow sync. A moment later, the call has either
 * been answered, or is in the next sync, which holds up a second read. */
static bool overtaken_twice(struct call *call, const struct call *read)
{
    const int64_t patience = call->conn->patience;
    const int64_t since = read->sent_at - call->overtaken_at;
    if (call->overtaken_at && since <= patience) {
        return since >= patience / 8;
    }
    call->overtaken_at = call->conn->timers->now;
    timer_arm_in(&call->timer, patience / 8);
    return false;
}

static void progress_read_done(struct call *read, enum verdict verdict,
                               const struct etcd_reply *reply)
{
    (void)reply;
    struct conn *conn = read->conn;
    const int64_t quick = conn->patience / 8 + 2 * conn->members.all[read->member].round_trip;
    if (verdict != VERDICT_DONE || conn->timers->now - read->sent_at > quick) {
        return;
    }
    bool lost_any = false;
    LIST_EACH (link, &conn->calls) {
        struct call *call = CONTAINER_OF(link, struct call, link);
        if (precedes(call, read) && may_be_lost(call) && overtaken_twice(call, read)) {
            call->seems_lost = true;
            if (!call->terms.outlasts_loss) {
                lfi_call_give_up(call);
                lost_any = true;
            }
        }
    }
    if (lost_any) {
        lfi_conn_blame_member(conn, read->member, ETCD_UNKNOWN,
                              "timed out: a request got no answer");
        /* After a restore, etcd meets an auth token from its future with silence. */
        if (conn->login.auth_token) {
            lfi_login_refresh(conn);
        }
    }
}

/* Any key will do, since a denial is an answer too. */
static const struct etcd_op any_read = {.key = {"leasefence", sizeof "leasefence" - 1},
                                        .keys_only = true};

/* Even a refusal of it has waited for raft. */
static void read_progress(struct conn *conn, size_t member)
{
    struct call *read = &conn->health.progress_read;
    if (call_busy(read) && conn->timers->now - read->sent_at < conn->patience) {
        return;
    }
    lfi_call_cancel(read);
    const struct etcd_request rpc = txn_of(&any_read, 1);
    const struct call_terms terms = {.timeout = NEVER, .probe = true, .anonymous = true};
    lfi_call_send_to(conn, read, &rpc, member, terms, progress_read_done);
}

static void take_advertised(struct conn *conn, const struct etcd_reply *reply)
{
    size_t size = 1;
    for (size_t i = 0; i < reply->client_url_count; i++) {
        size += reply->client_urls[i].size + 1;
    }
    char *urls = malloc(size);
    if (!urls) {
        return;
    }
    char *next = urls;
    for (size_t i = 0; i < reply->client_url_count; i++) {
        next += bytes_store(next, reply->client_urls[i]).size;
        *next++ = ' ';
    }
    *next = '\0';
    conn->health.advertised_changed |=
        !conn->health.advertised || strcmp(conn->health.advertised, urls) != 0;
    free(conn->health.advertised);
    conn->health.advertised = urls;
}

static void member_is_alive(struct call *ping, const struct etcd_reply *reply)
{
    struct conn *conn = ping->conn;
    struct member *member = &conn->members.all[ping->member];
    member->round_trip = conn->timers->now - ping->sent_at;
    set_patience(conn, max64(conn->patience, 4 * member->round_trip));
    /* Some proxies, and some releases before a login, do not tell the cluster. */
    const bool could_tell_later =
        reply->outcome != ETCD_OK && conn->options.user && !conn_has_logged_in(conn);
    if (member->cluster_id || (ping->member < conn->options.given_count && !could_tell_later)) {
        lfi_member_trust(conn, ping->member);
    }
    if (conn->options.discover && reply->client_url_count > 0 &&
        lfi_member_usable(conn, ping->member)) {
        take_advertised(conn, reply);
    }
    LIST_EACH (link, &conn->calls) {
        struct call *call = CONTAINER_OF(link, struct call, link);
        /* The silence was that of another server, so this one does not have the call. */
        if (reply->rerouted && precedes(call, ping) && call->met_silence) {
            call->terms.costly = false;
        }
        if (precedes(call, ping) && may_be_lost(call)) {
            read_progress(conn, ping->member);
            return;
        }
    }
}

/* With no other member to turn to, a call may as well go on: the link may merely be slow. */
static void member_is_silent(struct call *ping, const struct etcd_reply *reply)
{
    struct conn *conn = ping->conn;
    const bool has_other = lfi_conn_member_after(conn, ping->member) != ping->member;
    LIST_EACH (link, &conn->calls) {
        struct call *call = CONTAINER_OF(link, struct call, link);
        if (precedes(call, ping)) {
            call->met_silence = true;
            if (has_other && !call->terms.outlasts_silence) {
                lfi_call_give_up(call);
            }
        }
    }
    /* The endpoint's next connection may lead to another member, and watches should follow. */
    if (!has_other && ping->member == conn->members.current) {
        lfi_timer_arm_at(&conn->watches.move, conn->watches.stay_until);
    }
    lfi_conn_blame_member(conn, ping->member, reply->outcome, reply->error);
    const bool timed_out = conn->timers->now - ping->sent_at >= ping->terms.timeout / 2;
    if (timed_out && lfi_conn_reach(conn) == REACH_LOST) {
        set_patience(conn, 2 * conn->patience);
    }
}

static void ping_done(struct call *ping, enum verdict verdict, const struct etcd_reply *reply)
{
    struct conn *conn = ping->conn;
    const bool responded = reply->outcome == ETCD_BAD_REPLY || reply->outcome == ETCD_NO_GATEWAY;
    struct member *member = &conn->members.all[ping->member];
    if (reply->outcome == ETCD_OK && reply->header.cluster_id == 0 && !member->is_grpc_proxy) {
        member->is_grpc_proxy = true;
        lfi_health_ping(conn, ping->member);
    } else if (verdict == VERDICT_DONE || responded) {
        member_is_alive(ping, reply);
    } else if (!ping->given_up && reply->outcome != ETCD_NO_RESOURCES &&
               (reply->outcome != ETCD_UNKNOWN || member->heard_at <= ping->sent_at)) {
        member_is_silent(ping, reply);
    }
    lfi_health_survey_soon(conn);
    lfi_login_check_ready(conn);
}

void lfi_health_ping(struct conn *conn, size_t member)
{
    if (call_busy(&conn->health.pings[member]) || count_pings(conn) >= PING_CALLS_MAX) {
        return;
    }
    const struct call_terms terms = {
        .timeout = conn->patience / 2,
        .probe = true,
        /* Another cluster may stand behind an address that a member advertises. */
        .anonymous = member >= conn->options.given_count && !conn->members.all[member].heard_at,
    };
    conn->members.all[member].pinged_at = conn->timers->now;
    const struct etcd_request rpc = conn->members.all[member].is_grpc_proxy
                                        ? txn_of(&any_read, 1)
                                        : (struct etcd_request){.method = ETCD_MEMBER_LIST};
    lfi_call_send_to(conn, &conn->health.pings[member], &rpc, member, terms, ping_done);
}

void lfi_conn_identify_member(struct conn *conn, size_t member)
{
    if (!conn->members.all[member].pinged_at) {
        lfi_health_ping(conn, member);
    }
}

bool lfi_conn_is_grpc_proxy(const struct conn *conn, size_t member)
{
    return conn->members.all[member].is_grpc_proxy;
}

static bool heard_lately(const struct conn *conn, size_t member)
{
    return lfi_conn_heard_since(conn, member, conn->timers->now - conn->patience / 4);
}

void lfi_conn_check_member(struct conn *conn)
{
    if (!heard_lately(conn, conn->members.current)) {
        lfi_health_ping(conn, conn->members.current);
    }
}

void lfi_health_check_call(struct timer *timer)
{
    struct call *call = CONTAINER_OF(timer, struct call, timer);
    struct conn *conn = call->conn;
    timer_arm_in(timer, conn->patience / 2);
    if (!heard_lately(conn, call->member)) {
        lfi_health_ping(conn, call->member);
    } else if (may_be_lost(call)) {
        read_progress(conn, call->member);
    }
}

/* When to ping a member for what its answer tells. */
static int64_t survey_due(const struct conn *conn, size_t index)
{
    const struct member *member = &conn->members.all[index];
    if (lfi_member_usable(conn, index)) {
        /* The whole cluster may have been replaced since this member last answered. */
        if (conn->history.confirmed_at < conn->history.disputed_at &&
            index == conn->members.current) {
            return member->pinged_at < conn->history.disputed_at
                       ? 0
                       : member->pinged_at + SURVEY_DELAY_MIN;
        }
        const bool discovers = conn->options.discover && index == conn->members.current;
        return !discovers                ? NEVER
               : conn->health.advertised ? member->pinged_at + DISCOVERY_PERIOD
                                         : member->pinged_at + SURVEY_DELAY_MIN * 4;
    }
    if (member->cluster_id && member->disputed_at < conn->history.disputed_at &&
        member->pinged_at < conn->history.disputed_at) {
        return 0;
    }
    /* While etcd is out of reach, any member may be the way back. */
    const int64_t doublings = lfi_conn_reach(conn) == REACH_LOST || member->heard_at
                                  ? min64(member->repeats, 2)
                                  : min64(member->repeats, SURVEY_DOUBLINGS_MAX);
    return member->pinged_at ? member->pinged_at + (SURVEY_DELAY_MIN << doublings) : 0;
}

static void survey(struct timer *timer)
{
    struct conn *conn = CONTAINER_OF(timer, struct conn, health.survey);
    int64_t next = NEVER;
    for (size_t i = 0; i < conn->options.endpoint_count; i++) {
        const int64_t due = call_busy(&conn->health.pings[i]) ? NEVER : survey_due(conn, i);
        if (due > conn->timers->now) {
            next = min64(next, due);
        } else if (count_pings(conn) < SURVEY_PINGS_MAX) {
            lfi_health_ping(conn, i);
        }
    }
    lfi_timer_arm_at(timer, next);
}

void lfi_health_survey_soon(struct conn *conn)
{
    timer_arm_in(&conn->health.survey, 0);
}

const char *lfi_conn_take_advertised(struct conn *conn)
{
    const bool changed = conn->health.advertised_changed;
    conn->health.advertised_changed = false;
    return changed ? conn->health.advertised : NULL;
}

void lfi_health_init(struct conn *conn)
{
    conn->health.survey = timer_of(conn->timers, survey);
    lfi_health_survey_soon(conn);
}

void lfi_health_stop(struct conn *conn)
{
    for (size_t i = 0; i < TRANSPORT_MEMBERS_MAX; i++) {
        lfi_call_cancel(&conn->health.pings[i]);
    }
    lfi_call_cancel(&conn->health.progress_read);
    free(conn->health.advertised);
    conn->health.advertised = NULL;
    conn->health.advertised_changed = false;
}

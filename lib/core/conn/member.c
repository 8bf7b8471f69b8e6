/* Which member the client talks to. It uses only those that have shown that they belong to its
 * cluster, and a failure moves it to the next. */
#include "core/conn/internal.h"

#include "util/random.h"

#include <inttypes.h>
#include <stdio.h>

#define PAUSE_MIN (20 * MILLISECOND)
#define PAUSE_MAX (320 * MILLISECOND)

static void end_pause(struct timer *timer)
{
    /* The run that fires this goes on to send what has waited. */
    (void)timer;
}

void lfi_members_init(struct conn *conn)
{
    conn->members.pause = timer_of(conn->timers, end_pause);
    conn->members.all[0].trusted = conn->options.endpoint_count == 1;
}

bool lfi_member_usable(const struct conn *conn, size_t index)
{
    const struct member *member = &conn->members.all[index];
    return member->cluster_id ? member->cluster_id == conn->history.cluster_id : member->trusted;
}

size_t lfi_conn_member_count(const struct conn *conn)
{
    size_t count = 0;
    for (size_t i = 0; i < conn->options.endpoint_count; i++) {
        count += lfi_member_usable(conn, i);
    }
    return count > 0 && conn->ready ? count : conn->options.given_count;
}

size_t lfi_conn_member(const struct conn *conn)
{
    return conn->members.current;
}

size_t lfi_conn_member_after(const struct conn *conn, size_t member)
{
    const size_t count = conn->options.endpoint_count;
    for (size_t step = 1; step <= count; step++) {
        if (lfi_member_usable(conn, (member + step) % count)) {
            return (member + step) % count;
        }
    }
    return (member + 1) % conn->options.given_count;
}

bool lfi_conn_heard_since(const struct conn *conn, size_t member, int64_t time)
{
    return conn->members.all[member].heard_at >= max64(time, 1);
}

enum reach lfi_conn_reach(const struct conn *conn)
{
    return conn->members.failures == 0                            ? REACH_FINE
           : conn->members.failures < lfi_conn_member_count(conn) ? REACH_FAILING
                                                                  : REACH_LOST;
}

bool lfi_conn_lost_since(const struct conn *conn, int64_t time)
{
    return lfi_conn_reach(conn) == REACH_LOST && conn->members.failed_at >= time;
}

bool lfi_conn_may_send(const struct conn *conn)
{
    return conn->ready && conn->login.usable && !timer_armed(&conn->members.pause) &&
           !conn->draining && lfi_member_usable(conn, conn->members.current);
}

void lfi_conn_choose_member(struct conn *conn, size_t member)
{
    if (member == conn->members.current) {
        return;
    }
    conn->members.current = member;
    if (conn->ready) {
        lfi_timer_arm_at(&conn->watches.move, conn->watches.stay_until);
        conn->telemetry->stats[LF_STAT_MEMBER_CHANGES]++;
        lfi_log(conn->telemetry, LF_LOG_INFO, NULL, 0, "moving to %s",
                conn->options.endpoints[member].address);
    }
}

void lfi_member_trust(struct conn *conn, size_t index)
{
    conn->members.all[index].trusted = true;
    if (!lfi_member_usable(conn, conn->members.current) && lfi_member_usable(conn, index)) {
        lfi_conn_choose_member(conn, index);
    }
}

void lfi_member_answered(struct conn *conn, size_t member)
{
    conn->members.all[member].outcome = ETCD_OK;
    conn->members.all[member].repeats = 0;
    conn->members.failures = 0;
    lfi_timer_stop(&conn->members.pause);
}

int64_t lfi_back_off(struct conn *conn, int64_t least, int64_t most, size_t rounds)
{
    const int64_t delay = min64(least << min64((int64_t)rounds, 16), most);
    return delay / 2 + random_positive(&conn->random) % (delay / 2);
}

void lfi_conn_blame_member(struct conn *conn, size_t member, enum etcd_outcome outcome,
                           const char *error)
{
    struct members *members = &conn->members;
    struct member *failed = &members->all[member];
    const bool given = member < conn->options.given_count;
    const bool in_use = lfi_member_usable(conn, member) || member == members->current;
    failed->repeats = failed->outcome == outcome ? failed->repeats + 1 : 1;
    failed->outcome = outcome;
    snprintf(failed->error, sizeof failed->error, "%s", error);
    lfi_log(conn->telemetry,
            failed->repeats == 1 && (given || in_use) ? LF_LOG_WARNING : LF_LOG_DEBUG, NULL, 0,
            "%s: %s", conn->options.endpoints[member].address, error);
    if (member == members->current) {
        lfi_conn_choose_member(conn, lfi_conn_member_after(conn, member));
        lfi_health_survey_soon(conn);
    }
    if (in_use || !conn->ready) {
        members->failed_at = conn->timers->now;
        const size_t rounds = ++members->failures / lfi_conn_member_count(conn);
        if (rounds > 0) {
            timer_arm_within(&members->pause, lfi_back_off(conn, PAUSE_MIN, PAUSE_MAX, rounds));
        }
    }
}

const struct member *lfi_foreign_member(const struct conn *conn)
{
    for (size_t i = 0; i < conn->options.given_count; i++) {
        const struct member *member = &conn->members.all[i];
        if (member->cluster_id != 0 && member->cluster_id != conn->history.cluster_id) {
            return member;
        }
    }
    return NULL;
}

const char *lfi_conn_conflict(struct conn *conn)
{
    const struct member *foreign = lfi_foreign_member(conn);
    /* Each side must say so again, as a reply may date from before a restore. */
    if (!foreign ||
        min64(conn->history.confirmed_at, foreign->disputed_at) < conn->history.disputed_at) {
        return NULL;
    }
    const struct endpoint *endpoints = conn->options.endpoints;
    snprintf(
        conn->refusal, sizeof conn->refusal,
        "the endpoints are of different clusters, so two could hold one lock: %s is of cluster "
        "%" PRIx64 ", and %s of %" PRIx64 "; list the members of one",
        endpoints[lfi_conn_member_after(conn, conn->options.endpoint_count - 1)].address,
        conn->history.cluster_id, endpoints[foreign - conn->members.all].address,
        foreign->cluster_id);
    return conn->refusal;
}

const char *lfi_conn_renewal_obstacle(const struct conn *conn)
{
    return conn->members.all[conn->members.current].is_grpc_proxy && conn->login.auth_token
               ? "renewals get no answer from grpc-proxy, which makes them without the client's "
                 "login; etcd refuses that from 3.4.42, 3.5.28 and 3.6.9, so list the members, or "
                 "use a TCP balancer"
               : NULL;
}

const char *lfi_conn_report(const struct conn *conn, const char *summary, char *text, size_t size)
{
    const size_t count = conn->options.endpoint_count;
    const size_t reserved = conn->ready || !*conn->other_transport ? 0 : size / 4;
    size_t used = (size_t)snprintf(text, size, "%s", summary);
    for (size_t i = 0; i < count && used < size - reserved; i++) {
        const struct member *member = &conn->members.all[i];
        /* Each gets its share of the room, so that the last is named too. */
        const size_t room = (size - reserved - used) / (count - i);
        snprintf(text + used, room, "%s %s: %s", i ? ";" : ":", conn->options.endpoints[i].address,
                 member->outcome == ETCD_OK ? "no answer" : member->error);
        used += strlen(text + used);
    }
    if (!conn->ready && used < size) {
        snprintf(text + used, size - used, "%s", conn->other_transport);
    }
    return text;
}

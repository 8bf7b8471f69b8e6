/* Which member the client talks to. Silence, like an error, moves it to the next. */
#include "core/conn/internal.h"

#include <stdio.h>

#define PAUSE_MIN (20 * MILLISECOND)
#define PAUSE_MAX (250 * MILLISECOND)

static void end_pause(struct timer *timer)
{
    /* The run that fires this goes on to send what has waited. */
    (void)timer;
}

void lfi_members_init(struct conn *conn)
{
    conn->members.pause = timer_of(conn->timers, end_pause);
}

size_t lfi_conn_member_count(const struct conn *conn)
{
    return conn->options.endpoint_count;
}

size_t lfi_conn_member(const struct conn *conn)
{
    return conn->members.current;
}

bool lfi_conn_may_send(const struct conn *conn)
{
    return conn->login.usable && !timer_armed(&conn->members.pause);
}

void lfi_conn_choose_member(struct conn *conn, size_t member)
{
    if (member == conn->members.current) {
        return;
    }
    conn->members.current = member;
    lfi_timer_arm_at(&conn->watches.move, conn->watches.stay_until);
    if (conn_ever_ready(conn)) {
        conn->telemetry->stats[LF_STAT_MEMBER_CHANGES]++;
        lfi_log(conn->telemetry, LF_LOG_INFO, NULL, 0, "moving to %s",
                conn->options.endpoints[member].address);
    }
}

void lfi_member_answered(struct conn *conn, size_t member)
{
    conn->members.all[member].outcome = ETCD_OK;
    conn->members.all[member].repeats = 0;
    conn->members.failures = 0;
    lfi_timer_stop(&conn->members.pause);
}

void lfi_conn_blame_member(struct conn *conn, size_t member, enum etcd_outcome outcome,
                           const char *error)
{
    struct members *members = &conn->members;
    struct member *failed = &members->all[member];
    failed->repeats = failed->outcome == outcome ? failed->repeats + 1 : 1;
    failed->outcome = outcome;
    snprintf(failed->error, sizeof failed->error, "%s", error);
    lfi_log(conn->telemetry, failed->repeats == 1 ? LF_LOG_WARNING : LF_LOG_DEBUG, NULL, 0,
            "%s: %s", conn->options.endpoints[member].address, error);

    if (member == members->current) {
        lfi_conn_choose_member(conn, (member + 1) % conn->options.endpoint_count);
    }
    const size_t rounds = ++members->failures / conn->options.endpoint_count;
    if (rounds > 0) {
        timer_arm_within(&members->pause, min64(PAUSE_MIN * (int64_t)rounds, PAUSE_MAX));
        /* After a restore, etcd meets an auth token from its future with silence. */
        if (conn->login.auth_token && outcome == ETCD_UNKNOWN) {
            lfi_login_refresh(conn);
        }
    }
}

const char *lfi_conn_report(const struct conn *conn, const char *summary, char *text, size_t size)
{
    const size_t count = conn->options.endpoint_count;
    size_t used = (size_t)snprintf(text, size, "%s", summary);
    for (size_t i = 0; i < count && used < size; i++) {
        const struct member *member = &conn->members.all[i];
        /* Each gets its share of the room, so that the last is named too. */
        const size_t room = (size - used) / (count - i);
        snprintf(text + used, room, "%s %s: %s", i ? ";" : ":", conn->options.endpoints[i].address,
                 member->outcome == ETCD_OK ? "no answer" : member->error);
        used += strlen(text + used);
    }
    return text;
}

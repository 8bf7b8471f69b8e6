#include "core/conn/internal.h"

#include <stdio.h>
#include <strings.h>

static void end_drain(struct timer *timer)
{
    /* The driver asks again after the run that fires this. */
    (void)timer;
}

struct conn *lfi_conn_new(const struct conn_options *options, int64_t ttl, uint64_t seed,
                          struct timers *timers, struct telemetry *telemetry)
{
    struct conn *conn = calloc(1, sizeof *conn);
    if (!conn) {
        return NULL;
    }
    conn->options = *options;
    conn->timers = timers;
    conn->telemetry = telemetry;
    conn->random = seed;
    conn->base_patience =
        max64(SECOND / 2, min64(min64(ttl / 5, 2 * SECOND), options->connect_timeout * 2 / 5));
    conn->most_patience = max64(ttl / 2, options->connect_timeout);
    conn->patience = conn->base_patience;
    conn->drain = timer_of(timers, end_drain);
    list_init(&conn->calls);
    lfi_members_init(conn);
    lfi_watches_init(conn);
    lfi_retries_init(conn);
    lfi_login_init(conn);
    lfi_health_init(conn);
    return conn;
}

void lfi_conn_stop(struct conn *conn)
{
    lfi_retries_stop(conn);
    lfi_login_stop(conn);
    lfi_health_stop(conn);
}

enum conn_event lfi_conn_next_event(struct conn *conn)
{
    if (conn->events == 0) {
        return CONN_NO_EVENT;
    }
    const int event = ffs((int)conn->events) - 1;
    conn->events &= ~(1U << event);
    return (enum conn_event)event;
}

const char *lfi_conn_refusal(const struct conn *conn)
{
    return conn->refusal;
}

bool lfi_conn_wants_fallback(const struct conn *conn)
{
    return conn->login.wants_fallback;
}

bool lfi_conn_ready(const struct conn *conn)
{
    return conn->ready;
}

bool lfi_conn_logged_in(const struct conn *conn)
{
    return conn->login.usable;
}

int64_t lfi_conn_patience(const struct conn *conn)
{
    return conn->patience;
}

uint64_t lfi_conn_cluster_id(const struct conn *conn)
{
    return conn->history.cluster_id;
}

int64_t lfi_conn_revision(const struct conn *conn)
{
    return conn->history.highest_rev;
}

int64_t lfi_conn_spent_revision(const struct conn *conn)
{
    return conn->history.spent_rev;
}

bool lfi_conn_drain(struct conn *conn)
{
    if (!conn->draining) {
        conn->draining = true;
        timer_arm_in(&conn->drain, conn->patience);
    }
    LIST_EACH (link, &conn->calls) {
        if (CONTAINER_OF(link, struct call, link)->writes && timer_armed(&conn->drain)) {
            return false;
        }
    }
    return true;
}

/* What is known of a member goes with its address. */
static void carry_over_members(struct conn *conn, const struct conn_options *old)
{
    struct members *members = &conn->members;
    struct member known[TRANSPORT_MEMBERS_MAX];
    memcpy(known, members->all, sizeof known);
    const size_t was_current = members->current;
    memset(members->all, 0, sizeof members->all);
    members->current = 0;
    for (size_t i = 0; i < conn->options.endpoint_count; i++) {
        for (size_t k = 0; k < old->endpoint_count; k++) {
            if (same_text(conn->options.endpoints[i].address, old->endpoints[k].address)) {
                members->all[i].cluster_id = known[k].cluster_id;
                members->all[i].trusted = known[k].trusted;
                members->current = k == was_current ? i : members->current;
            }
        }
    }
    if (!lfi_member_usable(conn, members->current) && conn->ready) {
        members->current = lfi_conn_member_after(conn, members->current);
    }
}

void lfi_conn_switch(struct conn *conn, const struct conn_options *options)
{
    conn->draining = false;
    lfi_timer_stop(&conn->drain);
    if (!options) {
        return;
    }
    const struct conn_options old = conn->options;
    if (conn->login.wants_fallback) {
        char report[sizeof conn->other_transport];
        char summary[64];
        snprintf(summary, sizeof summary, "; with transport %s", old.transport->name);
        *conn->other_transport = '\0';
        memcpy(conn->other_transport, lfi_conn_report(conn, summary, report, sizeof report),
               sizeof report);
        conn->login.wants_fallback = false;
        conn->fallbacks++;
    }
    const bool logs_in = conn->login.under_way || !same_text(old.user, options->user) ||
                         !same_text(old.password, options->password);
    lfi_login_cancel(conn);
    lfi_health_stop(conn);
    lfi_calls_give_up(conn);
    lfi_watches_reopen(conn);
    conn->options = *options;
    carry_over_members(conn, &old);
    lfi_health_survey_soon(conn);
    if (logs_in) {
        lfi_login_refresh(conn);
    }
}

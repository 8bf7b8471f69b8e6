#include "core/conn/internal.h"

#include <strings.h>

struct conn *lfi_conn_new(const struct conn_options *options, int64_t ttl, struct timers *timers,
                          struct telemetry *telemetry)
{
    struct conn *conn = calloc(1, sizeof *conn);
    if (!conn) {
        return NULL;
    }
    conn->options = *options;
    conn->timers = timers;
    conn->telemetry = telemetry;
    conn->patience =
        max64(SECOND / 2, min64(min64(ttl / 5, 2 * SECOND), options->connect_timeout * 2 / 5));
    list_init(&conn->calls);
    lfi_members_init(conn);
    lfi_watches_init(conn);
    lfi_retries_init(conn);
    lfi_login_init(conn);
    return conn;
}

void lfi_conn_stop(struct conn *conn)
{
    lfi_retries_stop(conn);
    lfi_login_stop(conn);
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

bool lfi_conn_logged_in(const struct conn *conn)
{
    return conn->login.usable;
}

int64_t lfi_conn_patience(const struct conn *conn)
{
    return conn->patience;
}

int64_t lfi_conn_revision(const struct conn *conn)
{
    return conn->history.highest_rev;
}

int64_t lfi_conn_spent_revision(const struct conn *conn)
{
    return conn->history.spent_rev;
}

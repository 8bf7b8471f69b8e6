#include "core/outage.h"

#include "util/error.h"
#include "util/list.h"

#define PING_PERIOD SECOND

/* A connection that is reset and made again within this time is no outage. */
#define CONFIRMATION_DELAY (500 * MILLISECOND)

static void ping(struct timer *timer)
{
    timer_arm_in(timer, PING_PERIOD);
    lfi_conn_check_member(CONTAINER_OF(timer, struct outage, ping)->conn);
}

static void report_loss(struct timer *timer)
{
    struct outage *outage = CONTAINER_OF(timer, struct outage, confirmation);
    char error[ERROR_TEXT_MAX];
    const struct notice notice = {
        .type = LF_EVENT_ETCD_LOST,
        .code = LF_EUNAVAILABLE,
        .error = lfi_conn_report(outage->conn, "cannot reach etcd", error, sizeof error),
    };
    outage->reported = true;
    outage->owner->notify(outage->owner, &notice);
}

void lfi_outage_report_to(struct outage *outage, struct owner *owner, struct conn *conn,
                          struct timers *timers)
{
    lfi_timer_stop(&outage->ping);
    lfi_timer_stop(&outage->confirmation);
    *outage = (struct outage){.conn = conn,
                              .owner = owner,
                              .ping = timer_of(timers, ping),
                              .confirmation = timer_of(timers, report_loss)};
    if (owner) {
        timer_arm_in(&outage->ping, 0);
    }
}

void lfi_outage_end_step(struct outage *outage)
{
    if (!outage->owner) {
        return;
    }
    const enum reach reach = lfi_conn_reach(outage->conn);
    if (reach == REACH_FINE) {
        lfi_timer_stop(&outage->confirmation);
        if (outage->reported) {
            outage->reported = false;
            outage->owner->notify(outage->owner, &(struct notice){.type = LF_EVENT_ETCD_REGAINED});
        }
    } else if (!outage->reported) {
        timer_arm_within(&outage->ping, CONFIRMATION_DELAY / 4);
        if (reach == REACH_LOST) {
            timer_arm_within(&outage->confirmation, CONFIRMATION_DELAY);
        }
    }
}

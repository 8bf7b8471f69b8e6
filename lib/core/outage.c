#include "core/outage.h"

#include "util/error.h"

#define READ_PERIOD SECOND

/* A connection that is reset and made again within this time is no outage. */
#define CONFIRMATION_DELAY (500 * MILLISECOND)

static void read_done(struct retried_call *call, int code, const struct etcd_reply *reply,
                      const char *error)
{
    (void)code;
    (void)reply;
    (void)error;
    timer_arm_in(&CONTAINER_OF(call, struct outage, read)->next_read, READ_PERIOD);
}

/* The result does not matter, not even a refusal: the connection notes how the exchange went. */
static void start_read(struct timer *timer)
{
    struct outage *outage = CONTAINER_OF(timer, struct outage, next_read);
    outage->range = (struct etcd_op){.key = bytes_of("leasefence"), .keys_only = true};
    outage->read = (struct retried_call){.rpc = txn_of(&outage->range, 1), .done = read_done};
    lfi_retry_start(outage->conn, &outage->read, NEVER);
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
    lfi_retry_cancel(&outage->read);
    lfi_timer_stop(&outage->next_read);
    lfi_timer_stop(&outage->confirmation);
    *outage = (struct outage){.conn = conn,
                              .owner = owner,
                              .next_read = timer_of(timers, start_read),
                              .confirmation = timer_of(timers, report_loss)};
    if (owner) {
        timer_arm_in(&outage->next_read, 0);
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
    } else if (reach == REACH_LOST && !outage->reported) {
        timer_arm_within(&outage->confirmation, CONFIRMATION_DELAY);
    }
}

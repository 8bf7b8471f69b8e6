#include "core/outage.h"

#define READ_PERIOD SECOND

/* A refusal is an answer too. */
static void read_done(struct retried_call *call, int code, const struct etcd_reply *reply,
                      const char *error)
{
    (void)reply;
    struct outage *outage = CONTAINER_OF(call, struct outage, read);
    const bool lost = code == LF_EUNAVAILABLE;
    timer_arm_in(&outage->next_read, lost ? 0 : READ_PERIOD);
    if (lost != outage->reported) {
        outage->reported = lost;
        const struct notice loss = {.type = LF_EVENT_ETCD_LOST, .code = code, .error = error};
        outage->owner->notify(outage->owner,
                              lost ? &loss : &(struct notice){.type = LF_EVENT_ETCD_REGAINED});
    }
}

static void start_read(struct timer *timer)
{
    struct outage *outage = CONTAINER_OF(timer, struct outage, next_read);
    outage->read = (struct retried_call){.rpc = txn_of(&outage->range, 1), .done = read_done};
    lfi_retry_start(outage->conn, &outage->read, time_after(timer->timers, outage->patience));
}

void lfi_outage_init(struct outage *outage, struct conn *conn, struct timers *timers,
                     int64_t patience)
{
    *outage = (struct outage){
        .conn = conn,
        .patience = patience,
        .next_read = timer_of(timers, start_read),
        .range = {.key = bytes_of("leasefence"), .keys_only = true},
    };
}

void lfi_outage_report_to(struct outage *outage, struct owner *owner)
{
    lfi_retry_cancel(&outage->read);
    outage->owner = owner;
    outage->reported = false;
    lfi_timer_arm_at(&outage->next_read, owner ? 0 : NEVER);
}

/* Tells an owner when etcd is lost and regained. */
#ifndef LF_CORE_OUTAGE_H
#define LF_CORE_OUTAGE_H

#include "core/conn/retry.h"
#include "core/lock/notice.h"

/* Zeroed, it tells nobody. */
struct outage {
    struct conn *conn;
    struct owner *owner;
    struct timer next_read;
    struct etcd_op range;
    struct retried_call read;
    struct timer confirmation;
    bool reported;
};

/* Starts afresh with that owner, or stops if it is NULL. */
void lfi_outage_report_to(struct outage *outage, struct owner *owner, struct conn *conn,
                          struct timers *timers);

/* Call it after every reply and every timer. */
void lfi_outage_end_step(struct outage *outage);

#endif

/* Tells an owner when etcd is lost and regained, by a read that only a cluster with a leader
 * answers. */
#ifndef LF_CORE_OUTAGE_H
#define LF_CORE_OUTAGE_H

#include "core/conn/retry.h"
#include "core/lock/notice.h"

struct outage {
    struct conn *conn;
    int64_t patience; /* etcd is lost when a read takes longer */
    struct owner *owner;
    struct timer next_read;
    struct etcd_op range;
    struct retried_call read;
    bool reported;
};

void lfi_outage_init(struct outage *outage, struct conn *conn, struct timers *timers,
                     int64_t patience);

/* Starts afresh with that owner, or stops if it is NULL. */
void lfi_outage_report_to(struct outage *outage, struct owner *owner);

#endif

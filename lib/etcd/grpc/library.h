/* Starting and stopping libgrpc, whose state belongs to the whole process. */
#ifndef LF_ETCD_GRPC_LIBRARY_H
#define LF_ETCD_GRPC_LIBRARY_H

#include <stdbool.h>
#include <stdint.h>

/* libgrpc keeps running until this long after the start of a failed connection, even if the
 * channel is gone. It accepts no less. */
#define BACKOFF_MS 100

/* False in a child that was forked while libgrpc ran. */
bool lfi_libgrpc_start(void);

/* Once for each start. Takes BACKOFF_MS at most. */
void lfi_libgrpc_stop(bool used_tls);

/* libgrpc's monotonic clock. */
int64_t lfi_grpc_now_ms(void);

#endif

/* Loading, starting and stopping libgrpc, whose state belongs to the whole process. It is loaded on
 * first use: linked, it and its dozens of libraries would slow the start of every host. */
#ifndef LF_ETCD_GRPC_LIBRARY_H
#define LF_ETCD_GRPC_LIBRARY_H

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>
#include <grpc/support/time.h>
#include <stdbool.h>
#include <stdint.h>

#define LIBGRPC_FUNCTIONS(X)                                                                       \
    X(gpr, inf_future)                                                                             \
    X(gpr, inf_past)                                                                               \
    X(gpr, now)                                                                                    \
    X(gpr, set_log_function)                                                                       \
    X(gpr, time_from_millis)                                                                       \
    X(grpc, byte_buffer_destroy)                                                                   \
    X(grpc, call_cancel)                                                                           \
    X(grpc, call_start_batch)                                                                      \
    X(grpc, call_unref)                                                                            \
    X(grpc, channel_check_connectivity_state)                                                      \
    X(grpc, channel_create)                                                                        \
    X(grpc, channel_create_call)                                                                   \
    X(grpc, channel_credentials_release)                                                           \
    X(grpc, channel_destroy)                                                                       \
    X(grpc, completion_queue_create_for_next)                                                      \
    X(grpc, completion_queue_destroy)                                                              \
    X(grpc, completion_queue_next)                                                                 \
    X(grpc, completion_queue_shutdown)                                                             \
    X(grpc, empty_slice)                                                                           \
    X(grpc, init)                                                                                  \
    X(grpc, insecure_credentials_create)                                                           \
    X(grpc, is_initialized)                                                                        \
    X(grpc, lame_client_channel_create)                                                            \
    X(grpc, metadata_array_destroy)                                                                \
    X(grpc, metadata_array_init)                                                                   \
    X(grpc, raw_byte_buffer_create)                                                                \
    X(grpc, shutdown)                                                                              \
    X(grpc, slice_from_copied_string)                                                              \
    X(grpc, slice_from_static_string)                                                              \
    X(grpc, slice_malloc)                                                                          \
    X(grpc, slice_unref)                                                                           \
    X(grpc, ssl_credentials_create)

/* libgrpc's functions without their prefix, once it has been started. */
extern struct libgrpc {
#define DECLARE(prefix, name) __typeof__(prefix##_##name) *(name);
    LIBGRPC_FUNCTIONS(DECLARE)
#undef DECLARE
} lfi_grpc;

/* libgrpc keeps running until this long after the start of a failed connection, even if the
 * channel is gone. It accepts no less. */
#define BACKOFF_MS 100

/* 0, or a negative code with the cause recorded. */
int lfi_libgrpc_start(void);

/* Once for each start. Takes BACKOFF_MS at most. */
void lfi_libgrpc_stop(bool used_tls);

/* libgrpc's monotonic clock. */
int64_t lfi_grpc_now_ms(void);

#endif

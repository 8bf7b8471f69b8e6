#include "etcd/grpc/library.h"

#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpc/support/time.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static _Atomic pid_t owner;
static atomic_int users;

int64_t lfi_grpc_now_ms(void)
{
    const gpr_timespec now = gpr_now(GPR_CLOCK_MONOTONIC);
    return now.tv_sec * GPR_MS_PER_SEC + now.tv_nsec / GPR_NS_PER_MS;
}

static void discard_log(gpr_log_func_args *entry)
{
    (void)entry;
}

bool lfi_libgrpc_start(void)
{
    /* A forked child inherits libgrpc's state without its threads, and shares its epoll set: using
     * it there would hang, and take events away from the parent. */
    const bool running = grpc_is_initialized();
    const pid_t last_owner = atomic_load(&owner);
    if (running && last_owner && last_owner != getpid()) {
        return false;
    }
    atomic_store(&owner, getpid());
    /* libgrpc logs to standard error. A host that runs it too, or asks for the log, keeps that. */
    if (!running && !getenv("GRPC_VERBOSITY")) {
        gpr_set_log_function(discard_log);
    }
    atomic_fetch_add(&users, 1);
    grpc_init();
    return true;
}

void lfi_libgrpc_stop(bool used_tls)
{
    grpc_shutdown();
    atomic_fetch_sub(&users, 1);
    /* After a failed connection, one of libgrpc's threads frees the TLS state a little later. The
     * host may exit next, and OpenSSL's clean-up must not race with that. */
    const int64_t deadline_ms = lfi_grpc_now_ms() + BACKOFF_MS;
    while (used_tls && atomic_load(&users) == 0 && grpc_is_initialized() &&
           lfi_grpc_now_ms() < deadline_ms) {
        usleep(1000);
    }
}

#include "etcd/grpc/library.h"

#include "util/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct libgrpc lfi_grpc;

static char load_error[512];
static _Atomic pid_t owner;
static atomic_int users;

/* It is never unloaded, since its threads can outlive its last user. */
static void load(void)
{
    static const struct {
        const char *name;
        void *slot;
    } functions[] = {
#define DESCRIBE(prefix, name) {#prefix "_" #name, &lfi_grpc.name},
        LIBGRPC_FUNCTIONS(DESCRIBE)
#undef DESCRIBE
    };
    void *library = dlopen("libgrpc.so." LIBGRPC_MAJOR, RTLD_LAZY | RTLD_LOCAL);
    void *found = library;
    for (size_t i = 0; found && i < sizeof functions / sizeof *functions; i++) {
        found = dlsym(library, functions[i].name);
        memcpy(functions[i].slot, &found, sizeof found);
    }
    if (!found) {
        snprintf(load_error, sizeof load_error, "%s", dlerror());
    }
}

int64_t lfi_grpc_now_ms(void)
{
    const gpr_timespec now = lfi_grpc.now(GPR_CLOCK_MONOTONIC);
    return now.tv_sec * GPR_MS_PER_SEC + now.tv_nsec / GPR_NS_PER_MS;
}

static void discard_log(gpr_log_func_args *entry)
{
    (void)entry;
}

int lfi_libgrpc_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (load_error[0]) {
        return FAIL(LF_EUNAVAILABLE,
                    "cannot load libgrpc: %s; install the Debian package libgrpc" LIBGRPC_MAJOR,
                    load_error);
    }
    /* A forked child inherits libgrpc's state without its threads, and shares its epoll set: using
     * it there would hang, and take events away from the parent. */
    const bool running = lfi_grpc.is_initialized();
    const pid_t last_owner = atomic_load(&owner);
    if (running && last_owner && last_owner != getpid()) {
        return FAIL(LF_EFORKED, "gRPC was in use when this process was forked, and cannot start "
                                "again; fork before opening a client, or set transport to gateway");
    }
    atomic_store(&owner, getpid());
    /* libgrpc logs to standard error. A host that runs it too, or asks for the log, keeps that. */
    if (!running && !getenv("GRPC_VERBOSITY")) {
        lfi_grpc.set_log_function(discard_log);
    }
    atomic_fetch_add(&users, 1);
    lfi_grpc.init();
    return 0;
}

void lfi_libgrpc_stop(bool used_tls)
{
    lfi_grpc.shutdown();
    atomic_fetch_sub(&users, 1);
    /* After a failed connection, one of libgrpc's threads frees the TLS state a little later. The
     * host may exit next, and OpenSSL's clean-up must not race with that. */
    const int64_t deadline_ms = lfi_grpc_now_ms() + BACKOFF_MS;
    while (used_tls && atomic_load(&users) == 0 && lfi_grpc.is_initialized() &&
           lfi_grpc_now_ms() < deadline_ms) {
        usleep(1000);
    }
}

/* The runtime's thread: it opens a transport, then runs the core and waits, in turn. */
#include "runtime/runtime.h"

#include <unistd.h>

/* A transport's clock stops in a suspend, so the thread looks at ours this often. */
#define WAIT_MAX SECOND

static void receive_reply(void *context, void *tag, const struct etcd_reply *reply)
{
    struct runtime *runtime = context;
    lfi_runtime_lock(runtime);
    runtime->asleep = false;
    lfi_core_reply(runtime->core, tag, reply);
    lfi_runtime_unlock(runtime);
}

static void receive_watch_reply(void *context, void *tag, const struct etcd_watch_reply *reply)
{
    struct runtime *runtime = context;
    lfi_runtime_lock(runtime);
    runtime->asleep = false;
    lfi_core_watch_reply(runtime->core, tag, reply);
    lfi_runtime_unlock(runtime);
}

static void run_until(struct runtime *runtime, enum core_phase phase)
{
    for (;;) {
        lfi_runtime_lock(runtime);
        const int64_t next = lfi_core_run(runtime->core);
        const bool reached = lfi_core_phase(runtime->core) >= phase;
        runtime->asleep = !reached;
        lfi_runtime_unlock(runtime);
        if (reached) {
            return;
        }
        const int64_t left = max64(0, min64(next - clock_now(), WAIT_MAX));
        runtime->transport->wait(runtime->transport, (int)((left + MILLISECOND - 1) / MILLISECOND));
    }
}

/* The thread is not asleep, so no wake-up begins; this waits for one that has. */
static void destroy_transport(struct runtime *runtime)
{
    pthread_mutex_lock(&runtime->transport_mutex);
    struct transport *transport = runtime->transport;
    runtime->transport = NULL;
    pthread_mutex_unlock(&runtime->transport_mutex);
    transport->destroy(transport);
}

static int make_core(struct runtime *runtime, bool has_fallback, int64_t deadline)
{
    struct core_options options = runtime->options.core;
    if (getentropy(&options.seed, sizeof options.seed) != 0) {
        return FAIL(LF_ENOMEM, "the system gives no random bytes for a lease id");
    }
    const int64_t now = clock_now();
    options.conn.transport = runtime->transport;
    options.conn.has_fallback = has_fallback;
    options.open_timeout = max64(deadline - now, 0);
    lfi_runtime_lock(runtime);
    lfi_core_free(runtime->core);
    runtime->core = lfi_core_new(&options, now);
    runtime->transport_name = runtime->transport->name;
    lfi_runtime_unlock(runtime);
    return runtime->core ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

static int open_with(struct runtime *runtime, transport_opener open, bool has_fallback,
                     int64_t deadline)
{
    struct transport_options options = runtime->options.transport;
    options.receiver = (struct transport_receiver){runtime, receive_reply, receive_watch_reply};
    int code = open(&options, &runtime->transport);
    if (code != 0) {
        return code;
    }
    code = make_core(runtime, has_fallback, deadline);
    if (code == 0) {
        run_until(runtime, CORE_OPEN);
        const struct open_failure failure = lfi_core_open_failure(runtime->core);
        code = failure.code == 0 ? 0 : FAIL(failure.code, "%s", failure.error);
    }
    if (code != 0) {
        destroy_transport(runtime);
    }
    return code;
}

static int open_any(struct runtime *runtime)
{
    const struct runtime_options *options = &runtime->options;
    /* The caller must have its answer within the timeout, clearing up included. */
    const int64_t timeout = options->core.conn.connect_timeout;
    const int64_t deadline = clock_now() + timeout - min64(timeout / 10, 100 * MILLISECOND);

    int code = open_with(runtime, options->open, options->fall_back != NULL, deadline);
    if (code == 0 || !runtime->core || !lfi_core_open_failure(runtime->core).wants_fallback) {
        return code;
    }
    /* A member that is starting can look like one that lacks the first transport, so that gets the
     * last turn. What the other said stays in the message. */
    code = open_with(runtime, options->fall_back, false, (clock_now() + deadline) / 2);
    if (code != LF_EUNAVAILABLE) {
        return code;
    }
    const char *fallback_name = runtime->transport_name;
    char fallback_error[ERROR_TEXT_MAX];
    bytes_store(fallback_error, bytes_of(lfi_error_text()));
    code = open_with(runtime, options->open, false, deadline);
    return code != LF_EUNAVAILABLE ? code
                                   : FAIL(code, "%s; with transport %s: %s", lfi_error_text(),
                                          fallback_name, fallback_error);
}

void *lfi_runtime_drive(void *argument)
{
    struct runtime *runtime = argument;
    const int code = open_any(runtime);
    lfi_runtime_lock(runtime);
    lfi_completion_finish(runtime->opener, code, lfi_error_text());
    lfi_runtime_unlock(runtime);
    if (code == 0) {
        run_until(runtime, CORE_ENDED);
        destroy_transport(runtime);
    }
    return NULL;
}

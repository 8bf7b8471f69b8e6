#include "runtime/commands.h"

bool lfi_runtime_is_open(const struct runtime *runtime)
{
    return lfi_core_phase(runtime->core) == CORE_OPEN;
}

struct client_facts lfi_runtime_facts(const struct runtime *runtime)
{
    return lfi_core_facts(runtime->core);
}

int lfi_runtime_acquire(struct runtime *runtime, const struct request_spec *spec,
                        struct request **out)
{
    lfi_runtime_wake(runtime);
    return lfi_core_request(runtime->core, spec, out);
}

void lfi_runtime_release(struct runtime *runtime, struct request *request)
{
    lfi_runtime_wake(runtime);
    lfi_request_release(request);
}

void lfi_runtime_cancel(struct runtime *runtime, struct request *request)
{
    lfi_runtime_wake(runtime);
    lfi_request_cancel(request);
}

void lfi_runtime_abandon(struct runtime *runtime, struct request *request)
{
    lfi_runtime_wake(runtime);
    lfi_request_abandon(request);
}

bool lfi_runtime_extend(struct runtime *runtime, struct request *request, int64_t max_hold)
{
    lfi_runtime_wake(runtime);
    return lfi_request_extend(request, max_hold);
}

void lfi_runtime_holder_stopped(struct runtime *runtime, const struct owner *owner)
{
    if (lfi_locks_holder_stopped(lfi_core_locks(runtime->core), owner)) {
        lfi_runtime_wake(runtime);
    }
}

void lfi_runtime_report_outages(struct runtime *runtime, struct owner *owner)
{
    lfi_runtime_wake(runtime);
    lfi_core_report_outages(runtime->core, owner);
}

bool lfi_runtime_drained(struct runtime *runtime, struct request *request)
{
    lfi_runtime_wake(runtime);
    return lfi_candidate_drained(request);
}

struct request_status lfi_runtime_status(const struct request *request)
{
    return request ? lfi_request_status(request) : (struct request_status){.state = REQUEST_OVER};
}

struct observer *lfi_runtime_observe(struct runtime *runtime, const char *name, struct owner *owner)
{
    lfi_runtime_wake(runtime);
    return lfi_observer_start(lfi_core_locks(runtime->core), bytes_of(name), owner);
}

void lfi_runtime_stop_observing(struct runtime *runtime, struct observer *observer)
{
    lfi_runtime_wake(runtime);
    lfi_observer_stop(observer);
}

struct prefix_watch *lfi_runtime_watch(struct runtime *runtime,
                                       const struct prefix_watch_spec *spec)
{
    lfi_runtime_wake(runtime);
    return lfi_core_watch(runtime->core, spec);
}

bool lfi_runtime_consume(struct runtime *runtime, struct prefix_watch *watch,
                         const lf_result *result)
{
    lfi_runtime_wake(runtime);
    return lfi_prefix_watch_consume(watch, result);
}

void lfi_runtime_stop_watching(struct runtime *runtime, struct prefix_watch *watch)
{
    lfi_runtime_wake(runtime);
    lfi_prefix_watch_stop(watch);
}

int lfi_runtime_join_group(struct runtime *runtime, const struct group_spec *spec,
                           struct group **out)
{
    lfi_runtime_wake(runtime);
    return lfi_group_join(lfi_core_groups(runtime->core), spec, out);
}

void lfi_runtime_proceed_in_group(struct runtime *runtime, struct group *group, struct bytes value)
{
    lfi_runtime_wake(runtime);
    lfi_group_proceed(group, value);
}

void lfi_runtime_release_shard(struct runtime *runtime, struct group *group, int shard,
                               int64_t token)
{
    lfi_runtime_wake(runtime);
    lfi_group_release(group, shard, token);
}

void lfi_runtime_leave_group(struct runtime *runtime, struct group *group)
{
    lfi_runtime_wake(runtime);
    lfi_group_leave(group);
}

void lfi_runtime_abandon_group(struct runtime *runtime, struct group *group)
{
    lfi_runtime_wake(runtime);
    lfi_group_abandon(group);
}

static void complete(struct operation *operation, int code, const char *error)
{
    lfi_completion_finish(operation->context, code, error);
}

void lfi_runtime_submit(struct runtime *runtime, struct operation *operation,
                        struct completion *completion)
{
    operation->done = complete;
    operation->context = completion;
    lfi_runtime_submit_async(runtime, operation);
}

void lfi_runtime_submit_async(struct runtime *runtime, struct operation *operation)
{
    lfi_runtime_wake(runtime);
    lfi_core_submit(runtime->core, operation);
}

void lfi_runtime_cancel_operation(struct runtime *runtime, struct operation *operation)
{
    lfi_runtime_wake(runtime);
    lfi_operation_cancel(operation);
}

void lfi_runtime_set_release_timeout(struct runtime *runtime, int64_t timeout)
{
    lfi_locks_set_release_timeout(lfi_core_locks(runtime->core), timeout);
}

int lfi_runtime_init_pages(struct key_pages *pages, const char *prefix)
{
    return lfi_pages_init(pages, bytes_of(prefix));
}

void lfi_runtime_clear_pages(struct key_pages *pages)
{
    lfi_pages_clear(pages);
}

struct listing *lfi_runtime_new_listing(const char *wanted, bool one_name)
{
    return lfi_listing_new(bytes_of(wanted), one_name);
}

void lfi_runtime_free_listing(struct listing *listing)
{
    lfi_listing_free(listing);
}

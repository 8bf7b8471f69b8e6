/* What other threads may ask of the core. Each call also sees to it that the core runs. Unless it
 * says otherwise, the runtime is locked and its core is open. core/lock/locks.h has the contracts.
 */
#ifndef LF_RUNTIME_COMMANDS_H
#define LF_RUNTIME_COMMANDS_H

#include "core/ops/advance.h"
#include "core/ops/break.h"
#include "core/ops/inspect.h"
#include "core/ops/key_pages.h"
#include "core/ops/listing.h"
#include "core/recipes/transfer.h"
#include "runtime/runtime.h"

/* These two work on a core in any phase. */
bool lfi_runtime_is_open(const struct runtime *runtime);
struct client_facts lfi_runtime_facts(const struct runtime *runtime);

int lfi_runtime_acquire(struct runtime *runtime, const struct request_spec *spec,
                        struct request **out);
void lfi_runtime_release(struct runtime *runtime, struct request *request);
void lfi_runtime_cancel(struct runtime *runtime, struct request *request);
void lfi_runtime_abandon(struct runtime *runtime, struct request *request);
bool lfi_runtime_extend(struct runtime *runtime, struct request *request, int64_t max_hold);
bool lfi_runtime_drained(struct runtime *runtime, struct request *request);

/* For a core in any phase. */
void lfi_runtime_holder_stopped(struct runtime *runtime, const struct owner *owner);

void lfi_runtime_report_outages(struct runtime *runtime, struct owner *owner);

/* A request that has had its last notice is NULL here, and REQUEST_OVER. */
struct request_status lfi_runtime_status(const struct request *request);

struct observer *lfi_runtime_observe(struct runtime *runtime, const char *name,
                                     struct owner *owner);
void lfi_runtime_stop_observing(struct runtime *runtime, struct observer *observer);

struct prefix_watch *lfi_runtime_watch(struct runtime *runtime,
                                       const struct prefix_watch_spec *spec);
bool lfi_runtime_consume(struct runtime *runtime, struct prefix_watch *watch,
                         const lf_result *result);
void lfi_runtime_stop_watching(struct runtime *runtime, struct prefix_watch *watch);

int lfi_runtime_join_group(struct runtime *runtime, const struct group_spec *spec,
                           struct group **out);
void lfi_runtime_proceed_in_group(struct runtime *runtime, struct group *group, struct bytes value);
void lfi_runtime_release_shard(struct runtime *runtime, struct group *group, int shard,
                               int64_t token);
void lfi_runtime_leave_group(struct runtime *runtime, struct group *group);
void lfi_runtime_abandon_group(struct runtime *runtime, struct group *group);

/* The result goes to the completion. */
void lfi_runtime_submit(struct runtime *runtime, struct operation *operation,
                        struct completion *completion);

/* The result goes to the operation's own `done`. */
void lfi_runtime_submit_async(struct runtime *runtime, struct operation *operation);
void lfi_runtime_cancel_operation(struct runtime *runtime, struct operation *operation);

void lfi_runtime_set_release_timeout(struct runtime *runtime, int64_t timeout);

/* These need no lock. */
int lfi_runtime_init_pages(struct key_pages *pages, const char *prefix);
void lfi_runtime_clear_pages(struct key_pages *pages);
struct listing *lfi_runtime_new_listing(const char *wanted, bool one_name);
void lfi_runtime_free_listing(struct listing *listing);

#endif

/* Every decision of a client, with no I/O, clock, thread or randomness of its own. This is the
 * wiring of four parts, each of which calls only those before it: conn, lease, lock and ops.
 *
 * The driver serialises all calls, and passes the time before each batch of them. Only
 * lfi_core_run, the two reply calls and lfi_core_free touch the transport. So other threads may
 * start and end requests, observers and operations, and leave the sending to the next run. */
#ifndef LF_CORE_CORE_H
#define LF_CORE_CORE_H

#include "core/lock/locks.h"
#include "core/ops/prefix_watch.h"
#include "core/recipes/group.h"

struct core;

/* What it points to outlives the core. */
struct core_options {
    struct conn_options conn;
    int64_t ttl_s;
    uint64_t seed; /* for lease ids: never the same twice */
    struct log_sink log;
};

enum core_phase {
    CORE_OPEN,
    CORE_CLOSING,
    CORE_ENDED,
};

/* It takes requests at once, and they wait for etcd. NULL without memory. */
struct core *lfi_core_new(const struct core_options *options, int64_t now);

/* A core that has ended no longer needs its transport. */
void lfi_core_free(struct core *core);

/* Nanoseconds, above 0 and never going back. */
void lfi_core_set_time(struct core *core, int64_t now);

/* Does what is due, and returns when to run again. Run it after every other call, too. */
int64_t lfi_core_run(struct core *core);
void lfi_core_reply(struct core *core, void *tag, const struct etcd_reply *reply);
void lfi_core_watch_reply(struct core *core, void *tag, const struct etcd_watch_reply *reply);

/* Cancels everything and revokes the lease, reaching CORE_ENDED in bounded time. */
void lfi_core_close(struct core *core);

enum core_phase lfi_core_phase(const struct core *core);

/* Why the connection cannot become ready as things stand, with the cause in *error; or 0. The core
 * has then failed its requests, and keeps trying. */
int lfi_core_obstacle(const struct core *core, const char **error);

struct client_facts {
    uint64_t cluster_id; /* or 0 */
    int64_t lease; /* or 0. Only a run sends keys, so the driver sees a new lease before its use. */
    int64_t ttl;
    enum reach reach;
    const int64_t *stats; /* by lf_stat; borrowed */
};

struct client_facts lfi_core_facts(const struct core *core);

/* The owner hears when etcd is lost and regained. NULL ends that. */
void lfi_core_report_outages(struct core *core, struct owner *owner);

/* Revokes another client's lease in the background. A close waits for it. */
void lfi_core_revoke(struct core *core, int64_t lease);

/* For the driver, which may switch its transport. */
struct conn *lfi_core_conn(struct core *core);

/* Start requests, observers and operations only while the core is open. */
struct locks *lfi_core_locks(struct core *core);
struct groups *lfi_core_groups(struct core *core);
void lfi_core_submit(struct core *core, struct operation *operation);
struct prefix_watch *lfi_core_watch(struct core *core, const struct prefix_watch_spec *spec);

/* As lfi_request_start, and a candidate then takes part in transfers. */
int lfi_core_request(struct core *core, const struct request_spec *spec, struct request **out);

#endif

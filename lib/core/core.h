/* Every decision of a client, with no I/O, clock, thread or randomness of its own.
 *
 * The driver serialises all calls, and passes the time before each batch of them. Only
 * lfi_core_run, the two reply calls and lfi_core_free touch the transport, so other threads may
 * make the remaining calls and leave the sending to the next run. Hooks must not call back in. */
#ifndef LF_CORE_CORE_H
#define LF_CORE_CORE_H

#include "core/call.h"
#include "core/key.h"
#include "etcd/transport.h"

struct request;
struct observer;

/* What happened to a request or an observer. Borrowed. */
struct notice {
    lf_event_type type; /* never LF_EVENT_ELECTED: a term is a hold */
    bool last;          /* the request or observer is gone */
    int code;
    const char *error; /* if there is a code */
    lf_loss loss;
    int64_t token;
    int64_t deadline;   /* of the hold; 0 if there is none */
    struct bytes value; /* the leader's */
};

struct core_hooks {
    void *context;
    void (*notify)(void *context, void *owner, const struct notice *notice);

    /* Moves a hold's deadline; 0 ends the hold. False if the owner has already seen the old one
     * pass, which makes that loss final. */
    bool (*move_deadline)(void *context, void *owner, int64_t deadline);

    void (*log)(void *context, lf_log_level level, const char *name, int64_t token,
                const char *message);
};

/* What it points to outlives the core. */
struct core_options {
    struct transport *transport;
    const struct endpoint *endpoints;
    size_t endpoint_count;
    int64_t ttl_s;
    int64_t connect_timeout;
    int64_t open_timeout; /* the part of connect_timeout that this transport may use */
    bool has_fallback;    /* another transport could be tried, so give up early on this one */
    const char *user;     /* or NULL */
    const char *password;
    uint64_t seed; /* for lease ids: never the same twice */
    int log_level; /* 0 for silence */
    struct core_hooks hooks;
};

enum core_phase {
    CORE_OPENING,
    CORE_OPEN,
    CORE_CLOSING,
    CORE_ENDED, /* closed, or failed to open */
};

struct open_failure {
    int code;
    bool wants_grpc;
    const char *error;
};

/* NULL without memory. */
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
struct open_failure lfi_core_open_failure(const struct core *core);
int64_t lfi_core_lease(const struct core *core);
int64_t lfi_core_ttl(const struct core *core);
int64_t lfi_core_stat(const struct core *core, lf_stat stat);

/* ---- Requests for locks. Start them only while the core is open. ---- */

struct request_spec {
    const char *const *names; /* distinct */
    size_t name_count;
    struct rule rule;
    struct bytes value;
    int64_t timeout;  /* 0 tries once; NEVER */
    int64_t max_hold; /* 0 for none */
    bool persistent;  /* joins again after a loss, as a candidate does */
    void *owner;
};

/* Gives 0, LF_ENOMEM or LF_ELIMIT. The request lives until a notice says `last`: one of FAILED,
 * LOST and RELEASED. A close ends it with FAILED, even a hold. */
int lfi_core_acquire(struct core *core, const struct request_spec *spec, struct request **out);

/* The notice may come before these return. */
void lfi_core_release(struct core *core, struct request *request); /* a hold or a wait */
void lfi_core_cancel(struct core *core, struct request *request);  /* only a wait */

/* Releases, with no further notice. */
void lfi_core_abandon(struct core *core, struct request *request);

/* False if the hold has ended. */
bool lfi_core_extend(struct core *core, struct request *request, int64_t max_hold);

/* The value for keys made from now on. Gives 0 or LF_ENOMEM. */
int lfi_core_set_value(struct request *request, struct bytes value);

/* The key with which this client holds the name under that token, or an empty one. */
struct bytes lfi_core_held_key(const struct core *core, struct bytes name, int64_t token);

/* ---- Observers of an election ---- */

/* NULL without memory. It lives until it is stopped, or a notice says `last`. */
struct observer *lfi_core_observe(struct core *core, struct bytes name, void *owner);
void lfi_core_stop_observing(struct core *core, struct observer *observer);

/* ---- Jobs: single requests, carried through faults of members ---- */

/* The caller fills in the first three fields, and keeps it and the request until `done`. */
struct job {
    const struct etcd_request *request;
    bool once; /* never sent again if it may have been applied */

    /* There is a reply if the code is 0, and an error otherwise. */
    void (*done)(struct core *core, struct job *job, int code, const struct etcd_reply *reply,
                 const char *error);

    struct list link;
    struct call call;
    struct timer expiry;
    size_t slow_attempts;
};

/* It ends within connect_timeout. */
void lfi_core_submit(struct core *core, struct job *job);

#endif

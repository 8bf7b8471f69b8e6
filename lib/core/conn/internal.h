/* The state of a connection, and the calls among its files. Private to this folder. */
#ifndef LF_CORE_CONN_INTERNAL_H
#define LF_CORE_CONN_INTERNAL_H

#include "core/conn/call.h"

#define MEMBER_ERROR_MAX 400

struct member {
    enum etcd_outcome outcome;    /* of the latest exchange */
    unsigned repeats;             /* how often in a row it was that failure */
    unsigned logins_without_grpc; /* in a row */
    bool trusted;                 /* it may be used although it has not told its cluster */
    bool is_grpc_proxy; /* it answers for the member list itself, and tells no cluster there */
    char error[MEMBER_ERROR_MAX];
    uint64_t cluster_id; /* as it last told; 0 if it has not */
    int64_t disputed_at; /* the latest sending of a call that it answered as another cluster */
    int64_t heard_at;
    int64_t pinged_at;
    int64_t round_trip; /* of the latest ping */
};

struct members {
    struct member all[TRANSPORT_MEMBERS_MAX];
    size_t current;
    size_t failures; /* in a row, of any member */
    int64_t failed_at;
    struct timer pause;
};

struct health {
    struct call pings[TRANSPORT_MEMBERS_MAX];
    struct call progress_read;
    struct timer survey;
    char *advertised;
    bool advertised_changed;
};

struct login {
    char *auth_token; /* NULL without auth */
    uint64_t serial;  /* counts logins, so that a late refusal spares a newer auth token */
    bool usable;
    bool under_way;
    size_t next_member;
    size_t attempts;
    struct call calls[LOGIN_CALLS_MAX];
    struct timer next_attempt;
    struct timer agreement; /* how long the first login waits for the other members to answer */
    int64_t began_at;
    unsigned refusals; /* in a row */
    bool wants_fallback;
};

struct history {
    uint64_t cluster_id;
    int64_t disputed_at;  /* when a given endpoint last turned out to be of another cluster */
    int64_t confirmed_at; /* the latest sending of a call that this cluster has answered */
    int64_t highest_rev;
    int64_t spent_rev;
    int64_t went_back_at; /* when a read first came back older than highest_rev, or 0 */
};

struct watches {
    struct list all;
    struct timer move; /* to the current member */
    int64_t stay_until;
    uint64_t sent;           /* creations, which numbers them */
    uint64_t newest_created; /* the highest number that etcd has answered */
};

/* One call, and the retried calls whose operations it carries. */
struct retry_slot {
    struct call call;
    struct list carried;
    size_t carried_count; /* when it was sent */
    bool background;
};

struct retries {
    struct list waiting;
    struct list waiting_in_background;
    struct retry_slot slots[RETRIED_CALLS_MAX];
};

struct conn {
    struct conn_options options;
    struct timers *timers;
    struct telemetry *telemetry;
    uint64_t random;
    bool ready;
    int64_t patience; /* it grows while every member is too slow for it */
    int64_t base_patience;
    int64_t most_patience;
    unsigned fallbacks; /* switches to the other transport */
    bool draining;
    struct timer drain;
    char other_transport[2 * MEMBER_ERROR_MAX]; /* how the one that was tried before failed */
    unsigned events;                            /* a bit for each conn_event that is queued */
    char refusal[2 * MEMBER_ERROR_MAX];
    struct members members;
    struct health health;
    struct login login;
    struct history history;
    struct list calls;
    struct watches watches;
    struct retries retries;
};

static inline void conn_queue_event(struct conn *conn, enum conn_event event)
{
    conn->events |= 1U << event;
}

static inline bool conn_has_logged_in(const struct conn *conn)
{
    return conn->login.serial > 0;
}

/* member.c */
void lfi_members_init(struct conn *conn);
const struct member *lfi_foreign_member(const struct conn *conn); /* a given one, or NULL */
bool lfi_member_usable(const struct conn *conn, size_t index);
void lfi_member_trust(struct conn *conn, size_t index);
void lfi_member_answered(struct conn *conn, size_t member);

/* A delay that doubles with each round. Jitter keeps clients that failed together apart. */
int64_t lfi_back_off(struct conn *conn, int64_t least, int64_t most, size_t rounds);

/* health.c */
void lfi_health_init(struct conn *conn);
void lfi_health_stop(struct conn *conn);
void lfi_health_ping(struct conn *conn, size_t member);
bool lfi_health_pinging(const struct conn *conn);
void lfi_health_survey_soon(struct conn *conn); /* pings the members that are not usable yet */
void lfi_health_check_call(struct timer *timer);
void lfi_health_note_reply(struct conn *conn, const struct call *call);

/* login.c */
void lfi_login_init(struct conn *conn);
void lfi_login_refresh(struct conn *conn); /* the present auth token stays in use meanwhile */
void lfi_login_expired(struct conn *conn, uint64_t serial);
void lfi_login_check_ready(struct conn *conn);
void lfi_login_cancel(struct conn *conn);
void lfi_login_stop(struct conn *conn);

/* call.c: draws the consequences of an outcome for the member and the login. */
enum verdict lfi_judge(struct conn *conn, enum etcd_outcome outcome, const char *error,
                       size_t member, uint64_t login);

/* call.c: these end the exchange now. `done` hears in a later step that the call is in doubt. */
void lfi_call_give_up(struct call *call);
void lfi_calls_give_up(struct conn *conn);

enum cluster_check {
    CLUSTER_SAME,
    CLUSTER_FOREIGN, /* that member is not of the client's cluster */
    CLUSTER_CHANGED, /* every call and watch in flight has been given up */
};

/* call.c: notes that the member has answered, with this header. */
enum cluster_check lfi_check_cluster(struct conn *conn, size_t member,
                                     const struct etcd_header *header);

/* watch.c */
void lfi_watches_init(struct conn *conn);
void lfi_watches_reopen(struct conn *conn);

/* retry.c */
void lfi_retries_init(struct conn *conn);
void lfi_retries_stop(struct conn *conn);

#endif

/* The state of a connection, and the calls among its files. Private to this folder. */
#ifndef LF_CORE_CONN_INTERNAL_H
#define LF_CORE_CONN_INTERNAL_H

#include "core/conn/call.h"

#define MEMBER_ERROR_MAX 400

struct member {
    enum etcd_outcome outcome; /* of the latest exchange */
    unsigned repeats;          /* how often in a row it was that failure */
    char error[MEMBER_ERROR_MAX];
};

struct members {
    struct member all[TRANSPORT_MEMBERS_MAX];
    size_t current;
    size_t failures; /* in a row, of any member */
    struct timer pause;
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
    bool wants_fallback;
};

struct history {
    uint64_t cluster_id;
    int64_t highest_rev;
    int64_t spent_rev;
    int64_t went_back_at; /* when a read first came back older than highest_rev, or 0 */
};

struct watches {
    struct list all;
    struct timer move; /* to the current member */
    int64_t stay_until;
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
    int64_t patience;
    unsigned events; /* a bit for each conn_event that is queued */
    char refusal[2 * MEMBER_ERROR_MAX];
    struct members members;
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

static inline bool conn_ever_ready(const struct conn *conn)
{
    return conn->login.serial > 0;
}

/* member.c */
void lfi_members_init(struct conn *conn);
void lfi_member_answered(struct conn *conn, size_t member);

/* login.c */
void lfi_login_init(struct conn *conn);
void lfi_login_refresh(struct conn *conn); /* the present auth token stays in use meanwhile */
void lfi_login_expired(struct conn *conn, uint64_t serial);
void lfi_login_stop(struct conn *conn);

/* call.c: draws the consequences of an outcome for the member and the login. */
enum verdict lfi_judge(struct conn *conn, enum etcd_outcome outcome, const char *error,
                       size_t member, uint64_t login);

/* call.c: notes a reply's header. False if another cluster sent it; every call and watch in flight
 * has then been given up. */
bool lfi_same_cluster(struct conn *conn, const struct etcd_header *header);

/* watch.c */
void lfi_watches_init(struct conn *conn);
void lfi_watches_reopen(struct conn *conn);

/* retry.c */
void lfi_retries_init(struct conn *conn);
void lfi_retries_stop(struct conn *conn);

#endif

/* Asks the members in turn until one answers: to open the client, and to replace a stale auth
 * token. Without a user, a read takes the place of the login. */
#include "core/conn/internal.h"

#include <stdio.h>

#define NEXT_MEMBER_DELAY (250 * MILLISECOND)
#define RETRY_DELAY (100 * MILLISECOND)
#define REFUSED_DELAY SECOND

/* A port that does not speak the transport's protocol hangs up every time; a passing fault does
 * not. */
#define HANG_UPS_BEFORE_FALLBACK 3

static void stop_attempts(struct login *login)
{
    for (size_t i = 0; i < LOGIN_CALLS_MAX; i++) {
        lfi_call_cancel(&login->calls[i]);
    }
    lfi_timer_stop(&login->next_attempt);
    login->under_way = false;
}

static void forget_auth_token(struct login *login)
{
    if (login->auth_token) {
        explicit_bzero(login->auth_token, strlen(login->auth_token));
    }
    free(login->auth_token);
    login->auth_token = NULL;
}

static void succeed(struct conn *conn, size_t member, const char *auth_token)
{
    struct login *login = &conn->login;
    char *copy = auth_token ? bytes_duplicate(bytes_of(auth_token)) : NULL;
    if (auth_token && !copy) {
        return; /* the next attempt may find memory */
    }
    stop_attempts(login);
    forget_auth_token(login);
    lfi_conn_choose_member(conn, member);
    if (!conn_ever_ready(conn)) {
        lfi_log(conn->telemetry, LF_LOG_INFO, NULL, 0, "connected to %s (%s)",
                conn->options.endpoints[member].address, conn->options.transport->name);
    }
    login->auth_token = copy;
    login->serial++;
    login->usable = true;
    conn_queue_event(conn, CONN_READY);
}

static void take_refusal(struct conn *conn, const struct etcd_reply *reply)
{
    struct login *login = &conn->login;
    if (conn->options.user) {
        snprintf(conn->refusal, sizeof conn->refusal, "etcd refused user \"%.200s\": %s",
                 conn->options.user, reply->error);
    } else {
        snprintf(conn->refusal, sizeof conn->refusal,
                 "etcd wants a login; set user and password-file: %s", reply->error);
    }
    if (conn_ever_ready(conn)) {
        lfi_log(conn->telemetry, LF_LOG_ERROR, NULL, 0, "%s", conn->refusal);
    }
    if (login->usable) {
        stop_attempts(login);
    } else {
        timer_arm_in(&login->next_attempt, REFUSED_DELAY);
        conn_queue_event(conn, CONN_LOGIN_REFUSED);
    }
}

/* Whether waiting cannot help with any member. */
static bool is_hopeless(struct conn *conn)
{
    bool hopeless = true;
    for (size_t i = 0; i < conn->options.endpoint_count; i++) {
        const struct member *member = &conn->members.all[i];
        const bool wrong_protocol =
            member->outcome == ETCD_NO_GATEWAY || member->outcome == ETCD_NO_GRPC;
        const bool keeps_hanging_up =
            member->outcome == ETCD_HUNG_UP && member->repeats >= HANG_UPS_BEFORE_FALLBACK;
        conn->login.wants_fallback |=
            conn->options.has_fallback && (wrong_protocol || keeps_hanging_up);
        hopeless &= wrong_protocol || member->outcome == ETCD_TLS_FAILED;
    }
    /* One member that wants the other transport is enough once each has had its turn: the others
     * may be down. */
    return hopeless ||
           (conn->login.wants_fallback && conn->login.attempts > conn->options.endpoint_count);
}

static void attempt_done(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    struct conn *conn = call->conn;
    if (verdict == VERDICT_DONE) {
        succeed(conn, call->member, conn->options.user ? reply->token : NULL);
    } else if (reply->outcome == ETCD_AUTH_OFF ||
               (reply->outcome == ETCD_DENIED && !conn->options.user)) {
        succeed(conn, call->member, NULL);
    } else if (verdict == VERDICT_REFUSED && lfi_refusal_code(reply->outcome) == LF_EAUTH) {
        take_refusal(conn, reply);
    } else {
        if (verdict == VERDICT_REFUSED) {
            lfi_conn_blame_member(conn, call->member, reply->outcome, reply->error);
        }
        if (!conn_ever_ready(conn) && is_hopeless(conn)) {
            conn_queue_event(conn, CONN_UNUSABLE);
        }
        const bool first_round = conn->login.attempts < conn->options.endpoint_count;
        timer_arm_within(&conn->login.next_attempt, first_round ? 0 : RETRY_DELAY);
    }
}

/* A free call, unless that member is being asked already: a login is costly for etcd. */
static struct call *call_for(struct conn *conn, size_t member)
{
    struct call *idle = NULL;
    for (size_t i = 0; i < LOGIN_CALLS_MAX; i++) {
        struct call *call = &conn->login.calls[i];
        if (!call_busy(call)) {
            idle = call;
        } else if (call->member == member && conn->timers->now - call->sent_at < conn->patience) {
            return NULL;
        }
    }
    return idle;
}

static void attempt_next_member(struct timer *timer)
{
    struct conn *conn = CONTAINER_OF(timer, struct conn, login.next_attempt);
    struct login *login = &conn->login;
    const size_t count = conn->options.endpoint_count;
    timer_arm_in(timer,
                 min64(NEXT_MEMBER_DELAY, conn->options.connect_timeout / (int64_t)(count + 1)));
    for (size_t tried = 0; tried < count; tried++) {
        const size_t member = login->next_member;
        login->next_member = (member + 1) % count;
        struct call *call = call_for(conn, member);
        if (!call) {
            continue;
        }
        /* Any read will do, as even a denial shows that etcd is there. */
        const struct etcd_op read = {.key = bytes_of("leasefence"), .keys_only = true};
        const struct etcd_request probe = txn_of(&read, 1);
        const struct etcd_request authenticate = {
            .method = ETCD_AUTHENTICATE,
            .user = conn->options.user,
            .password = conn->options.password,
        };
        login->attempts++;
        lfi_call_send_to(conn, call, conn->options.user ? &authenticate : &probe, member,
                         LOGIN_CALLS_MAX * conn->patience, attempt_done);
        return;
    }
}

void lfi_login_init(struct conn *conn)
{
    conn->login.next_attempt = timer_of(conn->timers, attempt_next_member);
    lfi_login_refresh(conn);
}

void lfi_login_refresh(struct conn *conn)
{
    struct login *login = &conn->login;
    if (!login->under_way) {
        login->under_way = true;
        login->attempts = 0;
        login->next_member = conn->members.current;
        timer_arm_in(&login->next_attempt, 0);
    }
}

void lfi_login_expired(struct conn *conn, uint64_t serial)
{
    if (serial == conn->login.serial && conn->login.usable) {
        lfi_log(conn->telemetry, LF_LOG_DEBUG, NULL, 0,
                "the auth token is stale; logging in again");
        conn->login.usable = false;
        lfi_login_refresh(conn);
    }
}

void lfi_login_stop(struct conn *conn)
{
    stop_attempts(&conn->login);
    forget_auth_token(&conn->login);
}

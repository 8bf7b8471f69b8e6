/* Asks the members in turn until one answers: to open the client, and to replace a stale auth
 * token. Without a user, a read takes the place of the login. */
#include "core/conn/internal.h"

#include <stdio.h>

#define NEXT_MEMBER_DELAY (250 * MILLISECOND)
#define RETRY_DELAY_MIN (100 * MILLISECOND)
#define RETRY_DELAY_MAX SECOND
#define REFUSED_DELAY SECOND

/* Checking a password keeps etcd's processor busy, which a quick read does not show. */
#define LOGIN_PATIENCE_FACTOR 8

/* A silent endpoint may be of another cluster. The first grant waits this long for it to tell. */
#define AGREEMENT_WAIT (250 * MILLISECOND)

/* A port that does not speak the transport's protocol hangs up every time; a passing fault does
 * not. */
#define HANG_UPS_BEFORE_FALLBACK 3

/* An etcd that comes back between a hang-up and the probe for HTTP/1.1 looks like a port without
 * gRPC. */
#define LOGINS_TO_RULE_OUT_GRPC 2

void lfi_login_cancel(struct conn *conn)
{
    struct login *login = &conn->login;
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

void lfi_login_check_ready(struct conn *conn)
{
    const bool agreed = !timer_armed(&conn->login.agreement) || !lfi_health_pinging(conn);
    if (!conn->ready && conn->login.usable && agreed && !lfi_foreign_member(conn)) {
        conn->ready = true;
        conn->members.failures = 0;
        lfi_timer_stop(&conn->members.pause);
        lfi_log(conn->telemetry, LF_LOG_INFO, NULL, 0, "connected to %s (%s)",
                conn->options.endpoints[conn->members.current].address,
                conn->options.transport->name);
    }
}

static void stop_waiting_for_agreement(struct timer *timer)
{
    lfi_login_check_ready(CONTAINER_OF(timer, struct conn, login.agreement));
}

static void succeed(struct conn *conn, size_t member, const char *auth_token)
{
    struct login *login = &conn->login;
    char *copy = auth_token ? bytes_duplicate(bytes_of(auth_token)) : NULL;
    if (auth_token && !copy) {
        return; /* the next attempt may find memory */
    }
    lfi_login_cancel(conn);
    forget_auth_token(login);
    lfi_member_trust(conn, member);
    lfi_conn_choose_member(conn, member);
    login->auth_token = copy;
    login->refusals = 0;
    login->usable = true;
    if (login->serial++ == 0) {
        timer_arm_in(&login->agreement, AGREEMENT_WAIT);
        /* Some members tell their cluster only to a user. */
        for (size_t i = 0; i < conn->options.given_count; i++) {
            if (!lfi_member_usable(conn, i) && conn->members.all[i].heard_at) {
                lfi_health_ping(conn, i);
            }
        }
    }
    lfi_login_check_ready(conn);
}

/* What to add to a refusal, if the credentials look mistyped. */
static const char *likely_mistake(const char *user, const char *password)
{
    if (strchr(user, ':')) {
        return "; as ETCDCTL_PASSWORD is set, all of ETCDCTL_USER is the name, with its colon";
    }
    if (*password && (strchr(" \t", *password) || strchr(" \t", password[strlen(password) - 1]))) {
        return "; the password begins or ends with a space, which counts as part of it";
    }
    return strpbrk(password, "\r\n") ? "; the password holds a line break" : "";
}

static void take_refusal(struct conn *conn, const struct etcd_reply *reply)
{
    struct login *login = &conn->login;
    if (conn->options.user) {
        /* What follows a colon may have been meant as a password. */
        const char *user = conn->options.user;
        snprintf(conn->refusal, sizeof conn->refusal, "etcd refused user \"%.*s\": %s%s",
                 (int)min64((int64_t)strcspn(user, ":"), 200), user, reply->error,
                 likely_mistake(user, conn->options.password));
    } else {
        snprintf(conn->refusal, sizeof conn->refusal,
                 "etcd wants a login; set user and password-file: %s", reply->error);
    }
    if (conn->ready) {
        lfi_log(conn->telemetry, LF_LOG_ERROR, NULL, 0, "%s", conn->refusal);
    }
    if (login->usable) {
        lfi_login_cancel(conn);
    } else {
        timer_arm_in(&login->next_attempt, REFUSED_DELAY);
        /* A new password may be on its way from the file. */
        if (login->refusals++ > 0 || !conn->options.password_may_change || !conn->ready) {
            conn_queue_event(conn, CONN_LOGIN_REFUSED);
        }
    }
}

/* Asks for the other transport, or gives up, if waiting cannot help. */
static void review_members(struct conn *conn)
{
    bool hopeless = true;
    bool suits_other_transport = false;
    for (size_t i = 0; i < conn->options.given_count; i++) {
        const struct member *member = &conn->members.all[i];
        const bool wrong_protocol = member->outcome == ETCD_NO_GATEWAY ||
                                    member->logins_without_grpc >= LOGINS_TO_RULE_OUT_GRPC;
        suits_other_transport |= wrong_protocol || (member->outcome == ETCD_HUNG_UP &&
                                                    member->repeats >= HANG_UPS_BEFORE_FALLBACK);
        hopeless &= wrong_protocol || member->outcome == ETCD_TLS_FAILED;
    }
    /* One such member is enough once each has had its turn: the others may be down. */
    conn->login.wants_fallback = conn->options.has_fallback && suits_other_transport &&
                                 (hopeless || conn->login.attempts >= conn->options.given_count);
    if (hopeless && (!conn->login.wants_fallback || conn->fallbacks > 0)) {
        conn_queue_event(conn, CONN_UNUSABLE);
    }
}

static void attempt_done(struct call *call, enum verdict verdict, const struct etcd_reply *reply)
{
    struct conn *conn = call->conn;
    unsigned *without_grpc = &conn->members.all[call->member].logins_without_grpc;
    *without_grpc = reply->outcome == ETCD_NO_GRPC ? *without_grpc + 1 : 0;
    if (verdict == VERDICT_DONE) {
        succeed(conn, call->member, conn->options.user ? reply->auth_token : NULL);
    } else if (reply->outcome == ETCD_AUTH_OFF ||
               (reply->outcome == ETCD_DENIED && !conn->options.user)) {
        succeed(conn, call->member, NULL);
    } else if (verdict == VERDICT_REFUSED && lfi_refusal_code(reply->outcome) == LF_EAUTH) {
        take_refusal(conn, reply);
    } else {
        if (verdict == VERDICT_REFUSED) {
            lfi_conn_blame_member(conn, call->member, reply->outcome, reply->error);
        }
        if (!conn->ready) {
            review_members(conn);
        }
        const size_t rounds = conn->login.attempts / lfi_conn_member_count(conn);
        timer_arm_in(
            &conn->login.next_attempt,
            rounds == 0 ? 0 : lfi_back_off(conn, RETRY_DELAY_MIN, RETRY_DELAY_MAX, rounds / 4));
    }
}

/* A free call for this member, or NULL. A login is costly for etcd, so a second one is sent only if
 * the first one's member shows no life, and only to a member that does. */
static struct call *call_for(struct conn *conn, size_t member)
{
    struct call *idle = NULL;
    for (size_t i = 0; i < LOGIN_CALLS_MAX; i++) {
        struct call *call = &conn->login.calls[i];
        if (!call_busy(call)) {
            idle = call;
        } else if (call->member == member ||
                   (!call->met_silence &&
                    lfi_conn_heard_since(conn, call->member, call->sent_at))) {
            return NULL;
        } else if (!lfi_conn_heard_since(conn, member, conn->login.began_at)) {
            lfi_health_ping(conn, call->member);
            lfi_health_ping(conn, member);
            return NULL;
        }
    }
    return idle;
}

static void attempt_next_member(struct timer *timer)
{
    struct conn *conn = CONTAINER_OF(timer, struct conn, login.next_attempt);
    struct login *login = &conn->login;
    const size_t count = lfi_conn_member_count(conn);
    const int64_t delay =
        min64(NEXT_MEMBER_DELAY, conn->options.connect_timeout / (int64_t)(count + 1));
    timer_arm_in(timer, delay);
    for (size_t tried = 0; tried < count; tried++) {
        const size_t member = login->next_member;
        login->next_member =
            conn->ready ? lfi_conn_member_after(conn, member) : (member + 1) % count;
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
        const struct call_terms terms = {
            .timeout = NEVER,
            .lost_after = conn->patience * (conn->options.user ? LOGIN_PATIENCE_FACTOR : 1),
            .outlasts_silence = true,
            .costly = conn->options.user && !conn->ready, /* later, a lease may be at stake */
            .anonymous = true,
        };
        lfi_call_send_to(conn, call, conn->options.user ? &authenticate : &probe, member, terms,
                         attempt_done);
        return;
    }
}

void lfi_login_init(struct conn *conn)
{
    conn->login.next_attempt = timer_of(conn->timers, attempt_next_member);
    conn->login.agreement = timer_of(conn->timers, stop_waiting_for_agreement);
    lfi_login_refresh(conn);
}

void lfi_login_refresh(struct conn *conn)
{
    struct login *login = &conn->login;
    if (!login->under_way) {
        login->under_way = true;
        login->attempts = 0;
        login->began_at = conn->timers->now;
        login->next_member = conn->members.current;
        /* Transports that fail in turn must not be switched at full speed. */
        timer_arm_in(&login->next_attempt,
                     conn->ready || conn->fallbacks < 2 ? 0 : RETRY_DELAY_MAX);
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
    lfi_login_cancel(conn);
    forget_auth_token(&conn->login);
}

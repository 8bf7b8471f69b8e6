#include "core/job.h"
#include "core/request.h"
#include "core/state.h"

#include <stdio.h>

#define HEDGE_DELAY (250 * MILLISECOND)
#define RETRY_DELAY (100 * MILLISECOND)
#define REFUSED_DELAY SECOND

/* A port that only speaks gRPC hangs up every time; a passing fault does not. */
#define HANG_UPS_BEFORE_FALLBACK 3

static void stop_greeting(struct core *core)
{
    for (size_t i = 0; i < GREETINGS_MAX; i++) {
        lfi_call_cancel(core, &core->login.calls[i]);
    }
    disarm(core, &core->login.next);
    core->login.greeting = false;
}

static void forget_token(struct login *login)
{
    if (login->token) {
        explicit_bzero(login->token, strlen(login->token));
    }
    free(login->token);
    login->token = NULL;
}

static void welcome(struct core *core, size_t member, const char *token)
{
    struct login *login = &core->login;
    char *copy = token ? bytes_duplicate(bytes_of(token)) : NULL;
    if (token && !copy) {
        return; /* the next greeting tries again */
    }
    stop_greeting(core);
    forget_token(login);
    login->token = copy;
    login->serial++;
    login->usable = true;
    lfi_member_choose(core, member);
    if (core->phase == CORE_OPENING) {
        lfi_core_opened(core);
    }
}

static void refuse(struct core *core, const struct etcd_reply *reply)
{
    char cause[2 * MEMBER_ERROR_MAX];
    if (core->options.user) {
        snprintf(cause, sizeof cause, "etcd refused user \"%.200s\": %s", core->options.user,
                 reply->error);
    } else {
        snprintf(cause, sizeof cause, "etcd wants a login; set user and password-file: %s",
                 reply->error);
    }
    if (core->phase == CORE_OPENING) {
        lfi_core_open_failed(core, LF_EAUTH, cause);
        return;
    }
    lfi_log(core, LF_LOG_ERROR, NULL, 0, "%s", cause);
    arm_in(core, &core->login.next, REFUSED_DELAY);
    if (core->login.usable) {
        stop_greeting(core);
        return;
    }
    lfi_requests_fail_joining(core, LF_EAUTH, cause);
    lfi_jobs_fail(core, LF_EAUTH, cause);
}

/* Ends the opening early when waiting cannot help with any member. */
static bool give_up_if_hopeless(struct core *core)
{
    bool hopeless = true;
    for (size_t i = 0; i < core->options.endpoint_count; i++) {
        const struct member *member = &core->members.all[i];
        const bool wants_grpc =
            member->outcome == ETCD_NO_GATEWAY ||
            (member->outcome == ETCD_HUNG_UP && member->repeats >= HANG_UPS_BEFORE_FALLBACK);
        if (wants_grpc && core->options.has_fallback) {
            core->open_failure.wants_grpc = true;
        }
        hopeless &= member->outcome == ETCD_NO_GATEWAY || member->outcome == ETCD_TLS_FAILED;
    }
    /* One such member is enough once each has had its turn: the others may be down. */
    const bool all_tried = core->login.attempts > core->options.endpoint_count;
    if (!hopeless && !(core->open_failure.wants_grpc && all_tried)) {
        return false;
    }
    lfi_core_open_failed(core, LF_EUNAVAILABLE, "cannot use etcd");
    return true;
}

static void greeted(struct core *core, struct call *call, enum verdict verdict,
                    const struct etcd_reply *reply)
{
    if (verdict == VERDICT_DONE) {
        welcome(core, call->member, core->options.user ? reply->token : NULL);
    } else if (reply->outcome == ETCD_AUTH_OFF ||
               (reply->outcome == ETCD_DENIED && !core->options.user)) {
        welcome(core, call->member, NULL);
    } else if (verdict == VERDICT_REFUSED && lfi_refusal_code(reply->outcome) == LF_EAUTH) {
        refuse(core, reply);
    } else {
        if (verdict == VERDICT_REFUSED) {
            lfi_member_failed(core, call->member, reply->outcome, reply->error);
        }
        if (core->phase == CORE_OPENING && give_up_if_hopeless(core)) {
            return;
        }
        const bool first_round = core->login.attempts < core->options.endpoint_count;
        arm_within(core, &core->login.next, first_round ? 0 : RETRY_DELAY);
    }
}

/* A free call, unless that member is being greeted already: a login is costly for etcd. */
static struct call *call_for(struct core *core, size_t member)
{
    struct call *idle = NULL;
    for (size_t i = 0; i < GREETINGS_MAX; i++) {
        struct call *call = &core->login.calls[i];
        if (!call_busy(call)) {
            idle = call;
        } else if (call->member == member && core->now - call->sent_at < core->request_timeout) {
            return NULL;
        }
    }
    return idle;
}

static void greet_next(struct core *core, struct timer *timer)
{
    struct login *login = &core->login;
    arm_in(core, timer,
           min64(HEDGE_DELAY,
                 core->options.connect_timeout / (int64_t)(core->options.endpoint_count + 1)));
    for (size_t tried = 0; tried < core->options.endpoint_count; tried++) {
        const size_t member = login->next_member;
        login->next_member = lfi_member_after(core, member);
        struct call *call = call_for(core, member);
        if (!call) {
            continue;
        }
        /* Without a user any read will do, as even a denial shows that etcd is there. */
        const struct etcd_op read = {.key = bytes_of("leasefence"), .keys_only = true};
        const struct etcd_request probe = {.method = ETCD_TXN, .ops = &read, .op_count = 1};
        const struct etcd_request authenticate = {
            .method = ETCD_AUTHENTICATE,
            .user = core->options.user,
            .password = core->options.password,
        };
        login->attempts++;
        lfi_call_send_to(core, call, core->options.user ? &authenticate : &probe, member,
                         GREETINGS_MAX * core->request_timeout, greeted);
        return;
    }
}

void lfi_login_init(struct core *core)
{
    core->login.next.fire = greet_next;
    lfi_login_refresh(core);
}

void lfi_login_refresh(struct core *core)
{
    struct login *login = &core->login;
    if (!login->greeting) {
        login->greeting = true;
        login->attempts = 0;
        login->next_member = core->members.current;
        arm_in(core, &login->next, 0);
    }
}

void lfi_login_expired(struct core *core, uint64_t serial)
{
    if (serial == core->login.serial && core->login.usable) {
        lfi_log(core, LF_LOG_DEBUG, NULL, 0, "the auth token is stale; logging in again");
        core->login.usable = false;
        lfi_login_refresh(core);
    }
}

void lfi_login_stop(struct core *core)
{
    stop_greeting(core);
    forget_token(&core->login);
}

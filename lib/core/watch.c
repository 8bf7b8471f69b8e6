#include "core/watch.h"

#include "core/state.h"

#define RETRY_STEP (25 * MILLISECOND)
#define RETRY_MAX SECOND

static void hang_up(struct core *core, struct watch *watch)
{
    if (watch->exchange) {
        core->options.transport->cancel(core->options.transport, watch->exchange);
        watch->exchange = NULL;
    }
    watch->live = false;
}

static void retry(struct core *core, struct watch *watch)
{
    hang_up(core, watch);
    arm_in(core, &watch->timer, min64(RETRY_STEP * watch->failures++, RETRY_MAX));
}

static void open_or_give_up(struct core *core, struct timer *timer)
{
    struct watch *watch = CONTAINER_OF(timer, struct watch, timer);
    if (watch->exchange) {
        retry(core, watch);
        lfi_member_failed(core, watch->member, ETCD_UNKNOWN, "no answer to a watch");
        return;
    }
    if (!lfi_may_send(core)) {
        arm_in(core, timer, RETRY_STEP);
        return;
    }
    watch->member = core->members.current;
    watch->login = core->login.serial;
    const struct route route = {.member = watch->member, .token = core->login.token, .tag = watch};
    watch->exchange =
        core->options.transport->watch(core->options.transport, &route, &watch->request);
    arm_in(core, timer, watch->exchange ? 2 * core->request_timeout : RETRY_STEP);
}

void lfi_watch_start(struct core *core, struct watch *watch, struct etcd_watch_request request,
                     watch_listener listener)
{
    *watch =
        (struct watch){.listener = listener, .request = request, .timer.fire = open_or_give_up};
    list_init(&watch->link);
    list_append(&core->watches, &watch->link);
    arm_in(core, &watch->timer, 0);
}

void lfi_watch_stop(struct core *core, struct watch *watch)
{
    if (watch->listener) {
        hang_up(core, watch);
        disarm(core, &watch->timer);
        list_remove(&watch->link);
        watch->listener = NULL;
    }
}

void lfi_watch_reopen(struct core *core, struct watch *watch)
{
    hang_up(core, watch);
    arm_in(core, &watch->timer, 0);
}

void lfi_watches_reopen(struct core *core)
{
    LIST_EACH (link, &core->watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, link);
        if (watch->exchange) {
            lfi_watch_reopen(core, watch);
        }
    }
}

static void ended(struct core *core, struct watch *watch, const struct etcd_watch_reply *reply)
{
    watch->exchange = NULL;
    retry(core, watch);
    const enum verdict verdict =
        lfi_judge(core, reply->outcome, reply->error, watch->member, watch->login);
    if (verdict == VERDICT_REFUSED && lfi_refusal_code(reply->outcome) == LF_EAUTH) {
        arm_in(core, &watch->timer, RETRY_MAX);
        watch->listener(core, watch, reply);
    }
}

void lfi_core_watch_reply(struct core *core, void *tag, const struct etcd_watch_reply *reply)
{
    struct watch *watch = tag;
    if (reply->outcome != ETCD_OK) {
        ended(core, watch, reply);
        return;
    }
    if (!lfi_same_cluster(core, &reply->header)) {
        return;
    }
    if (reply->created) {
        disarm(core, &watch->timer);
        watch->live = true;
        watch->from = reply->header.revision;
        watch->reached = watch->from;
        /* The member may only be lagging. A renewal tells that from a restore. */
        if (watch->from < core->revision) {
            lfi_lease_renew_now(core);
        }
    }
    if (watch->live && reply->event_count > 0) {
        watch->failures = 0;
        watch->reached = reply->events[reply->event_count - 1].kv.mod_revision;
    }
    if (watch->live) {
        watch->listener(core, watch, reply);
    }
}

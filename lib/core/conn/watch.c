#include "core/conn/watch.h"

#include "core/conn/internal.h"

#define RETRY_STEP (25 * MILLISECOND)
#define RETRY_MAX SECOND
#define DOUBLINGS_MAX 3

/* A move opens every watch again. Members that fail in turn must not cause one at each failure. */
#define STAY_MIN (100 * MILLISECOND)

static void end_exchange(struct watch *watch)
{
    if (watch->exchange) {
        watch->conn->options.transport->cancel(watch->conn->options.transport, watch->exchange);
        watch->exchange = NULL;
    }
    watch->live = false;
}

static void retry(struct watch *watch)
{
    end_exchange(watch);
    timer_arm_in(&watch->timer, min64(RETRY_STEP * watch->failures++, RETRY_MAX));
}

static void await_creation(struct watch *watch)
{
    const struct conn *conn = watch->conn;
    watch->created_then = conn->watches.newest_created;
    timer_arm_in(&watch->timer, conn->patience * 3 / 2 << min64(watch->slow_opens, DOUBLINGS_MAX));
}

/* etcd creates watches in turn. While it works on earlier ones, a second copy only adds load. */
static bool waits_in_line(const struct watch *watch)
{
    const uint64_t newest = watch->conn->watches.newest_created;
    return newest > watch->created_then && newest < watch->number;
}

static void open_or_give_up(struct timer *timer)
{
    struct watch *watch = CONTAINER_OF(timer, struct watch, timer);
    struct conn *conn = watch->conn;
    if (watch->exchange && waits_in_line(watch)) {
        await_creation(watch);
        return;
    }
    if (watch->exchange) {
        watch->slow_opens++;
        retry(watch);
        lfi_conn_check_member(conn);
        return;
    }
    if (!lfi_conn_may_send(conn)) {
        timer_arm_in(timer, RETRY_STEP);
        return;
    }
    watch->member = conn->members.current;
    watch->login = conn->login.serial;
    watch->number = ++conn->watches.sent;
    const struct route route = {
        .member = watch->member, .auth_token = conn->login.auth_token, .tag = watch};
    watch->exchange =
        conn->options.transport->watch(conn->options.transport, &route, &watch->request);
    if (watch->exchange) {
        await_creation(watch);
    } else {
        timer_arm_in(timer, RETRY_STEP);
    }
}

void lfi_watch_start(struct conn *conn, struct watch *watch, struct etcd_watch_request request,
                     watch_listener listener)
{
    *watch = (struct watch){
        .request = request,
        .conn = conn,
        .listener = listener,
        .timer = timer_of(conn->timers, open_or_give_up),
    };
    list_init(&watch->link);
    list_append(&conn->watches.all, &watch->link);
    timer_arm_in(&watch->timer, 0);
}

void lfi_watch_stop(struct watch *watch)
{
    if (watch->listener) {
        end_exchange(watch);
        lfi_timer_stop(&watch->timer);
        list_remove(&watch->link);
        watch->listener = NULL;
    }
}

void lfi_watch_reopen(struct watch *watch)
{
    end_exchange(watch);
    timer_arm_in(&watch->timer, 0);
}

void lfi_watches_reopen(struct conn *conn)
{
    LIST_EACH (link, &conn->watches.all) {
        struct watch *watch = CONTAINER_OF(link, struct watch, link);
        if (watch->exchange) {
            lfi_watch_reopen(watch);
        }
    }
}

static void move_watches(struct timer *timer)
{
    struct conn *conn = CONTAINER_OF(timer, struct conn, watches.move);
    conn->watches.stay_until = time_after(conn->timers, STAY_MIN);
    lfi_watches_reopen(conn);
}

void lfi_watches_init(struct conn *conn)
{
    list_init(&conn->watches.all);
    conn->watches.move = timer_of(conn->timers, move_watches);
}

static void ended(struct watch *watch, const struct etcd_watch_reply *reply)
{
    watch->exchange = NULL;
    retry(watch);
    const enum verdict verdict =
        lfi_judge(watch->conn, reply->outcome, reply->error, watch->member, watch->login);
    if (verdict == VERDICT_REFUSED && lfi_refusal_code(reply->outcome) == LF_EAUTH) {
        timer_arm_in(&watch->timer, RETRY_MAX);
        watch->listener(watch, reply);
    } else if (watch->request.start_revision &&
               (reply->outcome == ETCD_COMPACTED || reply->outcome == ETCD_BAD_REPLY)) {
        watch->listener(watch, reply);
    }
}

/* A watch resumes at the last revision that it has delivered, and drops the repeats. Before etcd
 * 3.4.36 and 3.5.18, one that resumed at the next could lose a delete to a compaction. */
static void deliver_new_events(struct watch *watch, struct etcd_watch_reply reply)
{
    int64_t *delivered = &watch->request.start_revision;
    while (reply.event_count > 0 && reply.events->kv.mod_revision <= *delivered) {
        reply.events++;
        reply.event_count--;
    }
    if (reply.event_count > 0) {
        watch->failures = 0;
        watch->reached_rev = reply.events[reply.event_count - 1].kv.mod_revision;
        *delivered = *delivered ? watch->reached_rev : 0;
    }
    watch->listener(watch, &reply);
}

void lfi_watch_receive(struct watch *watch, const struct etcd_watch_reply *reply)
{
    struct conn *conn = watch->conn;
    if (reply->outcome != ETCD_OK) {
        ended(watch, reply);
        return;
    }
    if (lfi_check_cluster(conn, watch->member, &reply->header) != CLUSTER_SAME) {
        retry(watch);
        return;
    }
    if (reply->created) {
        lfi_timer_stop(&watch->timer);
        if (watch->number > conn->watches.newest_created) {
            conn->watches.newest_created = watch->number;
        }
        watch->slow_opens = 0;
        watch->live = true;
        /* For a client that only watches, this is the sign that etcd is back. */
        conn->members.failures = 0;
        watch->from_rev = reply->header.revision;
        watch->reached_rev = watch->from_rev;
        if (watch->from_rev < conn->history.highest_rev) {
            conn_queue_event(conn, CONN_REVISION_DOUBTED);
        }
    }
    if (watch->live) {
        deliver_new_events(watch, *reply);
    }
}

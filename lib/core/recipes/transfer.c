#include "core/recipes/transfer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* A watch may miss a call, so it is repeated at intervals that double between these. */
#define CALL_INTERVAL_MIN (100 * MILLISECOND)
#define CALL_INTERVAL_MAX (2 * SECOND)

/* A watch's silence proves nothing. */
#define POLL_PERIOD (250 * MILLISECOND)

#define SHOWN_VALUE_MAX 200

/* The arguments of "%.*s". */
#define SHOWN(value) (int)min64((int64_t)(value).size, SHOWN_VALUE_MAX), (value).data

/* Only the first result counts. The timer then takes the key out of the queue. */
static void decide(struct transfer *transfer, int code)
{
    if (!transfer->decided) {
        transfer->decided = true;
        transfer->code = code;
    }
    lfi_retry_cancel(&transfer->read.call);
    lfi_retry_cancel(&transfer->call);
    timer_arm_in(&transfer->timer, 0);
}

__attribute__((format(printf, 3, 4))) static void fail(struct transfer *transfer, int code,
                                                       const char *format, ...)
{
    if (!transfer->decided) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(transfer->error, sizeof transfer->error, format, arguments);
        va_end(arguments);
    }
    decide(transfer, code);
}

static const struct queue_entry *find(const struct list *entries, int64_t create_rev)
{
    LIST_EACH (link, entries) {
        if (entry_at(link)->create_rev == create_rev) {
            return entry_at(link);
        }
    }
    return NULL;
}

static void blame(struct transfer *transfer, int code, int64_t culprit, const char *deed)
{
    const struct queue_entry *entry = find(&transfer->roster, culprit);
    const char *role = culprit == transfer->leader         ? "the leader"
                       : culprit == transfer->state.target ? "the target"
                                                           : "the candidate";
    const struct bytes value = entry ? entry->value : bytes_of("");
    fail(transfer, code, "%s \"%.*s\" (token %" PRId64 ") %s", role, SHOWN(value), culprit, deed);
}

static void time_out(struct transfer *transfer)
{
    static const char *const deeds[] = {
        [STEP_CHECK] = "did not answer; nothing has moved",
        [STEP_CONSENT] = "did not answer; nothing has moved",
        [STEP_MAKE_ROOM] = "is ahead of the target, and did not answer; the leader keeps its term",
        [STEP_DRAIN] = "has not finished draining, and keeps its term",
        [STEP_RECHECK] = "did not answer after the drain; the leader keeps its term",
        [STEP_YIELD] = "did not answer when told to resign, and may yet do so",
        [STEP_CONFIRM] = "is first in line, but has not said that it leads",
    };
    struct conn *conn = transfer->elections->conn;
    char report[ERROR_TEXT_MAX];
    if (transfer->state.step == STEP_NONE || lfi_conn_reach(conn) == REACH_LOST) {
        fail(transfer, transfer->state.step >= STEP_YIELD ? LF_EUNKNOWN : LF_EUNAVAILABLE, "%s",
             lfi_conn_report(conn, "timed out waiting for etcd", report, sizeof report));
    } else {
        blame(transfer, LF_ETIMEDOUT, transfer->state.called, deeds[transfer->state.step]);
    }
}

static void want_read(struct transfer *transfer)
{
    transfer->read_due = true;
    timer_arm_within(&transfer->timer, 0);
}

/* ---- Calling a candidate ---- */

static void take_call(struct retried_call *call, int code, const struct etcd_reply *reply,
                      const char *error)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);
    if (code != 0) {
        fail(transfer, code, "%s", error);
    } else if (!reply->succeeded || transfer->read_due) {
        want_read(transfer);
    }
}

static bool state_is_stored(const struct transfer *transfer)
{
    const struct transfer_state *stored = &transfer->read.state;
    return stored->step == transfer->state.step && stored->called == transfer->state.called;
}

/* Touches the candidate's key, and stores the state unless that is done. The compare on the asker's
 * key keeps a late or repeated txn from undoing an answer. */
static void call(struct transfer *transfer, const struct queue_entry *called)
{
    const struct queue_entry *own = transfer->read.asker;
    const struct timers *timers = transfer->elections->timers;
    const bool stored = state_is_stored(transfer);
    if (stored && timers->now < transfer->call_at) {
        return;
    }
    transfer->call_at = timers->now + transfer->call_interval;
    transfer->call_interval = min64(2 * transfer->call_interval, CALL_INTERVAL_MAX);
    transfer->compares[0] =
        (struct etcd_compare){.key = called->key, .operand = called->create_rev};
    transfer->compares[1] = (struct etcd_compare){
        .key = own->key, .operand = own->mod_rev, .target = ETCD_COMPARE_MOD_REVISION};
    transfer->puts[0] = (struct etcd_op){
        .kind = ETCD_OP_PUT, .key = called->key, .ignore_value = true, .ignore_lease = true};
    transfer->puts[1] =
        (struct etcd_op){.kind = ETCD_OP_PUT,
                         .key = own->key,
                         .value = lfi_transfer_state_format(transfer->text, transfer->state),
                         .ignore_lease = true};
    transfer->call = (struct retried_call){
        .rpc = txn_while(transfer->compares, transfer->puts, stored ? 1 : 2), .done = take_call};
    transfer->call.rpc.compare_count = 2;
    lfi_retry_start(transfer->elections->conn, &transfer->call, NEVER);
}

static void take_step(struct transfer *transfer, enum transfer_step step,
                      const struct queue_entry *called)
{
    struct transfer_state *state = &transfer->state;
    if (!entry_can_lead(called)) {
        fail(transfer, LF_ECONFLICT, "the key \"%.1100s\" is in the way, and is no candidate",
             called->key.data);
        return;
    }
    if (state->step != step || state->called != called->create_rev) {
        /* Nobody can pass a silent candidate, but if it is dead or frozen its key will expire. */
        const bool patient = step == STEP_DRAIN || (step == STEP_CHECK && !transfer->to.data);
        state->step = step;
        state->called = called->create_rev;
        transfer->answer_by = time_after(transfer->elections->timers,
                                         patient ? NEVER : transfer->elections->answer_timeout);
        transfer->call_interval = CALL_INTERVAL_MIN;
    }
    call(transfer, called);
}

/* ---- Deciding on what a read shows ---- */

static void find_target(struct transfer *transfer)
{
    size_t count = 0;
    LIST_EACH (link, &transfer->read.scan.entries) {
        const struct queue_entry *entry = entry_at(link);
        if (entry->create_rev < transfer->own_rev && entry_can_lead(entry) &&
            bytes_equal(entry->value, transfer->to)) {
            transfer->state.target = entry->create_rev;
            count++;
        }
    }
    if (count == 0) {
        fail(transfer, LF_ENOTFOUND, "no candidate has the value \"%.*s\"", SHOWN(transfer->to));
    } else if (count > 1) {
        fail(transfer, LF_EINVAL, "%zu candidates have the value \"%.*s\"", count,
             SHOWN(transfer->to));
    }
}

/* The step after the present one, if its candidate has said yes; else the present one. */
static enum transfer_step step_due(const struct transfer *transfer)
{
    const bool agreed = state_is_stored(transfer) && transfer->read.state.answer == ANSWER_YES;
    const enum transfer_step step = transfer->state.step;
    return step == STEP_NONE || (agreed && step != STEP_CONFIRM) ? step + 1 : step;
}

/* The leader still leads, so the asker's key at least is behind it. */
static void advance(struct transfer *transfer, const struct queue_entry *leader)
{
    const struct queue_entry *next = entry_at(leader->link.next);
    const struct queue_entry *target = find(&transfer->read.scan.entries, transfer->state.target);
    enum transfer_step step = step_due(transfer);
    if (!target && !transfer->to.data && transfer->state.step <= STEP_CHECK) {
        if (next == transfer->read.asker) {
            fail(transfer, LF_ENOTFOUND, "there is no other candidate");
            return;
        }
        target = next;
        transfer->state.target = target->create_rev;
        step = STEP_CHECK;
    }
    if (!target) {
        blame(transfer, LF_ECONFLICT, transfer->state.target,
              "did not answer, and has left the election");
    } else if (step == STEP_MAKE_ROOM && next != target) {
        take_step(transfer, step, next);
    } else {
        step = step == STEP_MAKE_ROOM ? STEP_DRAIN : step;
        take_step(transfer, step, step == STEP_CHECK || step == STEP_RECHECK ? target : leader);
    }
}

static void judge(struct transfer *transfer)
{
    const struct transfer_read *read = &transfer->read;
    const struct queue_entry *first = first_entry(&read->scan.entries);
    const enum transfer_answer answer =
        state_is_stored(transfer) ? read->state.answer : ANSWER_NONE;
    if (answer == ANSWER_NO) {
        blame(transfer, LF_ECONFLICT, transfer->state.called,
              "refused: it does not take part in transfers");
    } else if (first->create_rev == transfer->state.target) {
        if (transfer->state.step == STEP_CONFIRM && answer == ANSWER_YES) {
            transfer->token = first->create_rev;
            decide(transfer, 0);
        } else {
            take_step(transfer, STEP_CONFIRM, first);
        }
    } else if (first->create_rev == transfer->leader) {
        advance(transfer, first);
    } else {
        blame(transfer, LF_ECONFLICT, transfer->leader,
              "has gone, and the target has not taken its place");
    }
}

/* The first read shows who leads and who is meant. Later ones need no values but the asker's. */
static void take_roster(struct transfer *transfer)
{
    const struct queue_entry *first = first_entry(&transfer->read.scan.entries);
    transfer->leader = first->create_rev;
    if (!entry_can_lead(first)) {
        fail(transfer, LF_ENOTFOUND, "nobody leads");
    } else if (transfer->to.data) {
        find_target(transfer);
    }
    list_move_all(&transfer->roster, &transfer->read.scan.entries);
    transfer->read.wants_values = false;
    want_read(transfer);
}

static void take_read(struct transfer_read *read, int code, const char *error)
{
    struct transfer *transfer = CONTAINER_OF(read, struct transfer, read);
    if (code == LF_ENOTFOUND) {
        return; /* a compaction: the next poll reads again */
    }
    if (code != 0) {
        fail(transfer, code, "%s", error);
    } else if (read->asker && read->asker->create_rev < transfer->own_rev) {
        fail(transfer, LF_EBUSY, "another transfer, or a shared lock, is in the queue");
    } else if (!read->asker || read->asker->create_rev != transfer->own_rev) {
        fail(transfer, transfer->state.step >= STEP_YIELD ? LF_EUNKNOWN : LF_EUNAVAILABLE,
             "the transfer's own key has vanished");
    } else if (read->wants_values) {
        take_roster(transfer);
    } else {
        judge(transfer);
    }
    if (transfer->read_due) {
        want_read(transfer);
    }
}

/* ---- The beginning and the end ---- */

static void take_events(struct watch *watch, const struct etcd_watch_reply *reply)
{
    struct transfer *transfer = CONTAINER_OF(watch, struct transfer, watch);
    if (reply->outcome == ETCD_OK && !transfer->decided) {
        want_read(transfer);
    }
}

static void finish(struct transfer *transfer)
{
    lfi_locks_holder_stopped(transfer->elections->locks, &transfer->owner);
    lfi_watch_stop(&transfer->watch);
    lfi_timer_stop(&transfer->timer);
    lfi_transfer_read_clear(&transfer->read);
    lfi_entries_free(&transfer->roster);
    if (transfer->code == 0) {
        lfi_operation_succeed(&transfer->operation);
    } else {
        lfi_operation_fail(&transfer->operation, transfer->code, "cannot transfer \"%s\": %s",
                           transfer->name, transfer->error);
    }
}

static void run(struct timer *timer)
{
    struct transfer *transfer = CONTAINER_OF(timer, struct transfer, timer);
    const int64_t now = timer->timers->now;
    const int64_t deadline = min64(transfer->operation.deadline, transfer->answer_by);
    if (transfer->decided) {
        /* The result waits for the key to go, since that would stop the next transfer. */
        if (transfer->request) {
            lfi_request_release(transfer->request);
        } else {
            finish(transfer);
        }
        return;
    }
    if (now >= deadline) {
        time_out(transfer);
        return;
    }
    lfi_timer_arm_at(timer, min64(now + POLL_PERIOD, deadline));
    if (transfer->own_rev == 0) {
        transfer->own_rev = lfi_request_status(transfer->request).create_rev;
        if (transfer->own_rev == 0) {
            return; /* its key does not stand yet */
        }
        const struct pager *range = &transfer->read.scan.pager;
        lfi_watch_start(transfer->elections->conn, &transfer->watch,
                        (struct etcd_watch_request){.key = range->start, .range_end = range->end},
                        take_events);
    }
    if (!retry_busy(&transfer->read.call) && !retry_busy(&transfer->call)) {
        transfer->read_due = false;
        lfi_transfer_read_start(&transfer->read);
    }
}

static void take_notice(struct owner *owner, const struct notice *notice)
{
    struct transfer *transfer = CONTAINER_OF(owner, struct transfer, owner);
    if (notice->last) {
        transfer->request = NULL;
        fail(transfer, notice->code ? notice->code : LF_EUNAVAILABLE, "%s",
             notice->code ? notice->error : "the transfer's own key has vanished");
    } else {
        want_read(transfer);
    }
}

/* The asker's request is granted only if nobody is left ahead of it. That hold is never used. */
static bool move_deadline(struct owner *owner, int64_t deadline)
{
    (void)owner;
    (void)deadline;
    return true;
}

static void interrupt(struct operation *operation, int code, const char *cause, bool patient)
{
    (void)patient;
    struct transfer *transfer = CONTAINER_OF(operation, struct transfer, operation);
    fail(transfer, code, "%s", cause);
    /* A cancel may come from any thread, and so must leave the watch to the timer. */
    if (operation_closing(operation)) {
        if (transfer->request) {
            lfi_request_abandon(transfer->request);
        }
        finish(transfer);
    }
}

void lfi_transfer_start(struct elections *elections, struct transfer *transfer)
{
    transfer->elections = elections;
    transfer->operation.interrupt = interrupt;
    transfer->owner = (struct owner){take_notice, move_deadline};
    transfer->timer = timer_of(elections->timers, run);
    transfer->answer_by = NEVER;
    transfer->read.done = take_read;
    transfer->read.wants_values = true;
    list_init(&transfer->roster);
    const struct request_spec spec = {
        .names = &transfer->name,
        .name_count = 1,
        .rule.mode = LF_MODE_SHARED,
        .value = lfi_transfer_state_format(transfer->text, transfer->state),
        .timeout = NEVER,
        .owner = &transfer->owner,
    };
    int code = lfi_transfer_read_init(&transfer->read, elections->conn, bytes_of(transfer->name));
    code = code != 0 ? code : lfi_request_start(elections->locks, &spec, &transfer->request);
    if (code != 0) {
        fail(transfer, code, "%s", lfi_error_summary(code));
    }
    timer_arm_in(&transfer->timer, 0);
}

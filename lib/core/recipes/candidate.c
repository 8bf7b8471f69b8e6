#include "core/recipes/candidate.h"

#include "core/conn/watch.h"
#include "core/recipes/transfer_state.h"

/* Nobody calls a drained leader to say that the transfer has failed, so it looks this often. */
#define DRAINED_POLL_PERIOD (100 * MILLISECOND)

enum drain {
    DRAIN_NONE,
    DRAIN_ASKED,
    DRAIN_DONE,
};

struct candidate {
    struct follower follower;
    struct elections *elections;
    struct list link;
    struct request *request; /* NULL once it is over */
    struct timer timer;
    bool transferable;
    enum drain drain;
    bool read_due;
    bool awaits_term; /* an asker waits to hear that it leads */

    struct watch watch;
    bool watches_own_key; /* and not one that it has left */
    char key[KEY_MAX];
    char *value; /* as last seen; NULL without memory */
    size_t value_size;

    struct transfer_read read;
    struct retried_call answer;
    struct etcd_compare unchanged;
    struct etcd_op put;
    char state[TRANSFER_STATE_MAX];
};

static void want_read(struct candidate *candidate, int64_t delay)
{
    candidate->read_due = true;
    timer_arm_within(&candidate->timer, delay);
}

/* The asker calls again while it has no answer, so a failure needs no handling. */
static void answered(struct retried_call *call, int code, const struct etcd_reply *reply,
                     const char *error)
{
    (void)code;
    (void)reply;
    (void)error;
    timer_arm_within(&CONTAINER_OF(call, struct candidate, answer)->timer, 0);
}

static void answer(struct candidate *candidate, bool yes)
{
    const struct queue_entry *asker = candidate->read.asker;
    struct transfer_state state = candidate->read.state;
    state.answer = yes ? ANSWER_YES : ANSWER_NO;
    candidate->unchanged = (struct etcd_compare){
        .key = asker->key, .operand = asker->mod_rev, .target = ETCD_COMPARE_MOD_REVISION};
    candidate->put = (struct etcd_op){.kind = ETCD_OP_PUT,
                                      .key = asker->key,
                                      .value = lfi_transfer_state_format(candidate->state, state),
                                      .ignore_lease = true};
    candidate->answer = (struct retried_call){
        .rpc = txn_while(&candidate->unchanged, &candidate->put, 1), .done = answered};
    lfi_retry_start(candidate->elections->conn, &candidate->answer, NEVER);
}

static bool target_is_next(const struct transfer_read *read)
{
    struct list *second = read->scan.entries.next->next;
    return second != &read->scan.entries && entry_at(second)->create_rev == read->state.target;
}

static void answer_as_leader(struct candidate *candidate, enum transfer_step step)
{
    if (step == STEP_CONSENT || step == STEP_CONFIRM || !candidate->transferable) {
        answer(candidate, step == STEP_CONFIRM || candidate->transferable);
    } else if (step == STEP_DRAIN && candidate->drain == DRAIN_NONE) {
        candidate->drain = DRAIN_ASKED;
        lfi_request_announce(candidate->request, LF_EVENT_DRAIN, "asked to drain for a transfer");
    } else if (step == STEP_DRAIN && candidate->drain == DRAIN_DONE) {
        answer(candidate, true);
    } else if (step == STEP_YIELD && candidate->drain == DRAIN_DONE &&
               target_is_next(&candidate->read)) {
        lfi_request_step_back(candidate->request);
    }
}

static void take_read(struct transfer_read *read, int code, const char *error)
{
    (void)error;
    struct candidate *candidate = CONTAINER_OF(read, struct candidate, read);
    const struct request_status status = lfi_request_status(candidate->request);
    const enum transfer_step step = read->state.step;
    if (candidate->drain == DRAIN_DONE && code == 0 && step < STEP_DRAIN) {
        candidate->drain = DRAIN_NONE;
        lfi_request_announce(candidate->request, LF_EVENT_RESUME, "the transfer is off");
    }
    if (candidate->read_due || candidate->drain == DRAIN_DONE) {
        want_read(candidate, candidate->read_due ? 0 : DRAINED_POLL_PERIOD);
    }
    if (code != 0 || read->state.called != status.create_rev || read->state.answer != ANSWER_NONE) {
        return;
    }
    if (step == STEP_CHECK || step == STEP_RECHECK) {
        answer(candidate, true);
    } else if (status.state == REQUEST_HELD) {
        answer_as_leader(candidate, step);
    } else if (step == STEP_MAKE_ROOM) {
        lfi_request_step_back(candidate->request);
    } else {
        candidate->awaits_term = true;
    }
}

static void note_value(struct candidate *candidate, struct bytes value)
{
    free(candidate->value);
    candidate->value = bytes_duplicate(value);
    candidate->value_size = candidate->value ? value.size : 0;
}

/* A call leaves the value as it is. A put that changes it is the leader's own proclamation. */
static void take_events(struct watch *watch, const struct etcd_watch_reply *reply)
{
    struct candidate *candidate = CONTAINER_OF(watch, struct candidate, watch);
    for (size_t i = 0; i < reply->event_count; i++) {
        const struct etcd_event *event = &reply->events[i];
        if (event->deleted) {
            continue;
        }
        if (bytes_equal(event->kv.value, (struct bytes){candidate->value, candidate->value_size})) {
            want_read(candidate, 0);
        } else {
            note_value(candidate, event->kv.value);
        }
    }
}

static void destroy(struct candidate *candidate)
{
    lfi_watch_stop(&candidate->watch);
    lfi_timer_stop(&candidate->timer);
    lfi_transfer_read_clear(&candidate->read);
    list_remove(&candidate->link);
    free(candidate->value);
    free(candidate);
}

static bool has_place(enum request_state state)
{
    return state == REQUEST_WAITING || state == REQUEST_HELD;
}

static void run(struct timer *timer)
{
    struct candidate *candidate = CONTAINER_OF(timer, struct candidate, timer);
    if (!candidate->request) {
        destroy(candidate);
        return;
    }
    if (!candidate->watches_own_key) {
        lfi_watch_stop(&candidate->watch);
        const struct request_status status = lfi_request_status(candidate->request);
        if (!has_place(status.state)) {
            return;
        }
        candidate->watches_own_key = true;
        const struct etcd_watch_request own = {.key = bytes_store(candidate->key, status.key)};
        lfi_watch_start(candidate->elections->conn, &candidate->watch, own, take_events);
    }
    if (candidate->read_due && !retry_busy(&candidate->read.call) &&
        !retry_busy(&candidate->answer)) {
        candidate->read_due = false;
        lfi_transfer_read_start(&candidate->read);
    }
}

static void request_moved(struct follower *follower, enum request_state state)
{
    struct candidate *candidate = CONTAINER_OF(follower, struct candidate, follower);
    candidate->read_due |= candidate->awaits_term;
    candidate->awaits_term = false;
    if (!has_place(state)) {
        lfi_retry_cancel(&candidate->read.call);
        lfi_retry_cancel(&candidate->answer);
        candidate->watches_own_key = false;
        candidate->read_due = false;
        candidate->drain = DRAIN_NONE;
    }
    if (state == REQUEST_OVER) {
        candidate->request = NULL;
    }
    timer_arm_within(&candidate->timer, 0);
}

int lfi_candidate_start(struct elections *elections, const struct request_spec *spec,
                        struct request **out)
{
    struct candidate *candidate = calloc(1, sizeof *candidate);
    if (!candidate) {
        return LF_ENOMEM;
    }
    candidate->follower.moved = request_moved;
    candidate->elections = elections;
    candidate->timer = timer_of(elections->timers, run);
    candidate->transferable = spec->transferable;
    candidate->read.done = take_read;
    list_init(&candidate->link);
    list_append(&elections->candidates, &candidate->link);
    note_value(candidate, spec->value);

    struct request_spec followed = *spec;
    followed.follower = &candidate->follower;
    int code = lfi_transfer_read_init(&candidate->read, elections->conn, bytes_of(spec->names[0]));
    code = code != 0 ? code : lfi_request_start(elections->locks, &followed, &candidate->request);
    if (code != 0) {
        destroy(candidate);
        return code;
    }
    *out = candidate->request;
    return 0;
}

bool lfi_candidate_drained(struct request *request)
{
    struct candidate *candidate =
        CONTAINER_OF(lfi_request_status(request).follower, struct candidate, follower);
    if (candidate->drain != DRAIN_ASKED) {
        return false;
    }
    candidate->drain = DRAIN_DONE;
    want_read(candidate, 0);
    return true;
}

void lfi_candidates_close(struct elections *elections)
{
    for (struct list *link; (link = list_pop(&elections->candidates));) {
        destroy(CONTAINER_OF(link, struct candidate, link));
    }
}

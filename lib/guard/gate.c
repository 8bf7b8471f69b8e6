/*
 * The gate's public calls. A pass is the lock's entry itself.
 *
 * To enter, a thread counts itself in and then checks `admitted`. To shut a token out, a thread
 * clears `admitted` and then checks the count. All four steps are sequentially consistent, so at
 * least one of the two sees the other.
 */
#include "guard/gate-journal.h"
#include "guard/guard.h"

#include <errno.h>
#include <time.h>

struct lf_gate {
    struct fork_detector fork;
    struct table table;
    struct journal journal;
};

struct wait {
    int timeout_ms;
    struct timespec deadline;
    bool expired;
};

/* A thread that was cancelled in a wait or in I/O would leave a mutex locked, or the journal
 * without its writer. So a cancellation takes effect after the call. */
static int defer_cancellation(void)
{
    int state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static void restore_cancellation(int state)
{
    pthread_setcancelstate(state, &state);
}

static void free_gate(lf_gate *gate)
{
    lfi_table_destroy(&gate->table);
    lfi_fork_detector_clear(&gate->fork);
    free(gate);
}

int lf_gate_open(const char *directory, lf_gate **out)
{
    if (!directory || !*directory || !out) {
        return FAIL(LF_EINVAL, "lf_gate_open needs a directory and a place for the gate");
    }
    lf_gate *gate = malloc(sizeof *gate);
    if (!gate) {
        return lfi_guard_fail_io(directory, "open a gate on", ENOMEM);
    }
    int status = lfi_fork_detector_init(&gate->fork);
    if (status != 0) {
        free(gate);
        return status;
    }
    if (lfi_table_init(&gate->table, gate->fork) != 0) {
        status = lfi_guard_fail_io(directory, "open a gate on", errno);
        free_gate(gate);
        return status;
    }
    const int cancellation = defer_cancellation();
    status = lfi_journal_open(&gate->journal, directory, &gate->table);
    restore_cancellation(cancellation);
    if (status == 0) {
        *out = gate;
    } else {
        lf_gate_close(gate);
    }
    return status;
}

void lf_gate_close(lf_gate *gate)
{
    if (gate && !has_forked(&gate->fork)) {
        const int cancellation = defer_cancellation();
        lfi_journal_close(&gate->journal);
        restore_cancellation(cancellation);
        free_gate(gate);
    }
}

static int check_gate(const lf_gate *gate)
{
    if (!gate) {
        return FAIL(LF_EINVAL, "the gate is NULL");
    }
    return has_forked(&gate->fork) ? FAIL(LF_EFORKED, "the gate belongs to the parent process") : 0;
}

static int check_timeout(int timeout_ms)
{
    return timeout_ms >= -1
               ? 0
               : FAIL(LF_EINVAL, "the timeout is %d ms; use -1 to wait for ever", timeout_ms);
}

static struct wait start_wait(int timeout_ms)
{
    struct wait wait = {.timeout_ms = timeout_ms, .expired = timeout_ms == 0};
    if (timeout_ms > 0) {
        clock_gettime(CLOCK_MONOTONIC, &wait.deadline);
        const long nanoseconds = wait.deadline.tv_nsec + timeout_ms % 1000 * 1000000L;
        wait.deadline.tv_sec += timeout_ms / 1000 + nanoseconds / 1000000000L;
        wait.deadline.tv_nsec = nanoseconds % 1000000000L;
    }
    return wait;
}

/* The functions from here to admit() are called with the entry's stripe locked. */

static void await_change(struct entry *entry)
{
    pthread_cond_wait(&entry->stripe->changed, &entry->stripe->mutex);
}

/* One round of waiting for an earlier holder; the caller then looks again. */
static int await_leaving(struct entry *entry, struct wait *wait)
{
    if (wait->expired) {
        return FAIL(wait->timeout_ms ? LF_ETIMEDOUT : LF_EBUSY,
                    "an earlier holder of lock \"%s\" is still inside the gate after %d ms; it "
                    "cannot enter again, so try later",
                    entry->name, wait->timeout_ms);
    }
    if (wait->timeout_ms < 0) {
        await_change(entry);
    } else {
        wait->expired = pthread_cond_clockwait(&entry->stripe->changed, &entry->stripe->mutex,
                                               CLOCK_MONOTONIC, &wait->deadline) == ETIMEDOUT;
    }
    return 0;
}

/* Leaves the entry shut, until the holder of the new mark finds it empty. */
static int change_mark(lf_gate *gate, struct entry *entry, int64_t mark)
{
    const int64_t admitted = atomic_exchange(&entry->admitted, 0);
    entry->pending = mark;
    pthread_mutex_unlock(&entry->stripe->mutex);
    const int status = lfi_journal_set(&gate->journal, entry, mark);
    pthread_mutex_lock(&entry->stripe->mutex);
    entry->pending = NOT_PENDING;
    if (status != 0) {
        entry->admitted = admitted;
    }
    pthread_cond_broadcast(&entry->stripe->changed);
    return status;
}

static int reset(lf_gate *gate, struct entry *entry, struct wait *wait)
{
    while (entry->pending != NOT_PENDING) {
        await_change(entry);
    }
    int status = entry->mark ? change_mark(gate, entry, 0) : 0;
    while (status == 0 && entry->admitted == 0 && entry->inside != 0) {
        status = await_leaving(entry, wait);
    }
    return status;
}

static int admit(lf_gate *gate, struct entry *entry, int64_t token, struct wait *wait)
{
    int status = 0;
    while (status == 0) {
        const int64_t mark = entry->pending == NOT_PENDING ? entry->mark : entry->pending;
        if (token < mark) {
            lfi_guard_set_stale(gate->journal.path, entry->name, token, mark, "lf_gate_reset");
            status = LF_ESTALE;
        } else if (entry->pending != NOT_PENDING) {
            await_change(entry);
        } else if (token > mark) {
            status = change_mark(gate, entry, token);
        } else if (entry->admitted == token) {
            entry->inside++;
            break;
        } else if (entry->inside == 0) {
            entry->admitted = token;
            pthread_cond_broadcast(&entry->stripe->changed);
        } else {
            status = await_leaving(entry, wait);
        }
    }
    return status;
}

static void count_out(struct entry *entry)
{
    if (--entry->inside == 0 && entry->admitted == 0 && !has_forked(&entry->stripe->fork)) {
        pthread_mutex_lock(&entry->stripe->mutex);
        pthread_cond_broadcast(&entry->stripe->changed);
        pthread_mutex_unlock(&entry->stripe->mutex);
    }
}

static bool admit_at_once(struct entry *entry, int64_t token)
{
    /* Without this first look, a stream of stale callers could keep the count above 0. */
    if (entry->admitted != token) {
        return false;
    }
    entry->inside++;
    if (entry->admitted == token) {
        return true;
    }
    count_out(entry);
    return false;
}

int lf_gate_enter(lf_gate *gate, const char *lock, int64_t token, int timeout_ms,
                  lf_gate_pass **pass)
{
    int status = check_gate(gate);
    if (status == 0) {
        status = lfi_guard_check(lock, token);
    }
    if (status == 0) {
        status = pass ? check_timeout(timeout_ms)
                      : FAIL(LF_EINVAL, "lf_gate_enter needs a place for the pass");
    }
    if (status != 0) {
        return status;
    }
    const struct bytes name = bytes_of(lock);
    struct entry *entry = lfi_table_find(&gate->table, name);
    if (!entry) {
        entry = lfi_table_add(&gate->table, name);
    }
    if (!entry) {
        return FAIL(LF_ENOMEM, "no memory for the mark of lock \"%s\"", lock);
    }
    if (!admit_at_once(entry, token)) {
        struct wait wait = start_wait(timeout_ms);
        const int cancellation = defer_cancellation();
        pthread_mutex_lock(&entry->stripe->mutex);
        status = admit(gate, entry, token, &wait);
        pthread_mutex_unlock(&entry->stripe->mutex);
        restore_cancellation(cancellation);
    }
    if (status == 0) {
        *pass = (lf_gate_pass *)entry;
    }
    return status;
}

void lf_gate_leave(lf_gate_pass *pass)
{
    if (pass) {
        count_out((struct entry *)pass);
    }
}

/* *entry is NULL for a name that the gate has not seen. */
static int look_up(const lf_gate *gate, const char *lock, struct entry **entry)
{
    int status = check_gate(gate);
    if (status == 0) {
        status = lfi_check_name(lock);
    }
    *entry = status == 0 ? lfi_table_find(&gate->table, bytes_of(lock)) : NULL;
    return status;
}

int lf_gate_mark(lf_gate *gate, const char *lock, int64_t *token)
{
    struct entry *entry = NULL;
    const int status = look_up(gate, lock, &entry);
    if (status != 0) {
        return status;
    }
    const int64_t mark = entry ? entry->mark : 0;
    if (mark == 0) {
        return FAIL(LF_ENOTFOUND, "lock \"%s\" has no mark in " QUOTED_PATH, lock,
                    gate->journal.path);
    }
    if (token) {
        *token = mark;
    }
    return 0;
}

static int raise_to_mark(struct entry *entry, void *user)
{
    int64_t *highest = user;
    const int64_t mark = entry->mark;
    *highest = mark > *highest ? mark : *highest;
    return 0;
}

int lf_gate_highest(lf_gate *gate, int64_t *token)
{
    const int status =
        token ? check_gate(gate) : FAIL(LF_EINVAL, "lf_gate_highest needs a place for the token");
    if (status == 0) {
        *token = 0;
        lfi_table_each(&gate->table, raise_to_mark, token);
    }
    return status;
}

int lf_gate_reset(lf_gate *gate, const char *lock, int timeout_ms)
{
    struct entry *entry = NULL;
    int status = look_up(gate, lock, &entry);
    if (status == 0) {
        status = check_timeout(timeout_ms);
    }
    if (status == 0 && entry) {
        struct wait wait = start_wait(timeout_ms);
        const int cancellation = defer_cancellation();
        pthread_mutex_lock(&entry->stripe->mutex);
        status = reset(gate, entry, &wait);
        pthread_mutex_unlock(&entry->stripe->mutex);
        restore_cancellation(cancellation);
    }
    return status;
}

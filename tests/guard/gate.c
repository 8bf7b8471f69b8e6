/* Who the gate lets in, and when. */
#include "common.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static lf_gate *gate;

static void set_up(void)
{
    enter_new_directory();
    gate = open_gate();
}

static void tear_down(void)
{
    lf_gate_close(gate);
}

static lf_gate_pass *enter(const char *lock, int64_t token)
{
    lf_gate_pass *pass = NULL;
    ck_assert_ok(lf_gate_enter(gate, lock, token, 0, &pass));
    return pass;
}

/* A thread that passes through with a token, or resets the mark if that is 0. */
struct visitor {
    int64_t token;
    pthread_t thread;
    atomic_bool done;
    int status;
};

static void *visit(void *argument)
{
    struct visitor *visitor = argument;
    visitor->status =
        visitor->token ? pass_through(gate, LOCK, visitor->token) : lf_gate_reset(gate, LOCK, -1);
    visitor->done = true;
    return NULL;
}

static struct visitor *start_visitor(int64_t token)
{
    struct visitor *visitor = harness_alloc(sizeof *visitor);
    visitor->token = token;
    ck_assert_int_eq(pthread_create(&visitor->thread, NULL, visit, visitor), 0);
    WAIT_UNTIL(gate_mark(gate, LOCK) == token);
    return visitor;
}

static int join_visitor(struct visitor *visitor)
{
    pthread_join(visitor->thread, NULL);
    return visitor->status;
}

START_TEST(lower_is_refused_equal_passes_and_higher_raises)
{
    ck_assert_refused(lf_gate_mark(gate, LOCK, NULL), LF_ENOTFOUND, "has no mark");
    ck_assert_ok(pass_through(gate, LOCK, 5));
    ck_assert_ok(pass_through(gate, LOCK, 5));
    ck_assert_ok(pass_through(gate, LOCK, INT64_MAX));
    ck_assert_refused(pass_through(gate, LOCK, 5), LF_ESTALE, "stale token 5 for lock \"jobs\"");
    ck_assert_contains(lf_guard_last_error(), "has seen token 9223372036854775807");
    ck_assert_contains(lf_guard_last_error(), "--bump-revision");
    ck_assert_contains(lf_guard_last_error(), "lf_gate_reset");
    ck_assert_int_eq(pass_through(gate, LOCK, INT64_MAX - 1), LF_ESTALE);
    ck_assert_ok(pass_through(gate, "jobs/other", 1));
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    lf_gate_pass *pass = NULL;
    lf_gate *other = NULL;
    ck_assert_refused(pass_through(gate, LOCK, 0), LF_EINVAL, "tokens start at 1");
    ck_assert_refused(pass_through(gate, "", 5), LF_EINVAL, "empty");
    ck_assert_refused(pass_through(gate, repeated('n', LF_NAME_MAX + 1), 5), LF_EINVAL, "too long");
    ck_assert_refused(pass_through(NULL, LOCK, 5), LF_EINVAL, "NULL");
    ck_assert_refused(lf_gate_enter(gate, LOCK, 5, -2, &pass), LF_EINVAL, "timeout");
    ck_assert_refused(lf_gate_enter(gate, LOCK, 5, 0, NULL), LF_EINVAL, "pass");
    ck_assert_refused(lf_gate_mark(gate, NULL, NULL), LF_EINVAL, "empty");
    ck_assert_refused(lf_gate_reset(gate, LOCK, -2), LF_EINVAL, "timeout");
    ck_assert_refused(lf_gate_open("", &other), LF_EINVAL, "directory");
    ck_assert_refused(lf_gate_open("none/gate", &other), LF_EIO, "No such file");
    ck_assert_refused(lf_gate_open(GATE_FILE, &other), LF_EIO, "Not a directory");
    ck_assert(!pass && !other);
    ck_assert_int_eq(gate_mark(gate, LOCK), 0);
    lf_gate_close(NULL);
}
END_TEST

START_TEST(a_higher_token_waits_for_every_earlier_pass)
{
    lf_gate_pass *first = enter(LOCK, 5);
    lf_gate_pass *second = enter(LOCK, 5);
    struct visitor *successor = start_visitor(9);
    ck_assert_int_eq(pass_through(gate, LOCK, 5), LF_ESTALE);
    ck_assert_ok(pass_through(gate, "other", 7));
    lf_gate_leave(first);
    lf_gate_pass *pass = NULL;
    ck_assert_refused(lf_gate_enter(gate, LOCK, 9, 0, &pass), LF_EBUSY, "still inside");
    ck_assert(!successor->done);
    lf_gate_leave(second);
    ck_assert_int_eq(join_visitor(successor), 0);
}
END_TEST

START_TEST(a_timeout_leaves_the_earlier_holder_shut_out)
{
    lf_gate_pass *stuck = enter(LOCK, 5);
    lf_gate_pass *pass = NULL;
    const int64_t began = now_ms();
    ck_assert_refused(lf_gate_enter(gate, LOCK, 9, 50, &pass), LF_ETIMEDOUT, "after 50 ms");
    ck_assert_int_ge(now_ms() - began, 50);
    ck_assert_int_eq(pass_through(gate, LOCK, 5), LF_ESTALE);
    lf_gate_leave(stuck);
    lf_gate_leave(enter(LOCK, 9));
}
END_TEST

START_TEST(a_waiter_that_is_overtaken_is_refused)
{
    lf_gate_pass *stuck = enter(LOCK, 5);
    struct visitor *overtaken = start_visitor(7);
    struct visitor *latest = start_visitor(9);
    ck_assert_int_eq(join_visitor(overtaken), LF_ESTALE);
    lf_gate_leave(stuck);
    ck_assert_int_eq(join_visitor(latest), 0);
}
END_TEST

START_TEST(a_reset_does_not_let_two_tokens_in_together)
{
    ck_assert_ok(lf_gate_reset(gate, LOCK, 0));
    lf_gate_pass *stuck = enter(LOCK, 9);
    ck_assert_int_eq(lf_gate_reset(gate, LOCK, 0), LF_EBUSY);
    ck_assert_int_eq(gate_mark(gate, LOCK), 0);
    lf_gate_pass *pass = NULL;
    ck_assert_int_eq(lf_gate_enter(gate, LOCK, 2, 0, &pass), LF_EBUSY);
    struct visitor *resetter = start_visitor(0);
    ck_assert(!resetter->done);
    lf_gate_leave(stuck);
    ck_assert_int_eq(join_visitor(resetter), 0);
    lf_gate_leave(enter(LOCK, 1));
}
END_TEST

START_TEST(a_forked_child_cannot_use_or_harm_the_gate)
{
    lf_gate_pass *pass = enter(LOCK, 5);
    const pid_t child = process_fork();
    if (child == 0) {
        const bool refused = pass_through(gate, LOCK, 5) == LF_EFORKED &&
                             lf_gate_mark(gate, LOCK, NULL) == LF_EFORKED &&
                             lf_gate_reset(gate, LOCK, 0) == LF_EFORKED;
        lf_gate_leave(pass);
        lf_gate_close(gate);
        _exit(refused ? 0 : 1);
    }
    ck_assert_int_eq(process_wait(child), 0);
    lf_gate *second = NULL;
    ck_assert_int_eq(lf_gate_open("gate", &second), LF_EBUSY);
    lf_gate_leave(pass);
    ck_assert_ok(pass_through(gate, LOCK, 9));
}
END_TEST

enum {
    THREADS = 6,
    ROOMS = 3,
    ROUNDS = 4000
};

/* What one lock guards. */
static struct room {
    _Atomic int64_t issued;
    _Atomic int64_t latest; /* the token that entered last */
} rooms[ROOMS];

static void *crowd_in(void *argument)
{
    unsigned seed = *(const unsigned *)argument;
    for (int round = 0; round < ROUNDS; round++) {
        const int number = rand_r(&seed) % ROOMS;
        struct room *room = &rooms[number];
        const int64_t token = rand_r(&seed) % 16 ? room->issued + 1 : ++room->issued + 1;
        lf_gate_pass *pass = NULL;
        const int status = lf_gate_enter(gate, &"abc"[number], token, -1, &pass);
        if (status == 0) {
            const int64_t before = atomic_exchange(&room->latest, token);
            if (round % 64 == 0) {
                sched_yield();
            }
            if (before > token || room->latest != token) {
                harness_fail("two tokens were inside together, or out of order");
            }
            lf_gate_leave(pass);
        } else if (status != LF_ESTALE || token > room->issued) {
            harness_fail("%s", lf_guard_last_error());
        }
        /* New names make the table grow under the others' look-ups. */
        if (round % 16 == 0 && pass_through(gate, format_text("%u", seed), 1) != 0) {
            harness_fail("%s", lf_guard_last_error());
        }
    }
    return NULL;
}

START_TEST(threads_are_never_inside_with_different_tokens)
{
    pthread_t threads[THREADS];
    unsigned seeds[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        seeds[i] = i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, crowd_in, &seeds[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    lf_gate_close(gate);
    gate = open_gate();
    for (int i = 0; i < ROOMS; i++) {
        ck_assert_int_eq(gate_mark(gate, &"abc"[i]), rooms[i].issued + 1);
    }
}
END_TEST

int main(void)
{
    TCase *tests = test_case("gate");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, lower_is_refused_equal_passes_and_higher_raises);
    tcase_add_test(tests, bad_arguments_are_refused);
    tcase_add_test(tests, a_higher_token_waits_for_every_earlier_pass);
    tcase_add_test(tests, a_timeout_leaves_the_earlier_holder_shut_out);
    tcase_add_test(tests, a_waiter_that_is_overtaken_is_refused);
    tcase_add_test(tests, a_reset_does_not_let_two_tokens_in_together);
    tcase_add_test(tests, a_forked_child_cannot_use_or_harm_the_gate);
    tcase_add_test(tests, threads_are_never_inside_with_different_tokens);
    return test_run();
}

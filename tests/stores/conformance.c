#include "conformance.h"

#include "harness/harness.h"
#include "leasefence-error.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define STORES_MAX 4
#define RACERS 16

static struct guarded_store stores[STORES_MAX];
static int store_count;

static const struct guarded_store *store; /* the one under test */
static void *connection;                  /* the main thread's */

static void *connect_to_store(void)
{
    return store->connect ? store->connect() : NULL;
}

static void disconnect(void *link)
{
    if (store->disconnect) {
        store->disconnect(link);
    }
}

static void start(int index)
{
    store = &stores[index];
    store->start(store->variant);
    connection = connect_to_store();
}

static void finish(void)
{
    disconnect(connection);
    if (store->stop) {
        store->stop();
    }
}

static struct guarded_hold hold_of(const char *lock, int cell, int64_t token)
{
    return (struct guarded_hold){lock, cell, store->take_over ? store->take_over(lock) : token};
}

static struct guarded_hold hold_with(int64_t token)
{
    return hold_of("sale", 0, token);
}

#define assert_passes(call)                                                                        \
    do {                                                                                           \
        const refusal refused = (call);                                                            \
        ck_assert_msg(!refused, "%s was refused: %.1500s", #call, refused);                        \
    } while (0)

#define assert_stale(call) ck_assert_contains((call), "stale")

static int64_t value_under(struct guarded_hold hold)
{
    int64_t value = -1;
    assert_passes(store->read(connection, hold, &value));
    return value;
}

static void claim_and_write(struct guarded_hold hold, int64_t value)
{
    assert_passes(store->claim(connection, hold));
    assert_passes(store->write(connection, hold, value));
}

static void assert_shut_out(struct guarded_hold hold)
{
    int64_t value;
    assert_stale(store->write(connection, hold, -1));
    assert_stale(store->read(connection, hold, &value));
    assert_stale(store->claim(connection, hold));
}

START_TEST(equal_and_higher_tokens_pass_and_a_lower_one_is_refused)
{
    start(_i);
    const struct guarded_hold five = hold_with(5);
    claim_and_write(five, 1);
    claim_and_write(five, 2);
    ck_assert_int_eq(value_under(five), 2);
    const struct guarded_hold nine = hold_with(9);
    claim_and_write(nine, 3);
    assert_shut_out(five);
    ck_assert_int_eq(value_under(nine), 3);
}
END_TEST

START_TEST(a_claim_alone_shuts_out_the_old_holder_across_a_restart)
{
    start(_i);
    const struct guarded_hold five = hold_with(5);
    claim_and_write(five, 1);
    const struct guarded_hold nine = hold_with(9);
    assert_passes(store->claim(connection, nine));

    disconnect(connection);
    store->restart();
    connection = connect_to_store();

    assert_shut_out(five);
    ck_assert_int_eq(value_under(nine), 1);
    assert_passes(store->write(connection, nine, 2));
}
END_TEST

/* Both holders add to the cell, and the first is paused between its read and its write. */
static int64_t sum_after_a_pause(int cell, bool guarded)
{
    const char *lock = format_text("sum-%d", cell);
    const struct guarded_hold paused = hold_of(lock, cell, 5);
    claim_and_write(paused, 100);
    const int64_t seen = value_under(paused);

    const struct guarded_hold next = hold_of(lock, cell, 9);
    assert_passes(store->claim(connection, next));
    assert_passes(store->write(connection, next, value_under(next) + 10));

    if (guarded) {
        assert_stale(store->write(connection, paused, seen + 1));
    } else {
        store->write_unguarded(connection, paused, seen + 1);
    }
    return value_under(next);
}

START_TEST(a_paused_holder_undoes_a_write_only_without_the_guard)
{
    start(_i);
    ck_assert_int_eq(sum_after_a_pause(0, false), 101);
    ck_assert_int_eq(sum_after_a_pause(1, true), 110);
}
END_TEST

struct successor {
    pthread_t thread;
    struct guarded_hold hold;
    refusal refused;
    _Atomic bool done;
};

static void *claim_alone(void *argument)
{
    struct successor *next = argument;
    next->refused = store->claim(connection, next->hold);
    next->done = true;
    return NULL;
}

START_TEST(a_writer_frozen_inside_the_guard_never_lands_after_a_claim)
{
    start(_i);
    const struct guarded_hold five = hold_with(5);
    claim_and_write(five, 1);
    void *frozen = connect_to_store();
    store->begin_write(frozen, five, 2);

    struct successor next = {.hold = hold_with(9)};
    ck_assert(!pthread_create(&next.thread, NULL, claim_alone, &next));
    if (store->frozen_writer_blocks) {
        sleep_ms(100); /* time for a claim that wrongly does not wait */
        ck_assert(!next.done);
    } else {
        WAIT_UNTIL(next.done);
    }
    ck_assert(store->end_write(frozen) == store->frozen_writer_blocks);
    pthread_join(next.thread, NULL);
    disconnect(frozen);

    assert_passes(next.refused);
    ck_assert_int_eq(value_under(next.hold), store->frozen_writer_blocks ? 2 : 1);
    assert_shut_out(five);
}
END_TEST

/* In memory that all racers share. */
struct racer {
    pid_t pid; /* 0 for a thread */
    pthread_t thread;
    _Atomic bool ready;
    _Atomic int64_t token; /* it starts when it has one */
    _Atomic int64_t read;  /* the count that it found, or -1 */
    _Atomic int64_t writes;
};

/* Claims, reads the count, and counts on from there until it is refused. */
static void *run_racer(void *argument)
{
    struct racer *racer = argument;
    void *link = connect_to_store();
    racer->ready = true;
    WAIT_UNTIL_WITHIN((int64_t)RACERS * PATIENCE_MS, racer->token != 0);
    const struct guarded_hold hold = {"sale", 0, racer->token};
    int64_t count = -1;
    refusal refused = store->claim(link, hold);
    if (!refused && !(refused = store->read(link, hold, &count))) {
        racer->read = count;
    }
    while (!refused && !(refused = store->write(link, hold, ++count))) {
        racer->writes++;
        sleep_ms(1); /* SQLite has no queue: only a gap lets another writer in */
    }
    if (!strstr(refused, "stale")) {
        harness_fail("a racer was refused: %s", refused);
    }
    disconnect(link);
    return NULL;
}

static void launch(struct racer *racer)
{
    racer->read = -1;
    if (store->one_process) {
        ck_assert(!pthread_create(&racer->thread, NULL, run_racer, racer));
        return;
    }
    const pid_t pid = process_fork();
    if (pid == 0) {
        run_racer(racer);
        _exit(0);
    }
    racer->pid = pid;
}

static bool is_victim(int index)
{
    return !store->one_process && index % 4 == 1;
}

/* The racers get their tokens in groups of that size. The last of a group has the highest token so
 * far, so it must get to write. Victims die in the middle of a claim or of their writes. */
static void race(int group)
{
    struct racer *racers = mmap(NULL, RACERS * sizeof *racers, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(racers != MAP_FAILED);
    for (int i = 0; i < RACERS; i++) {
        launch(&racers[i]);
    }
    for (int i = 0; i < RACERS; i++) {
        WAIT_UNTIL(racers[i].ready);
    }
    for (int i = 0; i < RACERS; i++) {
        racers[i].token = hold_with(i + 1).token;
        if (i % group == group - 1) {
            WAIT_UNTIL(racers[i].writes > 0);
        }
        /* In one large group a victim dies two turns later, so that it has had time to begin. */
        const int victim = group == RACERS ? i - 2 : i;
        if (victim >= 0 && is_victim(victim)) {
            sleep_ms(2);
            process_kill(racers[victim].pid);
        }
    }
    const struct guarded_hold last = hold_with(RACERS + 1);
    assert_passes(store->claim(connection, last));
    const int64_t first_read = value_under(last);

    /* Each racer has read all that lower tokens were told was written. A victim's last write may
     * have landed without its knowing. */
    int64_t least = 0;
    int64_t most = 0;
    for (int i = 0; i < RACERS; i++) {
        const struct racer *racer = &racers[i];
        if (store->one_process) {
            pthread_join(racer->thread, NULL);
        } else if (!is_victim(i)) {
            ck_assert_int_eq(process_wait(racer->pid), 0);
        }
        if (racer->writes > 0) {
            ck_assert_int_ge(racer->read, least);
            ck_assert_int_le(racer->read, most);
            least = most = racer->read + racer->writes;
        }
        most += is_victim(i);
    }
    ck_assert_int_ge(first_read, least);
    ck_assert_int_le(first_read, most);
    ck_assert_int_eq(value_under(last), first_read);
}

START_TEST(sixteen_writers_that_start_at_once_lose_no_write_to_races_or_kills)
{
    start(_i);
    race(RACERS);
}
END_TEST

START_TEST(sixteen_writers_that_start_in_pairs_lose_no_write_to_races_or_kills)
{
    start(_i);
    race(2);
}
END_TEST

START_TEST(odd_names_stay_data_and_each_has_its_own_tokens)
{
    start(_i);
    const char *longest = memset(harness_alloc(LF_NAME_MAX + 1), 'n', LF_NAME_MAX);
    const char *const names[] = {"a",
                                 "A",
                                 "a ",
                                 "a/b",
                                 "7",
                                 "07",
                                 "'); DROP TABLE cells; --",
                                 "\"$$\\ %s %I {a} ../*",
                                 "line\r\n\033[2J\001",
                                 "caf\xc3\xa9",
                                 "cafe\xcc\x81",
                                 longest,
                                 "\xff\xfe"};
    const int count = (int)(sizeof names / sizeof *names) - store->names_must_be_utf8;
    struct guarded_hold holds[CELLS_MAX];
    /* Falling tokens: had two names one mark, the second would be refused. */
    for (int i = 0; i < count; i++) {
        const struct guarded_hold old = hold_of(names[i], i, 100 - 2 * i);
        claim_and_write(old, 0);
        holds[i] = hold_of(names[i], i, 101 - 2 * i);
        claim_and_write(holds[i], i);
        assert_stale(store->write(connection, old, -1));
    }
    for (int i = 0; i < count; i++) {
        ck_assert_int_eq(value_under(holds[i]), i);
    }
}
END_TEST

START_TEST(a_token_below_one_has_its_own_refusal)
{
    start(_i);
    const int64_t tokens[] = {0, -1, INT64_MIN};
    for (size_t i = 0; i < sizeof tokens / sizeof *tokens; i++) {
        const struct guarded_hold none = {"sale", 0, tokens[i]};
        ck_assert_contains(store->claim(connection, none), "exclusive");
        ck_assert_contains(store->write(connection, none, 1), "exclusive");
    }
    const struct guarded_hold first = hold_with(1);
    assert_passes(store->claim(connection, first));
    ck_assert_int_eq(value_under(first), 0);
}
END_TEST

START_TEST(a_stale_refusal_names_the_lock_both_tokens_and_the_cure_for_a_restore)
{
    start(_i);
    const struct guarded_hold old = hold_with(1205);
    const struct guarded_hold new = hold_with(3409);
    claim_and_write(new, 1);
    const refusal refusals[] = {store->claim(connection, old), store->write(connection, old, 2)};
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        if (store->mark) {
            ck_assert_contains(refusals[i], "restored");
            ck_assert_contains(refusals[i], "--bump-revision");
        }
        if (!store->constant_messages) {
            ck_assert_contains(refusals[i], old.lock);
            ck_assert_contains(refusals[i], format_text(" %" PRId64, old.token));
            ck_assert_contains(refusals[i], format_text(" %" PRId64, new.token));
        }
    }
}
END_TEST

START_TEST(tokens_are_exact_over_all_63_bits)
{
    start(_i);
    const int64_t highs[] = {10, INT64_C(1) << 32, (INT64_C(1) << 53) + 1, INT64_MAX};
    for (size_t i = 0; i < sizeof highs / sizeof *highs; i++) {
        claim_and_write(hold_with(highs[i] - 1), 1);
        claim_and_write(hold_with(highs[i]), 2);
        assert_shut_out(hold_with(highs[i] - 1));
        ck_assert_int_eq(store->mark(connection, hold_with(0)), highs[i]);
    }
}
END_TEST

START_TEST(a_reset_forgets_one_mark_and_keeps_the_data)
{
    start(_i);
    const struct guarded_hold other = hold_of("other", 1, 7);
    ck_assert_int_eq(store->mark(connection, other), 0);
    claim_and_write(other, 1);
    claim_and_write(hold_with(9), 42);

    const struct guarded_hold five = hold_with(5);
    store->reset(connection, five);
    ck_assert_int_eq(store->mark(connection, five), 0);
    ck_assert_int_eq(store->mark(connection, other), 7);
    assert_passes(store->claim(connection, five));
    ck_assert_int_eq(store->mark(connection, five), 5);
    ck_assert_int_eq(value_under(five), 42);
    assert_shut_out(hold_with(4));
}
END_TEST

START_TEST(a_damaged_mark_is_refused_until_it_is_reset)
{
    start(_i);
    const struct guarded_hold nine = hold_with(9);
    claim_and_write(nine, 42);
    store->damage(nine);
    int64_t value;
    ck_assert_contains(store->write(connection, nine, -1), "damaged");
    ck_assert_contains(store->read(connection, nine, &value), "damaged");
    ck_assert_contains(store->claim(connection, hold_with(12)), "damaged");

    const struct guarded_hold five = hold_with(5);
    store->reset(connection, five);
    assert_passes(store->claim(connection, five));
    ck_assert_int_eq(value_under(five), 42);
}
END_TEST

/* A restore sets etcd's revision back, and the operator advances it past the highest mark. */
START_TEST(after_a_restore_a_token_past_the_highest_mark_passes_everywhere)
{
    start(_i);
    ck_assert_int_eq(store->highest(connection), 0);
    const int64_t high = (INT64_C(1) << 53) + 1;
    const struct guarded_hold old[] = {{"a", 0, 900}, {"b", 1, high}, {"c", 2, high - 1}};
    for (int i = 0; i < 3; i++) {
        claim_and_write(old[i], i);
        assert_shut_out(hold_of(old[i].lock, i, 12));
    }
    const int64_t highest = store->highest(connection);
    ck_assert_int_eq(highest, high);
    for (int i = 0; i < 3; i++) {
        const struct guarded_hold new = hold_of(old[i].lock, i, highest + 1);
        assert_passes(store->claim(connection, new));
        ck_assert_int_eq(value_under(new), i);
        assert_shut_out(old[i]);
    }
}
END_TEST

void conformance_add(struct guarded_store added)
{
    if (store_count == STORES_MAX) {
        harness_fail("one program tests at most %d stores", STORES_MAX);
    }
    /* A loop of one turn is how Check hands a number to a test. */
    const int i = store_count++;
    stores[i] = added;
    TCase *tests = test_case(added.name);
    tcase_add_checked_fixture(tests, NULL, finish);
#define ADD(test) tcase_add_loop_test(tests, test, i, i + 1)
    ADD(equal_and_higher_tokens_pass_and_a_lower_one_is_refused);
    ADD(a_claim_alone_shuts_out_the_old_holder_across_a_restart);
    ADD(a_paused_holder_undoes_a_write_only_without_the_guard);
    ADD(a_writer_frozen_inside_the_guard_never_lands_after_a_claim);
    ADD(sixteen_writers_that_start_at_once_lose_no_write_to_races_or_kills);
    ADD(sixteen_writers_that_start_in_pairs_lose_no_write_to_races_or_kills);
    ADD(odd_names_stay_data_and_each_has_its_own_tokens);
    ADD(a_token_below_one_has_its_own_refusal);
    ADD(a_stale_refusal_names_the_lock_both_tokens_and_the_cure_for_a_restore);
    if (added.mark) {
        ADD(tokens_are_exact_over_all_63_bits);
        ADD(a_damaged_mark_is_refused_until_it_is_reset);
        ADD(after_a_restore_a_token_past_the_highest_mark_passes_everywhere);
        ADD(a_reset_forgets_one_mark_and_keeps_the_data);
    }
#undef ADD
}

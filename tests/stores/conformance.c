#include "conformance.h"

#include "harness/harness.h"
#include "leasefence-error.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define STORES_MAX 4
#define RACERS 4
#define ROUNDS 12

static struct store stores[STORES_MAX];
static int store_count;

static const struct store *store; /* the one under test */
static void *connection;          /* the main thread's */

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

static struct hold hold_of(const char *lock, int cell, int64_t token)
{
    return (struct hold){lock, cell, store->take_over ? store->take_over(lock) : token};
}

static struct hold hold_with(int64_t token)
{
    return hold_of("sale", 0, token);
}

#define assert_passes(call)                                                                        \
    do {                                                                                           \
        const refusal refused = (call);                                                            \
        ck_assert_msg(!refused, "%s was refused: %.1500s", #call, refused);                        \
    } while (0)

#define assert_stale(call) ck_assert_contains((call), "stale")

static int64_t value_under(struct hold hold)
{
    int64_t value = -1;
    assert_passes(store->read(connection, hold, &value));
    return value;
}

static void claim_and_write(struct hold hold, int64_t value)
{
    assert_passes(store->claim(connection, hold));
    assert_passes(store->write(connection, hold, value));
}

static void assert_shut_out(struct hold hold)
{
    int64_t value;
    assert_stale(store->write(connection, hold, -1));
    assert_stale(store->read(connection, hold, &value));
    assert_stale(store->claim(connection, hold));
}

START_TEST(equal_and_higher_tokens_pass_and_a_lower_one_is_refused)
{
    start(_i);
    const struct hold five = hold_with(5);
    claim_and_write(five, 1);
    claim_and_write(five, 2);
    ck_assert_int_eq(value_under(five), 2);
    const struct hold nine = hold_with(9);
    claim_and_write(nine, 3);
    assert_shut_out(five);
    ck_assert_int_eq(value_under(nine), 3);
}
END_TEST

START_TEST(a_claim_alone_shuts_out_the_old_holder_across_a_restart)
{
    start(_i);
    const struct hold five = hold_with(5);
    claim_and_write(five, 1);
    const struct hold nine = hold_with(9);
    assert_passes(store->claim(connection, nine));

    disconnect(connection);
    store->restart();
    connection = connect_to_store();

    assert_shut_out(five);
    ck_assert_int_eq(value_under(nine), 1);
    assert_passes(store->write(connection, nine, 2));
}
END_TEST

struct rival {
    pthread_t thread;
    void *connection;
    struct hold hold;
    pthread_barrier_t *barrier;
    _Atomic int64_t acknowledged; /* the last value that it wrote */
    refusal refused;
};

static void *claim_then_write_token(void *argument)
{
    struct rival *rival = argument;
    pthread_barrier_wait(rival->barrier);
    rival->refused = store->claim(rival->connection, rival->hold);
    if (!rival->refused) {
        rival->refused = store->write(rival->connection, rival->hold, rival->hold.token);
    }
    return NULL;
}

START_TEST(the_highest_of_racing_claims_wins)
{
    start(_i);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, RACERS);
    struct rival rivals[RACERS];
    for (int i = 0; i < RACERS; i++) {
        rivals[i] = (struct rival){.connection = connect_to_store(), .barrier = &barrier};
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < RACERS; i++) {
            rivals[i].hold = hold_with(round * RACERS + i + 1);
        }
        for (int i = 0; i < RACERS; i++) {
            struct rival *rival = &rivals[(round + i) % RACERS];
            ck_assert(!pthread_create(&rival->thread, NULL, claim_then_write_token, rival));
        }
        for (int i = 0; i < RACERS; i++) {
            pthread_join(rivals[i].thread, NULL);
        }

        const struct rival *highest = &rivals[RACERS - 1];
        assert_passes(highest->refused);
        for (const struct rival *rival = rivals; rival < highest; rival++) {
            if (rival->refused) {
                assert_stale(rival->refused);
            }
            assert_stale(store->write(connection, rival->hold, -1));
        }
        ck_assert_int_eq(value_under(highest->hold), highest->hold.token);
    }
    for (int i = 0; i < RACERS; i++) {
        disconnect(rivals[i].connection);
    }
}
END_TEST

static void *count_until_refused(void *argument)
{
    struct rival *rival = argument;
    while (
        !(rival->refused = store->write(rival->connection, rival->hold, rival->acknowledged + 1))) {
        /* SQLite has no queue: only a gap lets another writer in. */
        if (++rival->acknowledged % 8 == 0) {
            sleep_ms(1);
        }
    }
    return NULL;
}

START_TEST(a_new_holder_reads_the_last_write_of_the_stale_one)
{
    start(_i);
    struct rival old = {.connection = connect_to_store(), .hold = hold_with(1)};
    assert_passes(store->claim(connection, old.hold));
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t before = old.acknowledged;
        ck_assert(!pthread_create(&old.thread, NULL, count_until_refused, &old));
        WAIT_UNTIL(old.acknowledged > before);

        const struct hold next = hold_with(round + 2);
        assert_passes(store->claim(connection, next));
        const int64_t first_read = value_under(next);
        pthread_join(old.thread, NULL);

        assert_stale(old.refused);
        ck_assert_int_eq(first_read, old.acknowledged);
        ck_assert_int_eq(value_under(next), first_read);
        old.hold = next;
    }
    disconnect(old.connection);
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
    struct hold holds[CELLS_MAX];
    /* Falling tokens: had two names one mark, the second would be refused. */
    for (int i = 0; i < count; i++) {
        const struct hold old = hold_of(names[i], i, 100 - 2 * i);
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
        const struct hold none = {"sale", 0, tokens[i]};
        ck_assert_contains(store->claim(connection, none), "exclusive");
        ck_assert_contains(store->write(connection, none, 1), "exclusive");
    }
    const struct hold first = hold_with(1);
    assert_passes(store->claim(connection, first));
    ck_assert_int_eq(value_under(first), 0);
}
END_TEST

START_TEST(a_stale_refusal_names_the_lock_both_tokens_and_the_cure_for_a_restore)
{
    start(_i);
    const struct hold old = hold_with(1205);
    const struct hold new = hold_with(3409);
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
    const struct hold other = hold_of("other", 1, 7);
    ck_assert_int_eq(store->mark(connection, other), 0);
    claim_and_write(other, 1);
    claim_and_write(hold_with(9), 42);

    const struct hold five = hold_with(5);
    store->reset(connection, five);
    ck_assert_int_eq(store->mark(connection, five), 0);
    ck_assert_int_eq(store->mark(connection, other), 7);
    assert_passes(store->claim(connection, five));
    ck_assert_int_eq(store->mark(connection, five), 5);
    ck_assert_int_eq(value_under(five), 42);
    assert_shut_out(hold_with(4));
}
END_TEST

void conformance_add(struct store added)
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
    ADD(the_highest_of_racing_claims_wins);
    ADD(a_new_holder_reads_the_last_write_of_the_stale_one);
    ADD(odd_names_stay_data_and_each_has_its_own_tokens);
    ADD(a_token_below_one_has_its_own_refusal);
    ADD(a_stale_refusal_names_the_lock_both_tokens_and_the_cure_for_a_restore);
    if (added.mark) {
        ADD(tokens_are_exact_over_all_63_bits);
        ADD(a_reset_forgets_one_mark_and_keeps_the_data);
    }
#undef ADD
}

/* claim and fence in PostgreSQL: snapshots, transactions side by side, and frozen holders. */
#include "postgres-session.h"

#include <string.h>

#define BOUND_MS 300

static void shorten_bound(void)
{
    sql_ok(session("keeper"),
           format_text("UPDATE leasefence.settings SET bound = '%dms'", BOUND_MS));
}

static void assert_state(const char *mark, const char *items)
{
    PGconn *reader = session("writer");
    ck_assert_str_eq(sql_value(reader, "SELECT leasefence.mark('sale')"), mark);
    ck_assert_str_eq(sql_value(reader, "SELECT items FROM stock"), items);
}

/* A session that has claimed the token and sold an item, and has not committed. */
static PGconn *holder_at_work(PGconn *holder, const char *level, int token)
{
    sql_ok(holder, format_text("SELECT leasefence.claim('sale', %d)", token));
    begin_fenced(holder, level, token);
    sql_ok(holder, SELL);
    return holder;
}

START_TEST(each_refusal_has_its_own_sqlstate_and_aborts_the_transaction)
{
    PGconn *writer = session("writer");
    sql_fails(writer, FENCE(5), UNCLAIMED);
    sql_ok(writer, CLAIM(9));
    const char *const refusals[][2] = {{FENCE(5), STALE},
                                       {CLAIM(5), STALE},
                                       {FENCE(10), UNCLAIMED},
                                       {FENCE(0), NO_TOKEN},
                                       {FENCE(NULL), NO_TOKEN},
                                       {CLAIM(NULL), NO_TOKEN},
                                       {"SELECT leasefence.fence('other', 9)", UNCLAIMED},
                                       {"SELECT leasefence.fence(NULL, 9)", "22023"},
                                       {"SELECT leasefence.claim('', 9)", "22023"},
                                       {"SELECT leasefence.claim(repeat('n', 1025), 9)", "22023"}};
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        sql_ok(writer, format_text("BEGIN ISOLATION LEVEL %s; " SELL, isolation_level[_i]));
        sql_fails(writer, refusals[i][0], refusals[i][1]);
        sql_fails(writer, SELL, "25P02");
        sql_ok(writer, "COMMIT");
    }
    assert_state("9", "10");
}
END_TEST

START_TEST(a_snapshot_from_before_the_takeover_is_stale)
{
    PGconn *old = session("writer");
    sql_ok(old, CLAIM(5));
    sql_ok(old, format_text("BEGIN ISOLATION LEVEL %s; TABLE stock", isolation_level[_i]));
    sql_ok(session("writer"), CLAIM(9));
    sql_fails(old, FENCE(5), STALE);
}
END_TEST

START_TEST(a_snapshot_from_before_ones_own_claim_is_refused)
{
    PGconn *old = holder_at_work(session("writer"), isolation_level[_i], 5);
    PGconn *new = session("writer");
    sql_ok(new, format_text("BEGIN ISOLATION LEVEL %s; TABLE stock", isolation_level[_i]));
    sql_ok(old, "COMMIT");
    sql_ok(session("writer"), CLAIM(9));
    sql_fails(new, FENCE(9), UNCLAIMED);
}
END_TEST

START_TEST(a_claim_inside_the_work_does_not_open_the_fence)
{
    PGconn *writer = session("writer");
    const char *const claims[] = {CLAIM(9), "SAVEPOINT s; " CLAIM(9) "; RELEASE s"};
    for (size_t i = 0; i < sizeof claims / sizeof *claims; i++) {
        sql_ok(writer, format_text("BEGIN ISOLATION LEVEL %s; %s", isolation_level[_i], claims[i]));
        sql_fails(writer, FENCE(9), UNCLAIMED);
        ck_assert_contains(PQerrorMessage(writer), "not committed");
        sql_ok(writer, "ROLLBACK");
        sql_ok(writer, CLAIM(5));
    }
    assert_state("5", "10");
}
END_TEST

START_TEST(transactions_and_claims_with_one_token_run_side_by_side)
{
    PGconn *first = holder_at_work(session("writer"), isolation_level[_i], 5);
    PGconn *second = session("writer");
    sql_ok(second, "SET statement_timeout = '20s'");
    sql_ok(second, CLAIM(5));
    sql_ok(second, "SELECT leasefence.claim('other', 9)");
    begin_fenced(second, isolation_level[_i], 5);
    sql_ok(second, "COMMIT");
    sql_ok(first, "COMMIT");
    assert_state("5", "9");
}
END_TEST

START_TEST(a_claim_waits_for_running_work_and_lets_no_more_begin)
{
    PGconn *running = holder_at_work(session("writer"), isolation_level[_i], 5);
    PGconn *new = session("writer");
    PGconn *late = session("writer");
    sql_start_blocked(new, CLAIM(9));
    sql_start_blocked(late,
                      format_text("BEGIN ISOLATION LEVEL %s; " FENCE(5), isolation_level[_i]));
    sql_ok(running, FENCE(5) "; COMMIT");
    ck_assert_str_eq(sql_finish(new), "");
    ck_assert_str_eq(sql_finish(late), STALE);
    assert_state("9", "9");
}
END_TEST

START_TEST(serializable_work_does_not_conflict_with_claims_of_other_names)
{
    PGconn *worker = session("writer");
    sql_ok(worker, CLAIM(5) "; SELECT leasefence.claim('other', 5)");
    sql_ok(session("keeper"), "ANALYZE leasefence.marks");
    begin_fenced(worker, "SERIALIZABLE", 5);
    sql_ok(session("writer"), "BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE stock;"
                              "SELECT leasefence.claim('other', 9); COMMIT");
    sql_ok(worker, SELL "; COMMIT");
}
END_TEST

START_TEST(the_mark_is_safe_even_from_a_claim_that_misses_the_advisory_lock)
{
    sql_ok(session("keeper"), "CREATE OR REPLACE FUNCTION leasefence._gate(name text) RETURNS "
                              "bigint LANGUAGE sql RETURN pg_backend_pid()::bigint << 32");
    PGconn *old = holder_at_work(session("writer"), isolation_level[_i], 5);
    PGconn *new = session("writer");
    sql_start_blocked(new, CLAIM(9));
    sql_ok(old, "COMMIT");
    ck_assert_str_eq(sql_finish(new), "");
    assert_state("9", "9");
}
END_TEST

START_TEST(names_whose_advisory_keys_collide_keep_their_own_marks)
{
    sql_ok(session("keeper"), "CREATE OR REPLACE FUNCTION leasefence._gate(name text) RETURNS "
                              "bigint LANGUAGE sql RETURN -77");
    PGconn *writer = session("writer");
    sql_ok(writer, CLAIM(9) "; SELECT leasefence.claim('other', 5)");
    sql_ok(writer, FENCE(9) "; SELECT leasefence.fence('other', 5)");
    sql_fails(writer, FENCE(5), STALE);
    sql_fails(writer, "SELECT leasefence.fence('other', 9)", UNCLAIMED);
}
END_TEST

/* ---- Frozen holders. To the server, a client that does nothing is a frozen one. ---- */

static const struct {
    const char *sql;
    const char *wait_event;
} freezes[] = {
    {"SELECT 1", "ClientRead"},
    {"SELECT repeat('x', 10000) FROM generate_series(1, 100000)", "ClientWrite"},
    {"COPY stock FROM STDIN", "ClientRead"},
    {"COPY (SELECT repeat('x', 10000) FROM generate_series(1, 100000)) TO STDOUT", "ClientWrite"},
    {"SELECT pg_sleep(100)", "PgSleep"},
};

static void assert_claims_after_the_bound(PGconn *new)
{
    const int64_t began = now_ms();
    sql_ok(new, CLAIM(9));
    ck_assert_int_ge(now_ms() - began, BOUND_MS - 1);
    assert_state("9", "10");
}

START_TEST(a_frozen_holder_is_ended_after_the_bound)
{
    shorten_bound();
    PGconn *old = holder_at_work(session("writer"), "READ COMMITTED", 5);
    PGconn *root = session("postgres");
    const char *frozen = format_text("SELECT count(*) FROM pg_stat_activity WHERE pid = %d "
                                     "AND query = $$%s$$ AND wait_event = '%s'",
                                     PQbackendPID(old), freezes[_i].sql, freezes[_i].wait_event);
    ck_assert(PQsendQuery(old, freezes[_i].sql));
    WAIT_UNTIL(strcmp(sql_value(root, frozen), "1") == 0);

    assert_claims_after_the_bound(session("writer"));
    WAIT_UNTIL(!process_alive(PQbackendPID(old)));
}
END_TEST

START_TEST(a_frozen_holder_is_ended_behind_a_pooler)
{
    shorten_bound();
    PGconn *old = holder_at_work(session_on(&pooler, "writer"), isolation_level[_i], 5);
    assert_claims_after_the_bound(session_on(&pooler, "writer"));
    ck_assert_str_eq(sql_state(old, "COMMIT"), "lost");
}
END_TEST

START_TEST(a_statement_timeout_below_the_bound_does_not_save_a_frozen_holder)
{
    PGconn *old = holder_at_work(session("writer"), "READ COMMITTED", 5);
    PGconn *new = session("writer");
    sql_ok(new, "SET statement_timeout = '2s'");
    /* On a busy machine, one try may still be cancelled. */
    WAIT_UNTIL(!*sql_state(new, CLAIM(9)));
    ck_assert_str_eq(sql_state(old, "COMMIT"), "lost");
}
END_TEST

START_TEST(a_frozen_holder_is_ended_with_the_rights_of_the_owner_or_of_the_claimer)
{
    shorten_bound();
    postgres_run(&server,
                 _i ? "REVOKE pg_signal_backend FROM keeper"
                    : "CREATE ROLE other LOGIN; GRANT USAGE ON SCHEMA leasefence TO other");
    PGconn *old = holder_at_work(session("writer"), "READ COMMITTED", 5);
    assert_claims_after_the_bound(session(_i ? "writer" : "other"));
    ck_assert_str_eq(sql_state(old, "COMMIT"), "lost");
}
END_TEST

START_TEST(a_frozen_claim_is_ended_too)
{
    shorten_bound();
    PGconn *old = session("writer");
    sql_ok(old, "BEGIN; " CLAIM(5));
    assert_claims_after_the_bound(session("writer"));
    ck_assert_str_eq(sql_state(old, "COMMIT"), "lost");
}
END_TEST

START_TEST(a_claim_ends_every_stale_session_and_no_other)
{
    shorten_bound();
    PGconn *first = holder_at_work(session("writer"), "READ COMMITTED", 5);
    PGconn *second = session("writer");
    begin_fenced(second, "SERIALIZABLE", 5);
    PGconn *bystander = session("writer");
    sql_ok(bystander, "SELECT leasefence.claim('other', 5)");
    sql_ok(bystander, "BEGIN; SELECT leasefence.fence('other', 5), pg_advisory_xact_lock(5)");

    PGconn *new = session("writer");
    sql_ok(new, "SET lock_timeout = '1ms'; BEGIN");
    sql_ok(new, CLAIM(9));
    ck_assert_str_eq(sql_value(new, "SHOW lock_timeout"), "1ms");
    ck_assert_str_eq(sql_state(first, "COMMIT"), "lost");
    ck_assert_str_eq(sql_state(second, "COMMIT"), "lost");
    sql_ok(bystander, "COMMIT");
}
END_TEST

START_TEST(stale_and_equal_claims_leave_the_holder_alone)
{
    sql_ok(session("keeper"), "UPDATE leasefence.settings SET bound = '0'");
    PGconn *holder = holder_at_work(session("writer"), "READ COMMITTED", 9);
    sql_fails(session("writer"), CLAIM(5), STALE);
    sql_ok(session("writer"), CLAIM(9));
    sql_ok(holder, "COMMIT");
    assert_state("9", "9");
}
END_TEST

/* The three claims give up side by side, because that takes five seconds. */
START_TEST(a_claim_gives_up_on_sessions_that_it_must_not_or_cannot_end)
{
    shorten_bound();
    PGconn *behind = session("writer");
    sql_ok(behind, CLAIM(5));
    sql_ok(behind, "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE stock");
    PGconn *holder = holder_at_work(session("writer"), "READ COMMITTED", 9);
    ck_assert(PQsendQuery(behind, CLAIM(7)));

    PGconn *root = session("postgres");
    PGconn *after_root = session("writer");
    sql_ok(root, "SELECT leasefence.claim('root', 5), leasefence.claim('prepared', 5)");
    sql_ok(root, "BEGIN; SELECT leasefence.fence('prepared', 5); PREPARE TRANSACTION 'p'");
    sql_ok(root, "BEGIN; SELECT leasefence.fence('root', 5)");
    ck_assert(PQsendQuery(after_root, "SELECT leasefence.claim('root', 9)"));

    PGconn *after_prepared = session("writer");
    const char *state = sql_state(after_prepared, "SELECT leasefence.claim('prepared', 9)");
    sql_ok(session("postgres"), "ROLLBACK PREPARED 'p'");
    ck_assert_str_eq(state, "55P03");
    ck_assert_contains(PQerrorMessage(after_prepared), "a prepared transaction");

    ck_assert_str_eq(sql_finish(after_root), "55P03");
    ck_assert_contains(PQerrorMessage(after_root), format_text("process %d", PQbackendPID(root)));
    ck_assert_contains(PQerrorMessage(after_root), "pg_signal_backend");

    ck_assert_str_eq(sql_finish(behind), "55P03");
    sql_ok(holder, "COMMIT");
    assert_state("9", "9");
}
END_TEST

int main(void)
{
    servers_start();
    TCase *tests = database_case("isolation");
    const TTest *const at_each_level[] = {
        each_refusal_has_its_own_sqlstate_and_aborts_the_transaction,
        a_snapshot_from_before_the_takeover_is_stale,
        a_claim_inside_the_work_does_not_open_the_fence,
        transactions_and_claims_with_one_token_run_side_by_side,
        a_claim_waits_for_running_work_and_lets_no_more_begin,
        the_mark_is_safe_even_from_a_claim_that_misses_the_advisory_lock,
        a_frozen_holder_is_ended_behind_a_pooler,
        NULL};
    for (const TTest *const *test = at_each_level; *test; test++) {
        tcase_add_loop_test(tests, *test, 0, ISOLATION_LEVELS);
    }
    /* READ COMMITTED has no lasting snapshot. */
    tcase_add_loop_test(tests, a_snapshot_from_before_ones_own_claim_is_refused, 1,
                        ISOLATION_LEVELS);
    tcase_add_test(tests, serializable_work_does_not_conflict_with_claims_of_other_names);
    tcase_add_test(tests, names_whose_advisory_keys_collide_keep_their_own_marks);

    tests = database_case("frozen");
    tcase_add_loop_test(tests, a_frozen_holder_is_ended_after_the_bound, 0,
                        sizeof freezes / sizeof *freezes);
    tcase_add_test(tests, a_statement_timeout_below_the_bound_does_not_save_a_frozen_holder);
    tcase_add_loop_test(
        tests, a_frozen_holder_is_ended_with_the_rights_of_the_owner_or_of_the_claimer, 0, 2);
    tcase_add_test(tests, a_frozen_claim_is_ended_too);
    tcase_add_test(tests, a_claim_ends_every_stale_session_and_no_other);
    tcase_add_test(tests, stale_and_equal_claims_leave_the_holder_alone);
    tcase_add_test(tests, a_claim_gives_up_on_sessions_that_it_must_not_or_cannot_end);
    return test_run();
}

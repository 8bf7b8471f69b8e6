/* A lock for each row in PostgreSQL: protected rows, many names in a transaction, and pruning. */
#include "postgres-session.h"
#include "schema.h"

#include <string.h>

#define FENCE_1 "SELECT leasefence.fence('order/1', 9);"
#define FENCE_2 "SELECT leasefence.fence('order/2', 9);"
#define PROTECT "SELECT leasefence.protect_rows('orders', 'order/', 'id');"
#define CLAIM_ORDER(id, token) "SELECT leasefence.claim('order/" #id "', " #token ")"

static PGconn *writer;
static PGconn *keeper;

static void claim_two_orders(void)
{
    writer = session("writer");
    keeper = session("keeper");
    sql_ok(writer, CLAIM_ORDER(1, 9) ";" CLAIM_ORDER(2, 9));
}

static void protect_orders(void)
{
    sql_ok(writer, "CREATE TABLE orders (id serial PRIMARY KEY, paid int);"
                   "INSERT INTO orders (paid) VALUES (0);" PROTECT);
}

/* The statement passes behind both fences, and behind no fewer. */
static void assert_needs_fences(const char *first, const char *second, const char *sql)
{
    sql_fails(writer, format_text("%s %s", first, sql), UNFENCED);
    sql_fails(writer, format_text("%s %s", second, sql), UNFENCED);
    sql_ok(writer, format_text("BEGIN; %s %s %s; ROLLBACK", first, second, sql));
}

START_TEST(each_row_needs_the_fence_of_its_own_lock)
{
    protect_orders();
    sql_ok(writer, PROTECT);
    const char *const writes[] = {
        "UPDATE orders SET paid = 1", "DELETE FROM orders",
        "INSERT INTO orders VALUES (1) ON CONFLICT (id) DO UPDATE SET paid = 1"};
    for (size_t i = 0; i < sizeof writes / sizeof *writes; i++) {
        sql_fails(writer, format_text(FENCE_2 "%s", writes[i]), UNFENCED);
        ck_assert_contains(PQerrorMessage(writer), "\"order/1\"");
        sql_ok(writer, format_text("BEGIN;" FENCE_1 "%s; ROLLBACK", writes[i]));
    }
    assert_needs_fences(FENCE_1, FENCE_2, "UPDATE orders SET id = 2");
    sql_ok(writer, FENCE_2 "INSERT INTO orders (paid) VALUES (0)");
    sql_fails(writer, FENCE_2 "INSERT INTO orders (paid) VALUES (0)", UNFENCED);
    assert_needs_fences(FENCE_1, FENCE_2, "UPDATE orders SET paid = 1");
    sql_fails(writer, FENCE_1 FENCE_2 "TRUNCATE orders", UNFENCED);

    sql_ok(writer, CLAIM_ORDER(1, 12));
    sql_fails(writer, FENCE_1, STALE);
    sql_ok(writer, FENCE_2 "DELETE FROM orders WHERE id = 2");
    sql_ok(writer, "SELECT leasefence.unprotect_rows('orders', 'order/'); TRUNCATE orders");
}
END_TEST

START_TEST(a_cascade_a_renamed_key_and_a_dump_keep_the_rows_protected)
{
    sql_ok(writer, "CREATE TABLE buyers (id int PRIMARY KEY); INSERT INTO buyers VALUES (7);"
                   "CREATE TABLE orders (id int, buyer int REFERENCES buyers ON DELETE CASCADE);"
                   "INSERT INTO orders VALUES (1, 7), (2, 7);" PROTECT
                   "ALTER TABLE orders RENAME id TO number");
    sql_fails(writer, "ALTER TABLE orders DROP number", "2BP01");
    process_run(argv_join(ARGV("bash", "-o", "pipefail", "-c",
                               "dump=$(pg_dump --clean -d \"$0\") && \"$@\" <<<\"$dump\"",
                               postgres_conninfo(&server, "postgres")),
                          postgres_psql(&server, "postgres")),
                NULL);
    assert_needs_fences(FENCE_1, FENCE_2, "DELETE FROM buyers");
    ck_assert_str_eq(sql_value(writer, "SELECT count(*) FROM leasefence.mend()"), "0");
}
END_TEST

START_TEST(a_key_is_data_and_has_one_text)
{
    sql_ok(writer, "CREATE TABLE odd (\"k'\"\"%s\" text, day date);"
                   "SELECT leasefence.protect_rows('odd', 'it''s %I/', 'k''\"%s');"
                   "SELECT leasefence.claim(E'it''s %I/caf\xc3\xa9\\n\"', 9)");
    const char *fence = "SELECT leasefence.fence(E'it''s %I/caf\xc3\xa9\\n\"', 9)";
    sql_ok(writer, format_text("%s; INSERT INTO odd VALUES (E'caf\xc3\xa9\\n\"')", fence));
    sql_fails(writer, format_text("%s; INSERT INTO odd VALUES ('caf\xc3\xa9')", fence), UNFENCED);
    sql_fails(writer, format_text("%s; INSERT INTO odd VALUES (NULL)", fence), UNFENCED);
    sql_fails(writer, "SELECT leasefence.protect_rows('odd', 'day/', 'day')", "42804");
    sql_fails(writer, "SELECT leasefence.protect_rows('odd', 'day/', 'night')", "42703");
}
END_TEST

START_TEST(later_partitions_and_children_are_protected)
{
    if (_i) {
        sql_ok(keeper, "DROP SCHEMA leasefence CASCADE");
        postgres_install_guard(&server, "postgres");
        postgres_run(&server, "GRANT USAGE ON SCHEMA leasefence TO writer");
        claim_two_orders();
    }
    const char *mend = _i ? "" : "SELECT leasefence.mend()";
    protect_orders();
    sql_ok(writer, "CREATE TABLE child () INHERITS (orders)");
    if (!_i) {
        postgres_install_guard(&server, "postgres");
    }
    assert_needs_fences(FENCE_1, FENCE_2, "INSERT INTO child VALUES (1), (2)");

    sql_ok(writer, "DROP TABLE child; ALTER TABLE orders RENAME TO early;"
                   "CREATE TABLE orders (id int, paid int) PARTITION BY LIST (id);" PROTECT
                   "ALTER TABLE orders ATTACH PARTITION early FOR VALUES IN (1)");
    sql_ok(writer, format_text("CREATE TABLE late PARTITION OF orders DEFAULT; %s", mend));
    assert_needs_fences(FENCE_1, FENCE_2, "UPDATE orders SET id = 2");
    sql_fails(writer, "TRUNCATE late", UNFENCED);
    sql_fails(writer, "SELECT leasefence.unprotect_rows('late', 'order/')", "2BP01");

    sql_ok(writer, "ALTER TABLE late DISABLE TRIGGER USER; SELECT leasefence.mend()");
    sql_fails(writer, "INSERT INTO late VALUES (2)", UNFENCED);
    sql_ok(writer, "ALTER TABLE orders DETACH PARTITION late; TRUNCATE late;"
                   "SELECT leasefence.unprotect_rows('orders', 'order/'); DELETE FROM early");
}
END_TEST

static const char *for_names(const char *call, int first, int last)
{
    return format_text("SELECT leasefence.%s('order/' || id, 9) FROM generate_series(%d, %d) AS id",
                       call, first, last);
}

START_TEST(a_transaction_takes_3200_names_and_refuses_one_more)
{
    protect_orders();
    sql_ok(writer, for_names("claim", 1, 3202));
    sql_ok(writer, format_text("BEGIN; %s", for_names("fence", 1, 3200)));
    sql_ok(writer, FENCE_1 "INSERT INTO orders SELECT generate_series(2, 3200)");
    sql_fails(writer, for_names("fence", 3201, 3201), "LF006");
    ck_assert_contains(PQerrorMessage(writer), "at most 3200 names");
    sql_ok(writer, "ROLLBACK;" FENCE_1);
    sql_fails(writer, for_names("claim", 4000, 14000), "LF006");
}
END_TEST

/* ---- Pruning ---- */

static const char *prune(const char *prefix, int through)
{
    return sql_value(keeper, format_text("CALL leasefence.prune('%s', %d)", prefix, through));
}

START_TEST(the_floor_stands_in_for_pruned_marks_under_either_script)
{
    protect_orders();
    sql_ok(writer, CLAIM(3) ";" CLAIM_ORDER(3, 20) ";" CLAIM_ORDER(4, 7));
    sql_fails(writer, "CALL leasefence.prune('order/', 15)", FORBIDDEN);
    ck_assert_str_eq(prune("order/", 15), "3");
    sql_fails(writer, "SELECT leasefence.fence('order/1', 5)", STALE);
    /* Either the floor's trigger or the check in today's claim is enough. */
    sql_ok(keeper,
           _i ? file_text(RELEASED_GUARD) : "ALTER TABLE leasefence.marks DISABLE TRIGGER USER");
    sql_fails(writer, CLAIM_ORDER(1, 8), STALE);
    ck_assert_contains(PQerrorMessage(writer), "marks up to 9 were pruned");
    sql_fails(writer, CLAIM_ORDER(99, 8), STALE);
    sql_fails(writer, FENCE_1, UNCLAIMED);
    sql_ok(writer, FENCE(3) ";" CLAIM(4) ";" CLAIM_ORDER(1, 9));
    sql_ok(writer, FENCE_1 "DELETE FROM orders");

    ck_assert_str_eq(prune("sale", 4), "1");
    sql_fails(writer, CLAIM_ORDER(2, 8), STALE);
    ck_assert_str_eq(prune("", 1000), "2");
    ck_assert_str_eq(sql_value(writer, "SELECT leasefence.highest_mark()"), "20");
    sql_ok(keeper, "SELECT leasefence.reset(name) FROM leasefence.marks");
    ck_assert_str_eq(sql_value(writer, "SELECT leasefence.highest_mark()"), "");
    sql_ok(writer, CLAIM_ORDER(2, 1));
}
END_TEST

START_TEST(a_snapshot_from_before_a_prune_admits_no_stale_token)
{
    for (int id = 5; id <= 6; id++) { /* without a floor, and with one */
        PGconn *old = session("writer");
        sql_ok(old, format_text("BEGIN ISOLATION LEVEL %s; TABLE stock", isolation_level[_i]));
        sql_ok(writer, format_text("SELECT leasefence.claim('order/%d', %d)", id, 10 * id));
        prune("order/", 100);
        sql_fails(old, format_text("SELECT leasefence.claim('order/%d', %d)", id, 10 * id - 1),
                  _i ? "40001" : STALE);
    }
}
END_TEST

START_TEST(a_prune_goes_through_every_batch_and_skips_a_mark_in_use)
{
    sql_ok(keeper, "INSERT INTO leasefence.marks (name, token, claimed_at) "
                   "SELECT 'order/' || id, 5, '2000-01-01' FROM generate_series(3, 10500) AS id");
    sql_ok(writer, "BEGIN;" FENCE_1);
    ck_assert_str_eq(prune("order/", 9), "10499");
    sql_ok(writer, FENCE_1 "COMMIT");
}
END_TEST

START_TEST(the_manuals_examples_work)
{
    sql_ok(writer, "CREATE TABLE orders AS SELECT 42 AS id, false AS paid");
    const char *page = TEST_SOURCE_DIR "/docs/fencing-postgres.md";
    const char *const *psql = postgres_psql(&server, "postgres");
    const char *const *run = ARGV("sh", "-c", "printf %s \"$0\" | \"$@\"");
    const char *pay = manual_block(page, "A lock for each row", 0);
    process_run(argv_join(run, argv_join(ARGV(pay), psql)), NULL);
    ck_assert_str_eq(sql_value(writer, "SELECT paid FROM orders"), "t");
    sql_ok(keeper, "UPDATE leasefence.marks SET claimed_at = '2000-01-01' WHERE token = 9");
    const char *pruning = manual_block(page, "Pruning marks", 0);
    ck_assert_str_eq(process_run(argv_join(run, argv_join(ARGV(pruning), psql)), NULL), "2\n");
}
END_TEST

int main(void)
{
    servers_start();
    TCase *tests = database_case("rows");
    tcase_add_checked_fixture(tests, claim_two_orders, NULL);
    tcase_add_test(tests, each_row_needs_the_fence_of_its_own_lock);
    tcase_add_test(tests, a_cascade_a_renamed_key_and_a_dump_keep_the_rows_protected);
    tcase_add_test(tests, a_key_is_data_and_has_one_text);
    tcase_add_loop_test(tests, later_partitions_and_children_are_protected, 0, 2);
    tcase_add_test(tests, a_transaction_takes_3200_names_and_refuses_one_more);
    tcase_add_loop_test(tests, the_floor_stands_in_for_pruned_marks_under_either_script, 0, 2);
    tcase_add_loop_test(tests, a_snapshot_from_before_a_prune_admits_no_stale_token, 0,
                        ISOLATION_LEVELS);
    tcase_add_test(tests, a_prune_goes_through_every_batch_and_skips_a_mark_in_use);
    tcase_add_test(tests, the_manuals_examples_work);
    return test_run();
}

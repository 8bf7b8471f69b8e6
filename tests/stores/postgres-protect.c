/* Protected tables in PostgreSQL, with their children and partitions. */
#include "postgres-session.h"

#include <string.h>

#define FENCED(sql) "SELECT leasefence.fence('sale', 9); " sql
#define ORDERS                                                                                     \
    "CREATE TABLE orders (day int) PARTITION BY LIST (day);"                                       \
    "CREATE TABLE early PARTITION OF orders FOR VALUES IN (1);"

static PGconn *writer;

static void protect_stock(void)
{
    writer = session("writer");
    sql_ok(writer, "SELECT leasefence.protect('stock', 'sale'), leasefence.claim('sale', 9)");
}

START_TEST(every_kind_of_write_needs_the_fence)
{
    sql_ok(writer, format_text("SET default_transaction_isolation = '%s'", isolation_level[_i]));
    sql_ok(writer, "CREATE VIEW shelf AS TABLE stock");
    assert_needs_the_fence(writer, SELL);
    assert_needs_the_fence(writer, "INSERT INTO stock VALUES (1) ON CONFLICT DO NOTHING");
    assert_needs_the_fence(writer, "UPDATE shelf SET items = items + 1");
    assert_needs_the_fence(writer,
                           "WITH gone AS (DELETE FROM stock WHERE items = 2 RETURNING 1) SELECT 1");
    assert_needs_the_fence(writer, "DELETE FROM stock WHERE false");
    if (PQserverVersion(writer) >= 150000) {
        assert_needs_the_fence(writer, "MERGE INTO stock USING (SELECT) AS one ON true "
                                       "WHEN MATCHED THEN UPDATE SET items = items");
    }
    ck_assert_str_eq(sql_value(writer, "SELECT string_agg(items::text, ',') FROM stock"), "10");
    assert_needs_the_fence(writer, "TRUNCATE stock");
    ck_assert_contains(PQerrorMessage(writer), "public.stock is protected by lock \"sale\"");
}
END_TEST

static const char *copy_a_row(void)
{
    PQclear(PQexec(writer, "COPY stock FROM STDIN"));
    PQputCopyData(writer, "1\n", 2);
    PQputCopyEnd(writer, NULL);
    return sql_finish(writer);
}

START_TEST(copy_needs_the_fence)
{
    ck_assert_str_eq(copy_a_row(), UNFENCED);
    begin_fenced(writer, "READ COMMITTED", 9);
    ck_assert_str_eq(copy_a_row(), "");
    ck_assert_str_eq(sql_value(writer, "SELECT sum(items) FROM stock"), "11");
}
END_TEST

START_TEST(a_rollback_to_a_savepoint_undoes_the_fence)
{
    sql_ok(writer, "BEGIN; SAVEPOINT s; " FENCED(SELL) "; ROLLBACK TO s");
    sql_fails(writer, SELL, UNFENCED);
    sql_ok(writer, "ROLLBACK TO s");
    sql_ok(session("writer"), "SELECT leasefence.claim('sale', 12)");
    sql_fails(writer, "SELECT leasefence.fence('sale', 9)", STALE);
    sql_ok(writer, "ROLLBACK TO s");
    sql_fails(writer, SELL, UNFENCED);
    sql_ok(writer, "ROLLBACK TO s; SELECT leasefence.fence('sale', 12); RELEASE s; " SELL);
}
END_TEST

START_TEST(the_fence_of_another_lock_does_not_do)
{
    sql_ok(writer, "SELECT leasefence.claim('other', 9)");
    sql_fails(writer, "SELECT leasefence.fence('other', 9); " SELL, UNFENCED);
    sql_ok(writer, "SELECT leasefence.protect('stock', 'other')");
    sql_fails(writer, FENCED(SELL), UNFENCED);
    sql_ok(writer, "SELECT leasefence.fence('other', 9); " FENCED(SELL));
    sql_ok(writer, "SELECT leasefence.unprotect('stock', 'sale')");
    sql_ok(writer, "SELECT leasefence.fence('other', 9); " SELL);
}
END_TEST

START_TEST(a_forged_or_kept_setting_lets_no_stale_write_through)
{
    sql_ok(writer, FENCED("SELECT set_config(name, current_setting(name), false) "
                          "FROM leasefence._note_setting('sale') AS name"));
    sql_fails(writer, SELL, UNFENCED);
    const char *forge = "SELECT set_config(leasefence._note_setting('sale'), "
                        "leasefence._note_start('sale') || 5, true)";
    sql_fails(writer, format_text("%s; " SELL, forge), UNFENCED);
    sql_fails(writer, format_text("%s; TRUNCATE stock", forge), UNFENCED);
    sql_fails(writer,
              "SELECT set_config('leasefence.passed', "
              "json_build_object(pg_current_xact_id() || ' sale', 5)::text, true); " SELL,
              UNFENCED);
    sql_fails(writer, "SELECT leasefence.claim('sale', 12); " SELL, UNFENCED);
}
END_TEST

START_TEST(a_pooled_connection_keeps_no_fence_for_the_next_client)
{
    PGconn *fenced = session_on(&pooler, "writer");
    PGconn *forgetful = session_on(&pooler, "writer");
    const char *backend = sql_value(fenced, FENCED(SELL "; SELECT pg_backend_pid()"));
    sql_fails(forgetful, SELL, UNFENCED);
    ck_assert_str_eq(sql_value(forgetful, "SELECT pg_backend_pid()"), backend);
    ck_assert_str_eq(sql_value(writer, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"),
                     "0");
}
END_TEST

START_TEST(partitions_are_protected_with_their_parent)
{
    sql_ok(writer,
           "CREATE TABLE orders (day int) PARTITION BY LIST (day);"
           "CREATE TABLE early PARTITION OF orders FOR VALUES IN (1) PARTITION BY LIST (day);"
           "CREATE TABLE earliest PARTITION OF early DEFAULT;"
           "SELECT leasefence.protect('earliest', 'sale');"
           "SELECT leasefence.protect('orders', 'sale');"
           "CREATE TABLE later PARTITION OF orders FOR VALUES IN (2)");
    assert_needs_the_fence(writer, "INSERT INTO orders VALUES (1)");
    assert_needs_the_fence(writer, "INSERT INTO earliest VALUES (1)");
    assert_needs_the_fence(writer, "INSERT INTO later VALUES (2)");
    assert_needs_the_fence(writer, "UPDATE orders SET day = 3 - day");
    assert_needs_the_fence(writer, "TRUNCATE earliest");
    sql_ok(writer, "SELECT leasefence.protect('orders', 'sale')");
    assert_needs_the_fence(writer, "TRUNCATE later");
    sql_ok(writer, "SELECT leasefence.unprotect('orders', 'sale')");
    sql_ok(writer, "INSERT INTO orders VALUES (1), (2); TRUNCATE earliest, later");
}
END_TEST

START_TEST(a_write_through_an_unprotected_parent_or_a_cascade_needs_the_fence)
{
    sql_ok(writer, "CREATE TABLE goods (items int); ALTER TABLE stock INHERIT goods;"
                   "CREATE TABLE sizes (size int PRIMARY KEY); INSERT INTO sizes VALUES (10);"
                   "ALTER TABLE stock ADD FOREIGN KEY (items) REFERENCES sizes ON UPDATE CASCADE");
    assert_needs_the_fence(writer, "UPDATE goods SET items = items");
    assert_needs_the_fence(writer, "UPDATE sizes SET size = size + 1");
    assert_needs_the_fence(writer, "TRUNCATE goods");
    assert_needs_the_fence(writer, "TRUNCATE sizes CASCADE");
}
END_TEST

START_TEST(protect_takes_odd_names_as_data_and_only_tables)
{
#define ODD_TABLE "\"a \"\"%s\"\"; --\""
#define ODD_LOCK "encode('\\x27293b5c0aff2549'::bytea, 'escape')"
    sql_ok(writer, "CREATE TABLE " ODD_TABLE " (n int);"
                   "SELECT leasefence.protect('" ODD_TABLE "', " ODD_LOCK ");"
                   "SELECT leasefence.claim(" ODD_LOCK ", 5)");
    sql_fails(writer, "INSERT INTO " ODD_TABLE " VALUES (1)", UNFENCED);
    sql_ok(writer,
           "SELECT leasefence.fence(" ODD_LOCK ", 5); INSERT INTO " ODD_TABLE " VALUES (1)");
    sql_fails(writer, "SELECT leasefence.protect('pg_locks', 'sale')", "42809");
    sql_fails(writer, "SELECT leasefence.protect(NULL, 'sale')", "42809");
    sql_fails(writer, "SELECT leasefence.protect('leasefence.marks', 'sale')", FORBIDDEN);
}
END_TEST

static const char *const name_types[] = {
    "varchar(9)", "char(9)", "name", "citext", "text COLLATE \"POSIX\"", "text COLLATE caseless",
};

START_TEST(a_name_may_come_from_any_text_expression)
{
    sql_ok(session("postgres"), "CREATE EXTENSION IF NOT EXISTS citext");
    if (strstr(name_types[_i], "caseless")) {
        sql_ok(writer, "CREATE COLLATION caseless (provider = icu, deterministic = false, "
                       "locale = '@colStrength=secondary')");
    }
    sql_ok(writer, format_text("CREATE TABLE locks (n %s); INSERT INTO locks VALUES ('Sale');"
                               "GRANT SELECT ON locks TO keeper;" ORDERS,
                               name_types[_i]));
    sql_ok(writer, "SELECT leasefence.protect('orders', n), leasefence.protect('orders', n),"
                   "leasefence.claim(n, 5) FROM locks");
    sql_fails(writer, FENCED("TRUNCATE early"), UNFENCED);
    sql_ok(writer, "SELECT leasefence.fence(n, 5) FROM locks; TRUNCATE early");
    sql_fails(writer, "SELECT leasefence.fence(n, 4) FROM locks", STALE);
    ck_assert_str_eq(sql_value(writer, "SELECT leasefence.mark(n) FROM locks"), "5");
    sql_ok(writer, "SELECT leasefence.unprotect('orders', n), leasefence.unprotect('stock', n) "
                   "FROM locks; TRUNCATE early");
    ck_assert_str_eq(sql_value(session("keeper"), "SELECT leasefence.reset(n) FROM locks"), "t");
    assert_needs_the_fence(writer, SELL);
}
END_TEST

/* ---- Tables that join or leave a protected one ---- */

#define MEND "SELECT string_agg(\"table\" || ' ' || name, ',') FROM leasefence.mend()"

static void protect_orders(void)
{
    sql_ok(writer, ORDERS "SELECT leasefence.protect('orders', 'sale')");
}

static void install_as_superuser(void)
{
    sql_ok(session("postgres"), "DROP SCHEMA leasefence CASCADE");
    postgres_install_guard(&server, "postgres");
    sql_ok(session("postgres"), "GRANT USAGE ON SCHEMA leasefence TO writer");
    protect_stock();
}

/* Each makes a table "later" below a protected one. */
static const char *const additions[] = {
    "CREATE TABLE later () INHERITS (stock)",
    "CREATE TABLE later (items int); ALTER TABLE later INHERIT stock",
    ("CREATE TABLE middle (items int); CREATE TABLE later () INHERITS (middle);"
     "ALTER TABLE middle INHERIT stock"),
    "CREATE TABLE later PARTITION OF orders FOR VALUES IN (2)",
    "CREATE TABLE later (day int); ALTER TABLE orders ATTACH PARTITION later DEFAULT",
    ("BEGIN; SAVEPOINT s; CREATE TABLE middle PARTITION OF orders DEFAULT PARTITION BY LIST (day);"
     "CREATE TABLE later PARTITION OF middle DEFAULT; COMMIT"),
};

static void assert_later_needs_the_fence(void)
{
    assert_needs_the_fence(writer, "INSERT INTO later VALUES (2)");
    assert_needs_the_fence(writer, "TRUNCATE later");
    ck_assert_str_eq(sql_value(writer, MEND), "");
}

START_TEST(a_superusers_guard_covers_a_later_table_at_once)
{
    install_as_superuser();
    protect_orders();
    sql_ok(writer, additions[_i]);
    assert_later_needs_the_fence();
}
END_TEST

START_TEST(mend_finds_and_covers_a_later_table)
{
    protect_orders();
    sql_ok(writer, additions[_i]);
    sql_fails(session("keeper"), MEND, FORBIDDEN);
    ck_assert_contains(sql_value(writer, MEND), "later sale");
    assert_later_needs_the_fence();
}
END_TEST

START_TEST(mend_restores_triggers_that_were_disabled_or_dropped)
{
    sql_ok(writer, _i ? "DROP TRIGGER leasefence_1f7101fe71011ba0_statement ON stock"
                      : "ALTER TABLE stock DISABLE TRIGGER USER");
    ck_assert_str_eq(sql_value(writer, MEND), "stock sale");
    assert_needs_the_fence(writer, "TRUNCATE stock");
}
END_TEST

START_TEST(a_protected_table_can_become_a_partition_of_its_successor)
{
    protect_orders();
    sql_ok(writer,
           "ALTER TABLE orders RENAME TO old_orders;"
           "CREATE TABLE orders (day int) PARTITION BY LIST (day);"
           "CREATE TABLE later (day int);"
           "SELECT leasefence.protect('orders', 'sale'), leasefence.protect('later', 'sale');"
           "ALTER TABLE orders ATTACH PARTITION old_orders FOR VALUES IN (1);"
           "ALTER TABLE orders ATTACH PARTITION later DEFAULT");
    assert_later_needs_the_fence();
    sql_ok(writer, "SELECT leasefence.unprotect('orders', 'sale');"
                   "INSERT INTO orders VALUES (1), (2)");
}
END_TEST

START_TEST(a_detached_partition_is_protected_until_it_or_its_former_parent_is_unprotected)
{
    protect_orders();
    sql_fails(writer, "SELECT leasefence.unprotect('early', 'sale')", "2BP01");
    ck_assert_contains(PQerrorMessage(writer),
                       "public.early is protected by lock \"sale\" through");
    sql_ok(writer, "CREATE TABLE later PARTITION OF orders DEFAULT;" MEND ";"
                   "ALTER TABLE orders RENAME TO renamed;"
                   "ALTER TABLE renamed DETACH PARTITION early;"
                   "ALTER TABLE renamed DETACH PARTITION later;"
                   "SELECT leasefence.unprotect('stock', 'sale')");
    assert_needs_the_fence(writer, "INSERT INTO early VALUES (1)");
    sql_ok(writer, "SELECT leasefence.unprotect('early', 'sale'); INSERT INTO early VALUES (1)");
    assert_needs_the_fence(writer, "INSERT INTO later VALUES (1)");
    sql_ok(writer, "SELECT leasefence.unprotect('renamed', 'sale'); INSERT INTO later VALUES (1)");
}
END_TEST

START_TEST(unprotect_spares_a_child_that_has_another_reason_to_be_protected)
{
    sql_ok(writer,
           "CREATE TABLE goods (items int); CREATE TABLE twice () INHERITS (goods, stock);"
           "CREATE TABLE former () INHERITS (goods);"
           "SELECT leasefence.protect('goods', 'sale'); ALTER TABLE former NO INHERIT goods;"
           "SELECT leasefence.protect('former', 'sale');"
           "SELECT leasefence.unprotect('goods', 'sale'); INSERT INTO goods VALUES (1)");
    assert_needs_the_fence(writer, "INSERT INTO twice VALUES (1)");
    assert_needs_the_fence(writer, "INSERT INTO former VALUES (1)");
}
END_TEST

START_TEST(a_foreign_partition_is_refused_by_name)
{
#define ABROAD "CREATE FOREIGN TABLE abroad PARTITION OF orders DEFAULT SERVER far"
    install_as_superuser();
    sql_ok(session("postgres"), "CREATE FOREIGN DATA WRAPPER nowhere;"
                                "CREATE SERVER far FOREIGN DATA WRAPPER nowhere;"
                                "GRANT USAGE ON FOREIGN SERVER far TO writer");
    sql_ok(writer, ORDERS ABROAD);
    sql_fails(writer, "SELECT leasefence.protect('orders', 'sale')", "42809");
    ck_assert_contains(PQerrorMessage(writer), "foreign table public.abroad");
    sql_ok(writer, "DROP FOREIGN TABLE abroad; SELECT leasefence.protect('orders', 'sale')");
    sql_fails(writer, ABROAD, "42809");
    ck_assert_contains(PQerrorMessage(writer), "foreign table public.abroad");
}
END_TEST

int main(void)
{
    servers_start();
    TCase *tests = database_case("protect");
    tcase_add_checked_fixture(tests, protect_stock, NULL);
    tcase_add_loop_test(tests, every_kind_of_write_needs_the_fence, 0, ISOLATION_LEVELS);
    tcase_add_test(tests, copy_needs_the_fence);
    tcase_add_test(tests, a_rollback_to_a_savepoint_undoes_the_fence);
    tcase_add_test(tests, the_fence_of_another_lock_does_not_do);
    tcase_add_test(tests, a_forged_or_kept_setting_lets_no_stale_write_through);
    tcase_add_test(tests, a_pooled_connection_keeps_no_fence_for_the_next_client);
    tcase_add_test(tests, partitions_are_protected_with_their_parent);
    tcase_add_test(tests, a_write_through_an_unprotected_parent_or_a_cascade_needs_the_fence);
    tcase_add_test(tests, protect_takes_odd_names_as_data_and_only_tables);
    tcase_add_loop_test(tests, a_name_may_come_from_any_text_expression, 0,
                        sizeof name_types / sizeof *name_types);

    tests = database_case("family");
    tcase_add_checked_fixture(tests, protect_stock, NULL);
    const int count = sizeof additions / sizeof *additions;
    tcase_add_loop_test(tests, a_superusers_guard_covers_a_later_table_at_once, 0, count);
    tcase_add_loop_test(tests, mend_finds_and_covers_a_later_table, 0, count);
    tcase_add_loop_test(tests, mend_restores_triggers_that_were_disabled_or_dropped, 0, 2);
    tcase_add_test(tests, a_protected_table_can_become_a_partition_of_its_successor);
    tcase_add_test(tests,
                   a_detached_partition_is_protected_until_it_or_its_former_parent_is_unprotected);
    tcase_add_test(tests, unprotect_spares_a_child_that_has_another_reason_to_be_protected);
    tcase_add_test(tests, a_foreign_partition_is_refused_by_name);
    return test_run();
}

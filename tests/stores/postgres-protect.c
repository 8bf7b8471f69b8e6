/* Protected tables in PostgreSQL, what a writer's role can and cannot do, and the installation. */
#include "postgres-session.h"
#include "schema.h"

#define FENCED(sql) "SELECT leasefence.fence('sale', 9); " sql
#define SELL "UPDATE stock SET items = items - 1"

static PGconn *writer;

static void protect_stock(void)
{
    writer = session("writer");
    sql_ok(writer, "SELECT leasefence.protect('stock', 'sale'), leasefence.claim('sale', 9)");
}

static void assert_needs_the_fence(const char *sql)
{
    sql_fails(writer, sql, UNFENCED);
    sql_ok(writer, format_text(FENCED("%s"), sql));
    sql_fails(writer, sql, UNFENCED);
}

START_TEST(every_kind_of_write_needs_the_fence)
{
    sql_ok(writer, format_text("SET default_transaction_isolation = '%s'", isolation_level[_i]));
    sql_ok(writer, "CREATE VIEW shelf AS TABLE stock");
    assert_needs_the_fence(SELL);
    assert_needs_the_fence("INSERT INTO stock VALUES (1) ON CONFLICT DO NOTHING");
    assert_needs_the_fence("UPDATE shelf SET items = items + 1");
    assert_needs_the_fence("WITH gone AS (DELETE FROM stock WHERE items = 2 RETURNING 1) SELECT 1");
    assert_needs_the_fence("DELETE FROM stock WHERE false");
    if (PQserverVersion(writer) >= 150000) {
        assert_needs_the_fence("MERGE INTO stock USING (SELECT) AS one ON true "
                               "WHEN MATCHED THEN UPDATE SET items = items");
    }
    ck_assert_str_eq(sql_value(writer, "SELECT string_agg(items::text, ',') FROM stock"), "10");
    assert_needs_the_fence("TRUNCATE stock");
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
    sql_ok(writer, FENCED("SELECT set_config('leasefence.passed', "
                          "current_setting('leasefence.passed'), false)"));
    sql_fails(writer, SELL, UNFENCED);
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
    assert_needs_the_fence("INSERT INTO orders VALUES (1)");
    assert_needs_the_fence("INSERT INTO earliest VALUES (1)");
    assert_needs_the_fence("INSERT INTO later VALUES (2)");
    assert_needs_the_fence("UPDATE orders SET day = 3 - day");
    assert_needs_the_fence("TRUNCATE earliest");
    sql_ok(writer, "SELECT leasefence.protect('orders', 'sale')");
    assert_needs_the_fence("TRUNCATE later");
    sql_ok(writer, "SELECT leasefence.unprotect('orders', 'sale')");
    sql_ok(writer, "INSERT INTO orders VALUES (1), (2); TRUNCATE earliest, later");
}
END_TEST

START_TEST(a_write_through_an_unprotected_parent_or_a_cascade_needs_the_fence)
{
    sql_ok(writer, "CREATE TABLE goods (items int); ALTER TABLE stock INHERIT goods;"
                   "CREATE TABLE sizes (size int PRIMARY KEY); INSERT INTO sizes VALUES (10);"
                   "ALTER TABLE stock ADD FOREIGN KEY (items) REFERENCES sizes ON UPDATE CASCADE");
    assert_needs_the_fence("UPDATE goods SET items = items");
    assert_needs_the_fence("UPDATE sizes SET size = size + 1");
    assert_needs_the_fence("TRUNCATE goods");
    assert_needs_the_fence("TRUNCATE sizes CASCADE");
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

/* ---- Roles and installation ---- */

static const char *const generous_grants[] = {
    "SELECT 'none'",
    "GRANT pg_write_all_data TO writer",
    ("GRANT ALL ON ALL TABLES IN SCHEMA leasefence TO writer;"
     "GRANT ALL ON ALL FUNCTIONS IN SCHEMA leasefence TO writer"),
};

START_TEST(a_writer_cannot_lower_a_mark)
{
    sql_ok(session("postgres"), generous_grants[_i]);
    const char *const attempts[] = {"UPDATE leasefence.marks SET token = 1",
                                    "DELETE FROM leasefence.marks",
                                    "TRUNCATE leasefence.marks",
                                    "DROP TABLE leasefence.marks",
                                    "SELECT leasefence.reset('sale')",
                                    "UPDATE leasefence.settings SET bound = '0'"};
    for (size_t i = 0; i < sizeof attempts / sizeof *attempts; i++) {
        sql_fails(writer, attempts[i], FORBIDDEN);
    }
    ck_assert_str_eq(sql_value(writer, "SELECT leasefence.mark('sale')"), "9");
}
END_TEST

START_TEST(default_privileges_neither_open_nor_close_the_guard)
{
    PGconn *keeper = session("keeper");
    sql_ok(keeper, "DROP SCHEMA leasefence CASCADE;"
                   "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO writer, PUBLIC;"
                   "ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC");
    postgres_install_guard(&server, "keeper");
    sql_fails(writer, "SELECT leasefence.claim('sale', 9)", FORBIDDEN);
    sql_ok(keeper, "GRANT USAGE ON SCHEMA leasefence TO writer");
    protect_stock();
    assert_needs_the_fence(SELL);
    ck_assert_str_eq(sql_value(writer, "SELECT has_table_privilege('leasefence.marks', "
                                       "'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')"),
                     "f");
    ck_assert_str_eq(sql_value(keeper, "SELECT bound FROM leasefence.settings"), "00:00:02");
}
END_TEST

START_TEST(the_search_path_of_a_writer_changes_nothing)
{
    sql_ok(writer,
           "CREATE FUNCTION never(bigint, bigint) RETURNS boolean RETURN false;"
           "CREATE OPERATOR public.> (LEFTARG = bigint, RIGHTARG = bigint, FUNCTION = never);"
           "CREATE OPERATOR public.< (LEFTARG = bigint, RIGHTARG = bigint, FUNCTION = never);"
           "CREATE TEMP TABLE marks (name text, token bigint);"
           "CREATE TEMP TABLE pg_class (); CREATE DOMAIN pg_temp.jsonb AS int;"
           "SET search_path = pg_temp, public, pg_catalog");
    sql_fails(writer, "SELECT leasefence.claim('sale', 5)", STALE);
    sql_fails(writer, "SELECT leasefence.fence('sale', 5)", STALE);
    assert_needs_the_fence(SELL);
    ck_assert_str_eq(sql_value(session("keeper"),
                               "SELECT count(*) FROM pg_proc WHERE prosecdef "
                               "AND pronamespace = 'leasefence'::regnamespace AND "
                               "proconfig[1] IS DISTINCT FROM 'search_path=pg_catalog, pg_temp'"),
                     "0");
}
END_TEST

START_TEST(installing_again_keeps_marks_settings_grants_and_protection)
{
    PGconn *at_work = session("writer");
    begin_fenced(at_work, "READ COMMITTED", 9);
    postgres_install_guard(&server, "keeper");
    postgres_install_guard(&server, "postgres");
    sql_ok(at_work, SELL "; COMMIT");
    sql_fails(writer, "SELECT leasefence.claim('sale', 5)", STALE);
    assert_needs_the_fence(SELL);
    ck_assert_str_eq(sql_value(session("keeper"), "SELECT bound FROM leasefence.settings"),
                     "00:01:00");
}
END_TEST

/* What every later release must open. Never edit it. */
static const char stored_form_1[] =
    "CREATE SCHEMA leasefence;"
    "CREATE TABLE leasefence.settings (only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),"
    "  version integer NOT NULL, bound interval NOT NULL CHECK (bound BETWEEN '0' AND '1 day'));"
    "INSERT INTO leasefence.settings VALUES (true, 1, '2s');"
    "CREATE TABLE leasefence.marks (name text COLLATE \"C\" PRIMARY KEY,"
    "  token bigint NOT NULL CHECK (token >= 1), claimed_at timestamptz NOT NULL DEFAULT now(),"
    "  claimed_in xid8 NOT NULL DEFAULT pg_current_xact_id());"
    "INSERT INTO leasefence.marks VALUES ('sale', 9, '2001-02-03', '700');"
    "CREATE FUNCTION leasefence._require_fence() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END';"
    "CREATE TRIGGER leasefence_1f7101fe71011ba0_statement "
    "  BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON stock "
    "  EXECUTE FUNCTION leasefence._require_fence('sale');"
    "CREATE TRIGGER leasefence_1f7101fe71011ba0_row BEFORE INSERT OR UPDATE OR DELETE ON stock "
    "  FOR EACH ROW EXECUTE FUNCTION leasefence._require_fence('sale');"
    "GRANT USAGE ON SCHEMA leasefence TO writer";

START_TEST(stored_form_1_stays_readable)
{
    sql_ok(session("postgres"), format_text("DROP SCHEMA leasefence CASCADE; %s", stored_form_1));
    postgres_install_guard(&server, "postgres");
    sql_fails(writer, "SELECT leasefence.claim('sale', 5)", STALE);
    assert_needs_the_fence(SELL);
    sql_ok(writer, "SELECT leasefence.unprotect('stock', 'sale'); " SELL);
}
END_TEST

START_TEST(a_dump_keeps_marks_and_protection)
{
    const char *dump = format_text("%s/dump.sql", scratch_dir());
    process_run(ARGV("pg_dump", "-f", dump, "-d", postgres_conninfo(&server, "postgres")), NULL);
    postgres_run(&server, "DROP TABLE stock; DROP SCHEMA leasefence CASCADE");
    process_run(argv_join(postgres_psql(&server, "postgres"), ARGV("-f", dump)), NULL);
    sql_fails(writer, "SELECT leasefence.claim('sale', 5)", STALE);
    assert_needs_the_fence(SELL);
}
END_TEST

START_TEST(an_installation_of_a_newer_form_is_left_alone)
{
    sql_ok(session("keeper"), "UPDATE leasefence.settings SET version = 2;"
                              "DROP FUNCTION leasefence.reset");
    int status;
    ck_assert_contains(schema_pipe("postgres", postgres_psql(&server, "keeper"), &status), "newer");
    ck_assert_int_ne(status, 0);
    ck_assert_str_eq(sql_value(writer, "SELECT to_regproc('leasefence.reset')"), "");
}
END_TEST

START_TEST(a_damaged_mark_is_refused_until_it_is_reset)
{
    PGconn *keeper = session("keeper");
    sql_ok(keeper, "ALTER TABLE leasefence.marks DROP CONSTRAINT marks_token_check,"
                   "ALTER token DROP NOT NULL");
    sql_ok(keeper, format_text("UPDATE leasefence.marks SET token = %s", _i ? "NULL" : "-9"));
    sql_fails(writer, "SELECT leasefence.fence('sale', 9)", DAMAGED);
    sql_fails(writer, "SELECT leasefence.claim('sale', 12)", DAMAGED);
    ck_assert_contains(PQerrorMessage(writer), "lock \"sale\" is damaged");
    ck_assert_str_eq(sql_value(keeper, "SELECT leasefence.reset('sale')"), "t");
    ck_assert_str_eq(sql_value(keeper, "SELECT leasefence.reset('sale')"), "f");
    sql_ok(writer, "SELECT leasefence.claim('sale', 5)");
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

    tests = database_case("roles");
    tcase_add_checked_fixture(tests, protect_stock, NULL);
    tcase_add_loop_test(tests, a_writer_cannot_lower_a_mark, 0,
                        sizeof generous_grants / sizeof *generous_grants);
    tcase_add_test(tests, default_privileges_neither_open_nor_close_the_guard);
    tcase_add_test(tests, the_search_path_of_a_writer_changes_nothing);
    tcase_add_test(tests, installing_again_keeps_marks_settings_grants_and_protection);
    tcase_add_test(tests, stored_form_1_stays_readable);
    tcase_add_test(tests, a_dump_keeps_marks_and_protection);
    tcase_add_test(tests, an_installation_of_a_newer_form_is_left_alone);
    tcase_add_loop_test(tests, a_damaged_mark_is_refused_until_it_is_reset, 0, 2);
    return test_run();
}

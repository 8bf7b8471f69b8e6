/* Installing and upgrading the PostgreSQL guard, and what a writer's role can and cannot do. */
#include "postgres-session.h"
#include "schema.h"

static PGconn *writer;

static void protect_stock(void)
{
    writer = session("writer");
    sql_ok(writer, "SELECT leasefence.protect('stock', 'sale'), leasefence.claim('sale', 9)");
}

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
    assert_needs_the_fence(writer, SELL);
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
    assert_needs_the_fence(writer, SELL);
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
    assert_needs_the_fence(writer, SELL);
    ck_assert_str_eq(sql_value(session("keeper"), "SELECT bound FROM leasefence.settings"),
                     "00:01:00");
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

/* ---- As a step of a migration ---- */

static const char *script(void)
{
    return schema_pipe("postgres", ARGV("cat"), NULL);
}

static PGconn *keeper_without_a_guard(void)
{
    PGconn *keeper = session("keeper");
    sql_ok(keeper, "DROP SCHEMA leasefence CASCADE");
    return keeper;
}

START_TEST(the_script_leaves_the_transaction_and_its_settings_to_the_caller)
{
    const char *settings =
        "SELECT md5(string_agg(setting, ',' ORDER BY name)) || current_user FROM pg_settings";
    PGconn *root = _i ? session("postgres") : keeper_without_a_guard();
    sql_ok(root, "BEGIN ISOLATION LEVEL SERIALIZABLE; CREATE SCHEMA step; SET search_path = step");
    sql_ok(root, "DO 'BEGIN END'"); /* loads the settings of PL/pgSQL */
    const char *before = sql_value(root, settings);
    sql_ok(root, script());
    ck_assert_str_eq(sql_value(root, settings), before);
    sql_ok(root, "ROLLBACK");
    ck_assert_str_eq(
        sql_value(root, "SELECT concat(to_regnamespace('step'), to_regnamespace('leasefence'))"),
        _i ? "leasefence" : "");
}
END_TEST

START_TEST(a_script_that_fails_half_way_leaves_nothing_even_if_psql_goes_on)
{
    PGconn *keeper = keeper_without_a_guard();
    sql_ok(keeper,
           "CREATE SCHEMA leasefence; CREATE FUNCTION leasefence.mend() RETURNS int RETURN 1");
    ck_assert_contains(
        schema_pipe("postgres",
                    argv_join(postgres_psql(&server, "keeper"), ARGV("-v", "ON_ERROR_STOP=0")),
                    NULL),
        "cannot change return type");
    ck_assert_str_eq(sql_value(keeper, "SELECT to_regclass('leasefence.marks')"), "");
}
END_TEST

START_TEST(installers_take_turns)
{
    PGconn *first = keeper_without_a_guard();
    PGconn *second = session("keeper");
    const char *install =
        format_text("BEGIN ISOLATION LEVEL %s; %s", isolation_level[_i], script());
    sql_ok(first, install);
    sql_start_blocked(second, install);
    sql_ok(first, "COMMIT");
    ck_assert_str_eq(sql_finish(second), "");
    sql_ok(second, "COMMIT");
    ck_assert_str_eq(sql_value(first, "SELECT count(*) FROM leasefence.settings"), "1");
}
END_TEST

START_TEST(a_long_migration_that_installs_again_holds_up_no_holder)
{
    sql_ok(session("keeper"), format_text("BEGIN; %s", script()));
    sql_ok(writer, CLAIM(12));
    sql_ok(writer, FENCE(12) "; " SELL);
}
END_TEST

START_TEST(an_owner_that_does_not_inherit_its_grant_is_refused_by_name)
{
    PGconn *keeper = keeper_without_a_guard();
    sql_ok(session("postgres"), "REVOKE pg_signal_backend FROM keeper; ALTER ROLE keeper NOINHERIT;"
                                "GRANT pg_signal_backend TO keeper");
    sql_fails(keeper, script(), FORBIDDEN);
    ck_assert_contains(PQerrorMessage(keeper), "keeper does not inherit pg_signal_backend");
}
END_TEST

/* ---- From the first release ---- */

static void install_released_guard(void)
{
    PGconn *keeper = keeper_without_a_guard();
    sql_ok(keeper, file_text(RELEASED_GUARD));
    sql_ok(keeper, "GRANT USAGE ON SCHEMA leasefence TO writer;"
                   "UPDATE leasefence.settings SET bound = '100ms'");
    protect_stock();
}

START_TEST(an_upgrade_keeps_everything_and_its_claims_end_the_old_guards_transactions)
{
    PGconn *old = session("writer");
    begin_fenced(old, "READ COMMITTED", 9);
    postgres_install_guard(&server, _i ? "postgres" : "keeper");
    postgres_install_guard(&server, "keeper");
    ck_assert_str_eq(sql_value(session("keeper"), "SELECT bound FROM leasefence.settings"),
                     "00:00:00.1");
    ck_assert_str_eq(sql_value(writer, "SELECT count(*) FROM pg_event_trigger"), "0");
    sql_fails(writer, CLAIM(5), STALE);
    assert_needs_the_fence(writer, SELL);

    sql_ok(old, SELL);
    sql_ok(writer, CLAIM(12));
    ck_assert_str_eq(sql_state(old, "COMMIT"), "lost");
    sql_ok(writer, "SELECT leasefence.unprotect('stock', 'sale'); " SELL);
}
END_TEST

START_TEST(the_old_script_still_runs_and_its_claims_end_the_new_guards_transactions)
{
    postgres_install_guard(&server, "keeper");
    PGconn *new = session("writer");
    begin_fenced(new, "READ COMMITTED", 9);
    sql_ok(session("keeper"), file_text(RELEASED_GUARD));
    sql_fails(writer, CLAIM(5), STALE);
    sql_ok(writer, CLAIM(12));
    ck_assert_str_eq(sql_state(new, SELL), "lost");
}
END_TEST

START_TEST(an_upgrade_closes_the_gaps_that_it_may_and_names_the_others)
{
    sql_ok(writer,
           "CREATE TABLE orders (day int) PARTITION BY LIST (day);"
           "CREATE TABLE early PARTITION OF orders FOR VALUES IN (1);"
           "CREATE TABLE apart (day int);"
           "SELECT leasefence.protect('orders', 'sale'), leasefence.protect('apart', 'sale');"
           "CREATE TABLE later () INHERITS (stock)");
    ck_assert_contains(schema_pipe("postgres", postgres_psql(&server, "keeper"), NULL),
                       "table public.stock needs mending");
    postgres_install_guard(&server, "postgres");
    assert_needs_the_fence(writer, "INSERT INTO later VALUES (1)");
    assert_needs_the_fence(writer, "INSERT INTO early VALUES (1)");
    sql_ok(writer, "ALTER TABLE orders ATTACH PARTITION apart DEFAULT;"
                   "ALTER TABLE orders DETACH PARTITION early;"
                   "SELECT leasefence.unprotect('orders', 'sale'); TRUNCATE orders, early");
}
END_TEST

int main(void)
{
    servers_start();
    TCase *tests = database_case("roles");
    tcase_add_checked_fixture(tests, protect_stock, NULL);
    tcase_add_loop_test(tests, a_writer_cannot_lower_a_mark, 0,
                        sizeof generous_grants / sizeof *generous_grants);
    tcase_add_test(tests, default_privileges_neither_open_nor_close_the_guard);
    tcase_add_test(tests, the_search_path_of_a_writer_changes_nothing);
    tcase_add_test(tests, installing_again_keeps_marks_settings_grants_and_protection);
    tcase_add_test(tests, an_installation_of_a_newer_form_is_left_alone);
    tcase_add_loop_test(tests, a_damaged_mark_is_refused_until_it_is_reset, 0, 2);

    tests = database_case("migration");
    tcase_add_checked_fixture(tests, protect_stock, NULL);
    tcase_add_loop_test(tests, the_script_leaves_the_transaction_and_its_settings_to_the_caller, 0,
                        2);
    tcase_add_test(tests, a_script_that_fails_half_way_leaves_nothing_even_if_psql_goes_on);
    tcase_add_loop_test(tests, installers_take_turns, 0, ISOLATION_LEVELS);
    tcase_add_test(tests, a_long_migration_that_installs_again_holds_up_no_holder);
    tcase_add_test(tests, an_owner_that_does_not_inherit_its_grant_is_refused_by_name);

    tests = database_case("upgrade");
    tcase_add_checked_fixture(tests, install_released_guard, NULL);
    tcase_add_loop_test(
        tests, an_upgrade_keeps_everything_and_its_claims_end_the_old_guards_transactions, 0, 2);
    tcase_add_test(tests, the_old_script_still_runs_and_its_claims_end_the_new_guards_transactions);
    tcase_add_test(tests, an_upgrade_closes_the_gaps_that_it_may_and_names_the_others);
    return test_run();
}

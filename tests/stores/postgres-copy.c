/* The PostgreSQL guard after each way to dump, restore, clone and replicate a database. */
#include "postgres-session.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TABLES                                                                                     \
    "CREATE TABLE stock (items int PRIMARY KEY); CREATE TABLE orders (day int) PARTITION BY LIST " \
    "(day);"                                                                                       \
    "CREATE TABLE early PARTITION OF orders FOR VALUES IN (1);"
#define PROTECT "SELECT leasefence.protect('stock', 'sale'), leasefence.protect('orders', 'sale');"
#define BOUND "SELECT leasefence._bound()"

static struct postgres source;
static struct postgres target;

static void shell(const char *script)
{
    process_run(
        ARGV("bash", "-e", "-o", "pipefail", "-c",
             format_text("load() { psql -Xq -v ON_ERROR_STOP=1 \"$@\" target; }\n%s", script)),
        NULL);
}

/* Runs the block of the manual that starts with these words. */
static void follow_the_manual(const char *words)
{
    const char *block = strstr(file_text(TEST_SOURCE_DIR "/docs/fencing-postgres.md"), words);
    ck_assert_ptr_nonnull(block);
    shell(format_text("%.*s", (int)strcspn(block, "`"), block));
}

static void create_databases(void)
{
    ck_assert_int_eq(chdir(scratch_dir()), 0);
    shell("for name in target source; do dropdb --if-exists --force $name; createdb $name; done");
}

static void fill_source(void)
{
    postgres_run(&source, TABLES "INSERT INTO stock VALUES (10);" PROTECT
                                 "UPDATE leasefence.settings SET bound = '7s';" CLAIM(9));
}

static void start_with_todays_guard(void)
{
    create_databases();
    postgres_install_guard(&source, "postgres");
    fill_source();
}

static void start_with_released_guard(void)
{
    create_databases();
    postgres_run(&source, file_text(RELEASED_GUARD));
    fill_source();
}

/* The target as an application's migrations would make it. */
static void migrate_target(void)
{
    postgres_install_guard(&target, "postgres");
    postgres_run(&target, TABLES PROTECT);
}

static void assert_guards(PGconn *copy)
{
    sql_fails(copy, CLAIM(5), STALE);
    assert_needs_the_fence(copy, SELL);
    assert_needs_the_fence(copy, "TRUNCATE early");
    sql_ok(copy, CLAIM(12));
    sql_fails(copy, FENCE(9), STALE);
    sql_ok(copy, "UPDATE leasefence.settings SET bound = '1s'");
    ck_assert_str_eq(sql_value(copy, BOUND), "00:00:01");
    postgres_install_guard(&target, PQuser(copy));
}

static void assert_whole_copy(const char *role)
{
    PGconn *copy = session_on(&target, role);
    ck_assert_str_eq(sql_value(copy, "TABLE stock"), "10");
    ck_assert_str_eq(sql_value(copy, BOUND), "00:00:07");
    assert_guards(copy);
}

static const char *const copies[] = {
    "pg_dump source | load --single-transaction",
    "pg_dump --inserts source | load",
    "pg_dump -Fc source | pg_restore --exit-on-error -d target",
    "pg_dump -Fd -j2 -f dump source; pg_restore --exit-on-error -j4 -d target dump",
    "pg_dump source | load; pg_dump --clean source | load",
    "pg_dump source | load; pg_dump -Fc source | pg_restore -1 --clean --if-exists -d target",
    "pg_dump --schema-only source | load; pg_dump --data-only --disable-triggers source | load",
    "for part in pre-data data post-data; do pg_dump --section=$part source | load; done",
    "dropdb target; createdb --template=source target",
};

START_TEST(a_copy_keeps_marks_bound_and_protection)
{
    shell(copies[_i]);
    postgres_run(&target, "CREATE TABLE later () INHERITS (stock)");
    sql_fails(session_on(&target, "postgres"), "TRUNCATE later", UNFENCED);
    assert_whole_copy("postgres");
}
END_TEST

START_TEST(a_role_that_is_no_superuser_restores_all_but_the_event_trigger)
{
    postgres_run(&target, "ALTER DATABASE target OWNER TO keeper");
    follow_the_manual("pg_dump -Fc");
    assert_whole_copy("keeper");
}
END_TEST

START_TEST(a_copy_of_the_schema_alone_works)
{
    shell("pg_dump --schema-only source | load");
    PGconn *copy = session_on(&target, "postgres");
    ck_assert_str_eq(sql_value(copy, BOUND), "00:00:02");
    if (_i) {
        postgres_install_guard(&target, "postgres");
    }
    sql_ok(copy, CLAIM(9));
    assert_guards(copy);
}
END_TEST

START_TEST(an_upgrade_repairs_a_copy_of_the_schema_alone)
{
    shell("pg_dump --schema-only source | load");
    postgres_install_guard(&target, "postgres");
    postgres_run(&target, CLAIM(9));
    assert_guards(session_on(&target, "postgres"));
}
END_TEST

START_TEST(data_alone_loads_into_an_installation_in_use)
{
    migrate_target();
    postgres_run(&target, CLAIM(5));
    follow_the_manual("pg_dump --data-only");
    assert_whole_copy("postgres");
}
END_TEST

START_TEST(loaded_marks_raise_those_in_place_and_never_lower_them)
{
    postgres_run(&source, "SELECT leasefence.claim('other', 9)");
    migrate_target();
    postgres_run(&target, CLAIM(5) "; SELECT leasefence.claim('other', 12)");
    shell("pg_dump --data-only --schema=leasefence source | load");
    ck_assert_str_eq(postgres_run(&target, "SELECT name, token FROM leasefence.marks ORDER BY 1"),
                     "other|12\nsale|9\n");
    ck_assert_str_eq(postgres_run(&target, "SELECT bound FROM leasefence.settings"), "00:00:07\n");
}
END_TEST

START_TEST(a_subscriber_to_all_tables_follows_and_can_take_over)
{
    if (_i) {
        migrate_target();
    } else {
        shell("pg_dump --schema-only source | load");
    }
    postgres_run(&source, "CREATE PUBLICATION everything FOR ALL TABLES");
    /* Within one server, CREATE SUBSCRIPTION would wait for itself to make the slot. */
    postgres_run(&source, "SELECT pg_create_logical_replication_slot('follow', 'pgoutput')");
    PGconn *copy = session_on(&target, "postgres");
    sql_ok(copy, format_text("CREATE SUBSCRIPTION follow CONNECTION '%s' PUBLICATION everything "
                             "WITH (create_slot = false)",
                             postgres_conninfo(&source, "postgres")));
    WAIT_UNTIL(strcmp(sql_value(copy, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"),
                      "t") == 0);

    postgres_install_guard(&source, "postgres");
    postgres_run(
        &source,
        "UPDATE leasefence.settings SET bound = '3s';"
        "SELECT leasefence.claim('other', 5), leasefence.claim('other', 7);" FENCE(9) ";" SELL);
    WAIT_UNTIL(strcmp(sql_value(copy, "TABLE stock"), "9") == 0);
    sql_ok(copy, "DROP SUBSCRIPTION follow");
    ck_assert_str_eq(sql_value(copy, "SELECT leasefence.mark('other')"), "7");
    ck_assert_str_eq(postgres_run(&target, "SELECT bound FROM leasefence.settings"), "00:00:03\n");
    assert_guards(copy);
}
END_TEST

int main(void)
{
    server = postgres_start();
    postgres_run(&server, "CREATE ROLE keeper LOGIN");
    source = target = server;
    source.database = "source";
    target.database = "target";
    setenv("PGHOST", "127.0.0.1", 1);
    setenv("PGPORT", format_text("%d", server.port), 1);
    setenv("PGUSER", "postgres", 1);

    TCase *tests = test_case("copy");
    tcase_add_checked_fixture(tests, start_with_todays_guard, NULL);
    tcase_add_loop_test(tests, a_copy_keeps_marks_bound_and_protection, 0,
                        sizeof copies / sizeof *copies);
    tcase_add_test(tests, a_role_that_is_no_superuser_restores_all_but_the_event_trigger);
    tcase_add_loop_test(tests, a_copy_of_the_schema_alone_works, 0, 2);
    tcase_add_test(tests, data_alone_loads_into_an_installation_in_use);
    tcase_add_test(tests, loaded_marks_raise_those_in_place_and_never_lower_them);
    tcase_add_loop_test(tests, a_subscriber_to_all_tables_follows_and_can_take_over, 0, 2);

    tests = test_case("released");
    tcase_add_checked_fixture(tests, start_with_released_guard, NULL);
    tcase_add_test(tests, an_upgrade_repairs_a_copy_of_the_schema_alone);
    tcase_add_test(tests, data_alone_loads_into_an_installation_in_use);
    tcase_add_loop_test(tests, a_subscriber_to_all_tables_follows_and_can_take_over, 1, 2);
    return test_run();
}

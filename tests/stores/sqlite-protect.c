/* Protected SQLite tables, and the holds that open them. */
#include "sqlite-database.h"

#include "harness/harness.h"
#include "leasefence-error.h"

#include <string.h>

#define NO_HOLD "no current hold"
#define EXIT_USAGE 64

static const char command[] = TEST_BUILD_DIR "/tools/leasefence";

static const char *schema(const char *const *options, int *status)
{
    return process_run(argv_join(ARGV(command, "schema", "sqlite"), options), status);
}

/* Runs a script in the sqlite3 shell, which goes on after an error. */
static const char *shell(const char *script, int *status)
{
    const char *file = format_text("%s.sql", database_path);
    file_set_text(file, script);
    return process_run(
        ARGV("sh", "-c", "sqlite3 -init /dev/null \"$0\" <\"$1\"", database_path, file), status);
}

static const char *protect_sql(const char *table, const char *lock)
{
    return schema(ARGV("--protect", table, "--lock", lock), NULL);
}

static const char *hold_sql(const char *lock, int token)
{
    return schema(ARGV("--hold", "--lock", lock, "--token", format_text("%d", token)), NULL);
}

static void start_protected(int mode)
{
    start_database(mode);
    shell(protect_sql("cells", "sale"), NULL);
}

static void take_over(int token)
{
    shell(hold_sql("sale", token), NULL);
}

static void assert_writes_refused(sqlite3 *connection, const char *reason)
{
    const char *const writes[] = {
        "UPDATE cells SET value = -1",
        "UPDATE OR IGNORE cells SET value = -1",
        "UPDATE OR FAIL cells SET value = -1",
        "REPLACE INTO cells VALUES (0, -1)",
        "INSERT OR IGNORE INTO cells VALUES (99, -1)",
        "INSERT INTO cells VALUES (0, 0) ON CONFLICT DO UPDATE SET value = -1",
        "INSERT INTO cells SELECT * FROM cells",
        "DELETE FROM cells",
        "DELETE FROM cells WHERE cell = 0 RETURNING *"};
    for (size_t i = 0; i < sizeof writes / sizeof *writes; i++) {
        ck_assert_contains(attempt(connection, writes[i]), reason);
        ck_assert_int_eq(sqlite3_extended_errcode(connection), SQLITE_CONSTRAINT_TRIGGER);
    }
    ck_assert_int_eq(number("SELECT count(*) FROM cells WHERE value >= 0"), CELLS_MAX);
}

START_TEST(only_a_connection_with_the_present_token_writes)
{
    start_protected(_i);
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    run(db, "PRAGMA trusted_schema = OFF; PRAGMA recursive_triggers = ON");
    assert_writes_refused(db, NO_HOLD);
    run(db, hold_sql("other", 99));
    assert_writes_refused(db, NO_HOLD);
    run(db, hold_sql("sale", 5));
    run(db, SET(1) "VACUUM");

    sqlite3 *stranger = open_database();
    run(stranger, FENCE(5));
    assert_writes_refused(stranger, NO_HOLD);
    close_database(stranger);

    take_over(7);
    assert_writes_refused(db, "stale");
    run(db, hold_sql("sale", 9));
    run(db, SET(2));
    assert_state(9, 2);
    ck_assert_int_eq(number("SELECT count(*) FROM leasefence_gate"), 0);
}
END_TEST

START_TEST(a_shell_that_goes_on_after_a_refusal_changes_nothing)
{
    start_protected(_i);
    take_over(7);
    const char *const starts[] = {"", hold_sql("sale", 5)};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        int status;
        ck_assert_contains(
            shell(format_text("%sBEGIN;\n" FENCE(5) "\n" SET(1) "\nCOMMIT;\n", starts[i]), &status),
            "stale");
        ck_assert_int_ne(status, 0);
        assert_state(7, 0);
    }
}
END_TEST

START_TEST(a_killed_holder_leaves_no_permission_behind)
{
    start_protected(_i);
    int status;
    shell(
        format_text("%s" SET(1) "\nBEGIN;" SET(2) "\n.system kill -9 $PPID\n", hold_sql("sale", 5)),
        &status);
    ck_assert_int_eq(status, 128 + 9);
    assert_writes_refused(db, NO_HOLD);
    assert_state(5, 1);
}
END_TEST

START_TEST(a_failed_claim_does_not_leave_the_earlier_token_in_force)
{
    start_protected(WAL);
    run(db, hold_sql("sale", 7));
    ck_assert_contains(attempt(db, hold_sql("sale", 5)), "stale");
    assert_writes_refused(db, NO_HOLD);

    run(db, hold_sql("sale", 7));
    sqlite3 *frozen = open_database();
    run(frozen, "BEGIN IMMEDIATE");
    sqlite3_busy_timeout(db, 0);
    ck_assert_contains(attempt(db, hold_sql("sale", 9)), "locked");
    close_database(frozen);
    assert_writes_refused(db, NO_HOLD);
}
END_TEST

START_TEST(a_claim_that_a_restore_lost_is_noticed)
{
    start_protected(WAL);
    take_over(5);
    shell(format_text(".backup %s.backup\n", database_path), NULL);
    run(db, hold_sql("sale", 7));
    shell(format_text(".restore %s.backup\n", database_path), NULL);
    assert_writes_refused(db, "the claim was lost");
}
END_TEST

/* An ORM answers an error with ROLLBACK TO, and reports that statement's error if it fails. */
START_TEST(a_refusal_keeps_the_callers_savepoints)
{
    start_protected(_i);
    run(db, hold_sql("sale", 5));
    take_over(7);
    const char *const stale[] = {FENCE(5), SET(1), hold_sql("sale", 5)};
    for (size_t i = 0; i < sizeof stale / sizeof *stale; i++) {
        run(db, "BEGIN; SAVEPOINT nested");
        ck_assert_contains(attempt(db, stale[i]), "stale");
        run(db, "ROLLBACK TO nested; RELEASE nested");
        ck_assert_contains(attempt(db, SET(1)), "stale");
        run(db, "COMMIT");
    }
    assert_state(7, 0);
}
END_TEST

START_TEST(indirect_writes_are_refused_too)
{
    start_database(WAL);
    run(db, "CREATE TABLE shelves (id INTEGER PRIMARY KEY); INSERT INTO shelves VALUES (1);"
            "CREATE TABLE goods (shelf REFERENCES shelves ON DELETE CASCADE, picture);"
            "INSERT INTO goods VALUES (1, x'00'); PRAGMA foreign_keys = ON");
    run(db, protect_sql("goods", "sale"));
    ck_assert_contains(attempt(db, "DELETE FROM shelves"), NO_HOLD);
    sqlite3_blob *blob = NULL;
    ck_assert_int_eq(sqlite3_blob_open(db, "main", "goods", "picture", 1, 1, &blob), SQLITE_ERROR);
    ck_assert_contains(
        attempt(db, format_text("ATTACH '%s' AS again; DELETE FROM again.goods", database_path)),
        NO_HOLD);

    run(db, "DETACH again");
    run(db, schema(ARGV("--unprotect", "goods"), NULL));
    ck_assert_int_eq(sqlite3_blob_open(db, "main", "goods", "picture", 1, 1, &blob), SQLITE_OK);
    sqlite3_blob_close(blob);
    run(db, "DELETE FROM shelves");
}
END_TEST

START_TEST(a_migration_rebuilds_a_table_and_protects_it_in_one_transaction)
{
    start_protected(WAL);
    run(db, hold_sql("sale", 5));
    const char *const rebuilds[] = {
        "CREATE TABLE new (cell INTEGER PRIMARY KEY, value); INSERT INTO new SELECT * FROM cells;"
        "DROP TABLE cells; ALTER TABLE new RENAME TO cells",
        "ALTER TABLE cells RENAME TO old; CREATE TABLE cells (cell INTEGER PRIMARY KEY, value);"
        "INSERT INTO cells SELECT * FROM old"};
    run(db, format_text("BEGIN; %s; %s", rebuilds[_i], protect_sql("cells", "sale")));
    ck_assert(!sqlite3_get_autocommit(db));
    run(db, "COMMIT;" SET(1));
    take_over(7);
    assert_writes_refused(db, "stale");
}
END_TEST

START_TEST(protecting_again_changes_the_lock_and_a_failure_changes_nothing)
{
    start_protected(WAL);
    run(db, hold_sql("sale", 5));
    shell(protect_sql("CELLS", "other"), NULL);
    assert_writes_refused(db, NO_HOLD);

    run(db, "ALTER TABLE cells RENAME TO renamed; CREATE VIEW seen AS SELECT 1");
    const char *const tables[] = {"cells", "seen"};
    int status;
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        ck_assert_contains(shell(protect_sql(tables[i], "sale"), &status),
                           "could not be protected");
        ck_assert_int_ne(status, 0);
    }
    ck_assert_contains(shell(schema(ARGV("--unprotect", "renamed"), NULL), &status), "old name");
    ck_assert_contains(attempt(db, "DELETE FROM renamed"), NO_HOLD);
    run(db, hold_sql("other", 1));
    run(db, "DELETE FROM renamed");
}
END_TEST

START_TEST(a_dump_restores_with_its_protection)
{
    start_protected(WAL);
    take_over(7);
    const char *dump = shell(".dump\n", NULL);
    close_database(db);
    database_path = format_text("%s/copy.db", scratch_dir());
    shell(dump, NULL);
    db = open_database();
    assert_writes_refused(db, NO_HOLD);
    ck_assert_contains(attempt(db, hold_sql("sale", 5)), "stale");
}
END_TEST

START_TEST(names_stay_text)
{
    database_path = format_text("%s/shop.db", scratch_dir());
    db = open_database();
    run(db, _i ? "PRAGMA encoding = 'UTF-16'" : "PRAGMA encoding = 'UTF-8'");
#define ODD_TABLE "\"it's \"\"caf\xc3\xa9\"\"; -- */\""
    run(db, "CREATE TABLE " ODD_TABLE " (n PRIMARY KEY) WITHOUT ROWID");
    const char *controls = memset(harness_alloc(LF_NAME_MAX + 1), '\r', LF_NAME_MAX);
    const char *const locks[] = {"'); DROP TABLE cells; --",
                                 "caf\xc3\xa9 \xe5\xba\x97 \"%s\"",
                                 "a;\r\n.quit\ngo\n\033[2J",
                                 "007",
                                 controls,
                                 "\xff\xfe!"};
    /* The last is no Unicode, so UTF-16 cannot hold it. */
    for (int i = 0; i < (int)(sizeof locks / sizeof *locks) - _i; i++) {
        shell(protect_sql("it's \"caf\xc3\xa9\"; -- */", locks[i]), NULL);
        const char *write = format_text("INSERT INTO " ODD_TABLE " VALUES (%d);", i);
        ck_assert_contains(attempt(db, write), NO_HOLD);
        shell(format_text("%s%s", hold_sql(locks[i], 7), write), NULL);
        ck_assert_int_eq(number("SELECT count(*) FROM " ODD_TABLE), i + 1);
        ck_assert_contains(step(db, "INSERT INTO leasefence_fence VALUES (?1, ?2)",
                                (struct guarded_hold){.lock = locks[i], .token = 5}, NULL),
                           "stale");
    }
}
END_TEST

START_TEST(a_program_holds_as_the_manual_shows)
{
    start_protected(WAL);
    const char *manual = file_text(TEST_SOURCE_DIR "/docs/fencing-sqlite.md");
    const char *setup = file_text(TEST_SOURCE_DIR "/lib/guard/sqlite-hold.sql");
    ck_assert_msg(strstr(manual, setup), "the manual's copy of sqlite-hold.sql differs");
    run(db, setup);
    const char *const claim[] = {"DELETE FROM leasefence_hold WHERE name = ?1;",
                                 "INSERT INTO leasefence_hold VALUES (?1, ?2);"};
    for (size_t i = 0; i < sizeof claim / sizeof *claim; i++) {
        ck_assert_contains(manual, claim[i]);
        ck_assert(
            !step(db, claim[i], (struct guarded_hold){.lock = "sale", .token = INT64_MAX}, NULL));
    }
    run(db, SET(1));
    assert_state(INT64_MAX, 1);
    ck_assert(!step(db, claim[0], (struct guarded_hold){.lock = "sale"}, NULL));
    assert_writes_refused(db, NO_HOLD);
    ck_assert_contains(attempt(db, "INSERT INTO leasefence_hold VALUES ('sale', 0)"), "exclusive");
    ck_assert_contains(attempt(db, "INSERT INTO leasefence_hold VALUES ('sale', 'x')"),
                       "malformed");
}
END_TEST

/* The job in the manual of 0.1.0, for the lock "sale". */
static const char *released_job(int token, int *status)
{
    const char *fence =
        format_text("INSERT INTO leasefence_fence VALUES (x'73616c65', %d);", token);
    return shell(format_text(".bail on\n%s\nBEGIN IMMEDIATE;\n%s\n"
                             "UPDATE cells SET value = value + 1;\nCOMMIT;\n",
                             fence, fence),
                 status);
}

START_TEST(released_writers_and_new_ones_fence_each_other)
{
    database_path = format_text("%s/shop.db", scratch_dir());
    const char *released_guard = file_text(TEST_SOURCE_DIR "/tests/stores/sqlite-0.1.0.sql");
    shell(released_guard, NULL);
    db = open_database();
    run(db, "CREATE TABLE cells AS SELECT 0 AS cell, 0 AS value; CREATE TABLE orders (n)");
    released_job(5, NULL);

    shell(protect_sql("orders", "sale"), NULL);
    shell(released_guard, NULL);
    ck_assert_contains(attempt(db, hold_sql("sale", 4)), "stale");
    released_job(5, NULL);
    run(db, hold_sql("sale", 7));
    run(db, "INSERT INTO orders VALUES (1)");
    int status;
    ck_assert_contains(released_job(5, &status), "stale");
    released_job(9, NULL);
    ck_assert_contains(attempt(db, "DELETE FROM orders"), "stale");
    assert_state(9, 3);

    shell(protect_sql("cells", "sale"), NULL);
    ck_assert_contains(released_job(9, &status), "--hold");
    assert_state(9, 3);
}
END_TEST

START_TEST(options_that_would_leave_a_table_open_are_refused)
{
    const struct {
        const char *const *options;
        const char *reason;
    } cases[] = {
        {ARGV("--protect", "a"), "needs one --lock"},
        {ARGV("--protect", "a", "--lock", "x", "--lock", "y"), "needs one --lock"},
        {ARGV("--protect", "a", "--protect", "b", "--lock", "x"), "takes one table"},
        {ARGV("--protect", "a\r", "--lock", "x"), "control character"},
        {ARGV("--protect", "", "--lock", "x"), "empty"},
        {ARGV("--protect", "a", "--lock", ""), "1 to 1024"},
        {ARGV("--protect", "a", "--lock", "x", "--hold"), "one at a time"},
        {ARGV("--lock", "x"), "go with"},
        {ARGV("--hold"), "no token"},
        {ARGV("--hold", "--lock", "x", "--token", "1); --"), "not a token"},
    };
    int status;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ck_assert_contains(schema(cases[i].options, &status), cases[i].reason);
        ck_assert_int_eq(status, EXIT_USAGE);
    }
    ck_assert_contains(process_run(ARGV(command, "schema", "redis", "--hold"), &status),
                       "for sqlite");
}
END_TEST

int main(void)
{
    TCase *tests = test_case("protect");
    tcase_add_loop_test(tests, only_a_connection_with_the_present_token_writes, 0, MODES);
    tcase_add_loop_test(tests, a_shell_that_goes_on_after_a_refusal_changes_nothing, 0, MODES);
    tcase_add_loop_test(tests, a_killed_holder_leaves_no_permission_behind, 0, MODES);
    tcase_add_test(tests, a_failed_claim_does_not_leave_the_earlier_token_in_force);
    tcase_add_test(tests, a_claim_that_a_restore_lost_is_noticed);
    tcase_add_loop_test(tests, a_refusal_keeps_the_callers_savepoints, 0, MODES);
    tcase_add_test(tests, indirect_writes_are_refused_too);
    tcase_add_loop_test(tests, a_migration_rebuilds_a_table_and_protects_it_in_one_transaction, 0,
                        2);
    tcase_add_test(tests, protecting_again_changes_the_lock_and_a_failure_changes_nothing);
    tcase_add_test(tests, a_dump_restores_with_its_protection);
    tcase_add_loop_test(tests, names_stay_text, 0, 2);
    tcase_add_test(tests, a_program_holds_as_the_manual_shows);
    tcase_add_test(tests, released_writers_and_new_ones_fence_each_other);
    tcase_add_test(tests, options_that_would_leave_a_table_open_are_refused);
    return test_run();
}

/* The marks of the SQLite guard, in WAL and rollback modes. */
#include "schema.h"
#include "sqlite-database.h"

#include "harness/harness.h"

#include <inttypes.h>

/* A process dies with a transaction half written, which the next one to open must undo. */
static void restart(void)
{
    close_database(db);
    int status;
    process_run(ARGV("sqlite3", database_path,
                     "PRAGMA cache_size = 1; BEGIN; DELETE FROM leasefence_marks",
                     "CREATE TABLE spill AS SELECT zeroblob(1000000)", ".system kill -9 $PPID"),
                &status);
    ck_assert_int_eq(status, 128 + 9);
}

static refusal claim(void *connection, struct guarded_hold hold)
{
    return step(connection, "INSERT INTO leasefence_fence VALUES (?1, ?2)", hold, NULL);
}

static refusal transact(sqlite3 *connection, struct guarded_hold hold, const char *work,
                        int64_t *value)
{
    run(connection, "BEGIN IMMEDIATE");
    const refusal refused = claim(connection, hold);
    if (refused) {
        ck_assert_msg(sqlite3_get_autocommit(connection), "no rollback after: %s", refused);
        return refused;
    }
    ck_assert(!step(connection, work, hold, value));
    run(connection, "COMMIT");
    return NULL;
}

static refusal read_cell(void *connection, struct guarded_hold hold, int64_t *value)
{
    return transact(connection, hold,
                    format_text("SELECT value FROM cells WHERE cell = %d", hold.cell), value);
}

static refusal write_cell(void *connection, struct guarded_hold hold, int64_t value)
{
    return transact(
        connection, hold,
        format_text("UPDATE cells SET value = %" PRId64 " WHERE cell = %d", value, hold.cell),
        NULL);
}

static void write_unguarded(void *connection, struct guarded_hold hold, int64_t value)
{
    run(connection,
        format_text("UPDATE cells SET value = %" PRId64 " WHERE cell = %d", value, hold.cell));
}

/* The write itself waits for the second half, so the fence alone must hold the successor back. */
static struct guarded_hold frozen_hold;
static int64_t frozen_value;

static void begin_write(void *connection, struct guarded_hold hold, int64_t value)
{
    run(connection, "BEGIN");
    ck_assert(!claim(connection, hold));
    frozen_hold = hold;
    frozen_value = value;
}

static bool end_write(void *connection)
{
    write_unguarded(connection, frozen_hold, frozen_value);
    return !attempt(connection, "COMMIT");
}

static int64_t highest(void *connection)
{
    (void)connection;
    return number("SELECT max(token) FROM leasefence_marks");
}

static void damage(struct guarded_hold hold)
{
    ck_assert(!step(db, "UPDATE leasefence_marks SET token = 'nine' WHERE name = ?1", hold, NULL));
}

static int64_t mark(void *connection, struct guarded_hold hold)
{
    int64_t token = 0;
    ck_assert(
        !step(connection, "SELECT token FROM leasefence_marks WHERE name = ?1", hold, &token));
    return token;
}

static void reset(void *connection, struct guarded_hold hold)
{
    ck_assert(!step(connection, "DELETE FROM leasefence_marks WHERE name = ?1", hold, NULL));
}

START_TEST(no_conflict_clause_softens_a_refusal_or_loses_a_claim)
{
    start_database(_i);
    const char *const clauses[] = {"ABORT", "FAIL", "IGNORE", "REPLACE", "ROLLBACK"};
    for (int i = 0; i < (int)(sizeof clauses / sizeof *clauses); i++) {
        const char *insert = format_text("INSERT OR %s INTO leasefence_fence VALUES", clauses[i]);
        run(db, format_text("%s ('sale', %d), ('sale', %d)", insert, 9 + i, 9 + i));
        run(db, "BEGIN; " SET(1) "SAVEPOINT inner");
        ck_assert_contains(attempt(db, format_text("%s ('sale', %d)", insert, 8 + i)), "stale");
        ck_assert(sqlite3_get_autocommit(db));
        assert_state(9 + i, 0);
    }
}
END_TEST

START_TEST(the_type_that_a_value_is_bound_as_does_not_matter)
{
    start_database(WAL);
    run(db, "INSERT INTO leasefence_fence VALUES (42, '9'), (x'3432', 10.0)");
    const char *const stale[] = {"'42', 9", "42, '9'", "x'3432', 9.0", "'42', x'39'"};
    for (size_t i = 0; i < sizeof stale / sizeof *stale; i++) {
        ck_assert_contains(
            attempt(db, format_text("INSERT INTO leasefence_fence VALUES (%s)", stale[i])),
            "stale");
    }
    ck_assert_int_eq(number("SELECT count(*) FROM leasefence_marks"), 1);
    ck_assert_int_eq(number("SELECT token FROM leasefence_marks WHERE name = '42'"), 10);
}
END_TEST

START_TEST(malformed_tokens_and_names_roll_back)
{
    start_database(WAL);
    const char *const refusals[][2] = {{"'sale', 'nine'", "malformed"},
                                       {"'sale', ''", "malformed"},
                                       {"'sale', '9x'", "malformed"},
                                       {"'sale', '1e3'", "malformed"},
                                       {"'sale', 9.5", "malformed"},
                                       {"'sale', 9007199254740993.0", "malformed"},
                                       {"'sale', 9223372036854775808", "malformed"},
                                       {"'sale', '9223372036854775808'", "malformed"},
                                       {"'sale', NULL", "below 1"},
                                       {"'sale', '0'", "below 1"},
                                       {"NULL, 9", "lock name"},
                                       {"'', 9", "lock name"},
                                       {"hex(zeroblob(512)) || 'n', 9", "lock name"}};
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        ck_assert_contains(
            attempt(db, format_text("BEGIN; INSERT OR IGNORE INTO leasefence_fence VALUES (%s)",
                                    refusals[i][0])),
            refusals[i][1]);
        ck_assert(sqlite3_get_autocommit(db));
    }
    ck_assert_int_eq(number("SELECT count(*) FROM leasefence_marks"), 0);
}
END_TEST

START_TEST(a_damaged_mark_or_a_newer_form_is_refused)
{
    start_database(WAL);
    run(db, FENCE(9));
    const char *const damage[] = {"'nine'", "0", "9.5", "x'09'"};
    for (size_t i = 0; i < sizeof damage / sizeof *damage; i++) {
        run(db, format_text("UPDATE leasefence_marks SET token = %s", damage[i]));
        ck_assert_contains(attempt(db, FENCE(12)), "mark of this lock is damaged");
    }
    run(db, "DELETE FROM leasefence_marks;" FENCE(5) "UPDATE leasefence_version SET version = 2");
    install_guard();
    ck_assert_contains(attempt(db, FENCE(5)), "newer");
}
END_TEST

START_TEST(installing_again_keeps_the_marks)
{
    start_database(_i);
    run(db, FENCE(9));
    install_guard();
    ck_assert_contains(attempt(db, FENCE(5)), "stale");
    ck_assert_int_eq(number("SELECT sum(version) FROM leasefence_version"), 1);
}
END_TEST

/* What every later release must open. Never edit it. */
START_TEST(stored_form_1_stays_readable)
{
    database_path = format_text("%s/old.db", scratch_dir());
    db = open_database();
    run(db, "CREATE TABLE leasefence_version (version INTEGER NOT NULL);"
            "INSERT INTO leasefence_version VALUES (1);"
            "CREATE TABLE leasefence_marks (name TEXT NOT NULL PRIMARY KEY, "
            "token INTEGER NOT NULL) WITHOUT ROWID;"
            "INSERT INTO leasefence_marks VALUES ('sale', 9)");
    install_guard();
    ck_assert_contains(attempt(db, FENCE(5)), "stale");
    run(db, FENCE(9));
}
END_TEST

/* The manual of 0.1.0 gave these triggers. */
START_TEST(temp_triggers_stop_a_caller_that_ignores_the_refusal)
{
    start_database(_i);
    run(db, "CREATE TEMP TABLE hold (name, token); INSERT INTO hold VALUES ('sale', 5);" FENCE(5));
    const char *const events[] = {"INSERT", "UPDATE", "DELETE"};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
        run(db, format_text("CREATE TEMP TRIGGER fence_%s BEFORE %s ON main.cells BEGIN "
                            "INSERT INTO leasefence_fence "
                            "VALUES ((SELECT name FROM hold), (SELECT token FROM hold)); END",
                            events[i], events[i]));
    }
    run(db, SET(1));
    sqlite3 *successor = open_database();
    run(successor, FENCE(9));
    close_database(successor);

    const char *const writes[] = {"BEGIN;" FENCE(5), SET(2), "UPDATE OR IGNORE cells SET value = 2",
                                  "REPLACE INTO cells VALUES (0, 2)", "DELETE FROM cells"};
    for (size_t i = 0; i < sizeof writes / sizeof *writes; i++) {
        ck_assert_contains(attempt(db, writes[i]), "stale");
    }
    ck_assert_contains(attempt(db, "DELETE FROM hold;" SET(2)), "lock name");
    assert_state(9, 1);
}
END_TEST

START_TEST(a_snapshot_from_before_the_takeover_cannot_write)
{
    start_database(WAL);
    run(db, FENCE(5) "BEGIN; SELECT * FROM cells");
    sqlite3 *successor = open_database();
    run(successor, FENCE(9));
    close_database(successor);
    ck_assert_contains(attempt(db, FENCE(5)), "locked");
    ck_assert_contains(attempt(db, SET(1)), "locked");
    run(db, "COMMIT");
    assert_state(9, 0);
}
END_TEST

START_TEST(the_floor_stands_in_for_pruned_marks_under_either_script)
{
    start_database(WAL);
    const char *released = file_text(TEST_SOURCE_DIR "/tests/stores/sqlite-0.1.0.sql");
    if (_i) {
        run(db, "DROP VIEW leasefence_fence; DROP TABLE leasefence_marks");
        run(db, released);
        install_guard();
        run(db, released);
    }
    run(db, "INSERT INTO leasefence_fence VALUES ('order/1', 9), ('order/2', 7), "
            "('order/3', 6000), ('sale', 3), ('old/order/', 3)");
    run(db, manual_block(TEST_SOURCE_DIR "/docs/fencing-sqlite.md", "Pruning marks", 0));
    ck_assert_int_eq(number("SELECT count(*) FROM leasefence_marks WHERE name <> ''"), 3);
    run(db, FENCE(4) "INSERT OR IGNORE INTO leasefence_prune VALUES ('sale', 4)");
    ck_assert_contains(claim(db, (struct guarded_hold){"order/1", 0, 8}), "stale");
    ck_assert_contains(attempt(db, "INSERT OR IGNORE INTO leasefence_fence VALUES ('sale', 8)"),
                       "stale");
    run(db, FENCE(9) "INSERT INTO leasefence_prune VALUES ('', 9000)");
    ck_assert_int_eq(number("SELECT count(*) FROM leasefence_marks"), 1);
    ck_assert_int_eq(number("SELECT max(token) FROM leasefence_marks"), 6000);

    run(db, file_text(TEST_SOURCE_DIR "/lib/guard/sqlite-hold.sql"));
    run(db, "SAVEPOINT kept");
    ck_assert_contains(attempt(db, "INSERT INTO leasefence_hold VALUES ('sale', 9)"), "stale");
    run(db, "RELEASE kept; DELETE FROM leasefence_marks;" FENCE(1));
}
END_TEST

int main(void)
{
    for (int mode = 0; mode < MODES; mode++) {
        conformance_add((struct guarded_store){.name = mode == WAL ? "wal" : "rollback",
                                               .variant = mode,
                                               .constant_messages = true,
                                               .frozen_writer_blocks = true,
                                               .start = start_database,
                                               .restart = restart,
                                               .connect = open_database,
                                               .disconnect = close_database,
                                               .claim = claim,
                                               .read = read_cell,
                                               .write = write_cell,
                                               .write_unguarded = write_unguarded,
                                               .begin_write = begin_write,
                                               .end_write = end_write,
                                               .highest = highest,
                                               .damage = damage,
                                               .mark = mark,
                                               .reset = reset});
    }
    TCase *tests = test_case("traps");
    tcase_add_loop_test(tests, no_conflict_clause_softens_a_refusal_or_loses_a_claim, 0, MODES);
    tcase_add_test(tests, the_type_that_a_value_is_bound_as_does_not_matter);
    tcase_add_test(tests, malformed_tokens_and_names_roll_back);
    tcase_add_test(tests, a_damaged_mark_or_a_newer_form_is_refused);
    tcase_add_loop_test(tests, installing_again_keeps_the_marks, 0, MODES);
    tcase_add_test(tests, stored_form_1_stays_readable);
    tcase_add_loop_test(tests, the_floor_stands_in_for_pruned_marks_under_either_script, 0, 2);
    tcase_add_loop_test(tests, temp_triggers_stop_a_caller_that_ignores_the_refusal, 0, MODES);
    tcase_add_test(tests, a_snapshot_from_before_the_takeover_cannot_write);
    return test_run();
}

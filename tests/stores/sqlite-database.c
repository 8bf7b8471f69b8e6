#include "sqlite-database.h"

#include "schema.h"

#include "harness/harness.h"

const char *database_path;
sqlite3 *db;

void *open_database(void)
{
    sqlite3 *opened = NULL;
    ck_assert_int_eq(sqlite3_open(database_path, &opened), SQLITE_OK);
    sqlite3_busy_timeout(opened, PATIENCE_MS);
    return opened;
}

void close_database(void *connection)
{
    ck_assert_int_eq(sqlite3_close(connection), SQLITE_OK);
}

static refusal failure(sqlite3 *connection, int code)
{
    return code == SQLITE_OK ? NULL : format_text("%s", sqlite3_errmsg(connection));
}

refusal attempt(sqlite3 *connection, const char *sql)
{
    return failure(connection, sqlite3_exec(connection, sql, NULL, NULL, NULL));
}

void run(sqlite3 *connection, const char *sql)
{
    const refusal failed = attempt(connection, sql);
    ck_assert_msg(!failed, "%s: %s", sql, failed);
}

refusal step(sqlite3 *connection, const char *sql, struct guarded_hold hold, int64_t *value)
{
    sqlite3_stmt *statement = NULL;
    ck_assert_int_eq(sqlite3_prepare_v2(connection, sql, -1, &statement, NULL), SQLITE_OK);
    sqlite3_bind_text(statement, 1, hold.lock, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 2, hold.token);
    if (sqlite3_step(statement) == SQLITE_ROW && value) {
        *value = sqlite3_column_int64(statement, 0);
    }
    return failure(connection, sqlite3_finalize(statement));
}

int64_t number(const char *sql)
{
    int64_t value = -1;
    ck_assert(!step(db, sql, (struct guarded_hold){0}, &value));
    return value;
}

void assert_state(int64_t mark, int64_t value)
{
    ck_assert_int_eq(number("SELECT token FROM leasefence_marks WHERE name = 'sale'"), mark);
    ck_assert_int_eq(number("SELECT value FROM cells WHERE cell = 0"), value);
}

void install_guard(void)
{
    ck_assert_str_eq(
        schema_pipe("sqlite", ARGV("sqlite3", "-init", "/dev/null", database_path), NULL), "");
}

void start_database(int mode)
{
    database_path = format_text("%s/shop.db", scratch_dir());
    install_guard();
    db = open_database();
    run(db, mode == WAL ? "PRAGMA journal_mode = WAL" : "PRAGMA journal_mode = DELETE");
    run(db, "CREATE TABLE cells (cell INTEGER PRIMARY KEY, value)");
    for (int cell = 0; cell < CELLS_MAX; cell++) {
        run(db, format_text("INSERT INTO cells VALUES (%d, 0)", cell));
    }
}

/* The conformance suite on MariaDB and MySQL. */
#include "conformance.h"
#include "mysql-suite.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void start(int kind)
{
    database_start(kind);
    const char *sql = "CREATE TABLE cells (cell INT PRIMARY KEY, value BIGINT);"
                      "INSERT INTO cells VALUES (0, 0)";
    for (int cell = 1; cell < CELLS_MAX; cell++) {
        sql = format_text("%s, (%d, 0)", sql, cell);
    }
    sql_ok(session("root"), sql);
}

static void restart(void)
{
    mysqld_crash(server);
}

static void *open_session(void)
{
    return session("writer");
}

static void close_session(void *connection)
{
    mysql_close(connection);
}

static const char *literal(const char *name)
{
    char *digits = harness_alloc(2 * strlen(name) + 1);
    mysql_hex_string(digits, name, strlen(name));
    return format_text("X'%s'", digits);
}

static const char *call(const char *procedure, struct guarded_hold hold)
{
    return format_text("CALL leasefence.%s(%s, %" PRId64 ")", procedure, literal(hold.lock),
                       hold.token);
}

static refusal attempt(MYSQL *connection, const char *sql, int64_t *value)
{
    const char *text = "";
    const char *state = mysqld_query(connection, sql, &text);
    if (*state) {
        ck_assert_msg(strncmp(state, "LF", 2) == 0, "%s", mysql_error(connection));
        return format_text("%s", mysql_error(connection));
    }
    if (value) {
        *value = strtoll(text, NULL, 10);
    }
    return NULL;
}

static refusal claim(void *connection, struct guarded_hold hold)
{
    return attempt(connection, call("claim", hold), NULL);
}

static refusal read_cell(void *connection, struct guarded_hold hold, int64_t *value)
{
    return attempt(connection,
                   format_text("BEGIN; %s; SELECT value FROM cells WHERE cell = %d; COMMIT",
                               call("fence", hold), hold.cell),
                   value);
}

static refusal write_cell(void *connection, struct guarded_hold hold, int64_t value)
{
    return attempt(connection,
                   format_text("BEGIN; %s; UPDATE cells SET value = %" PRId64
                               " WHERE cell = %d; COMMIT",
                               call("fence", hold), value, hold.cell),
                   NULL);
}

static void write_unguarded(void *connection, struct guarded_hold hold, int64_t value)
{
    sql_ok(connection,
           format_text("UPDATE cells SET value = %" PRId64 " WHERE cell = %d", value, hold.cell));
}

static void begin_write(void *connection, struct guarded_hold hold, int64_t value)
{
    sql_ok(session("keeper"), "UPDATE leasefence.settings SET bound_seconds = 1");
    sql_ok(connection, format_text("BEGIN; %s", call("fence", hold)));
    write_unguarded(connection, hold, value);
}

static bool end_write(void *connection)
{
    return !*mysqld_query(connection, "COMMIT", NULL);
}

static int64_t highest(void *connection)
{
    return strtoll(sql_value(connection, "CALL leasefence.highest_mark()"), NULL, 10);
}

static void damage(struct guarded_hold hold)
{
    sql_ok(session("keeper"), format_text("UPDATE leasefence.marks SET token = 0 WHERE name = %s",
                                          literal(hold.lock)));
}

static int64_t mark(void *connection, struct guarded_hold hold)
{
    int64_t token = -1;
    ck_assert(
        !attempt(connection, format_text("CALL leasefence.mark(%s)", literal(hold.lock)), &token));
    return token;
}

static void reset(void *connection, struct guarded_hold hold)
{
    (void)connection;
    sql_ok(session("keeper"), format_text("CALL leasefence.reset(%s)", literal(hold.lock)));
}

void add_conformance(int kind, const char *name)
{
    conformance_add((struct guarded_store){.name = name,
                                           .variant = kind,
                                           .start = start,
                                           .restart = restart,
                                           .connect = open_session,
                                           .disconnect = close_session,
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

/* The conformance suite on PostgreSQL: at each isolation level, and behind a pooler. */
#include "conformance.h"
#include "postgres-session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define POOLED ISOLATION_LEVELS

static const struct postgres *endpoint;
static const char *begin;

static void start(int variant)
{
    endpoint = variant == POOLED ? &pooler : &server;
    begin = format_text("BEGIN ISOLATION LEVEL %s", isolation_level[variant % ISOLATION_LEVELS]);
    database_reset();
    PGconn *writer = session("writer");
    sql_ok(writer, format_text("CREATE TABLE cells AS SELECT cell, 0::bigint AS value "
                               "FROM generate_series(0, %d) AS cell",
                               CELLS_MAX));
    PQfinish(writer);
}

static void restart(void)
{
    postgres_crash(&server);
}

static void *open_session(void)
{
    return session_on(endpoint, "writer");
}

static void close_session(void *connection)
{
    PQfinish(connection);
}

static PGresult *call(PGconn *connection, const char *sql, struct guarded_hold hold)
{
    const char *const values[] = {hold.lock, format_text("%" PRId64, hold.token)};
    return PQexecParams(connection, sql, strstr(sql, "$2") ? 2 : 1, NULL, values, NULL, NULL, 0);
}

/* One transaction of a guard's call and then `work`, repeated after a serialization failure. */
static refusal transact(PGconn *connection, const char *guard, struct guarded_hold hold,
                        const char *work, int64_t *value)
{
    for (;;) {
        sql_ok(connection, begin);
        PGresult *result = call(connection, guard, hold);
        if (PQresultStatus(result) == PGRES_TUPLES_OK && work) {
            PQclear(result);
            result = PQexec(connection, work);
        }
        if (PQresultStatus(result) == PGRES_TUPLES_OK) {
            if (value) {
                *value = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
            }
            PQclear(result);
            result = PQexec(connection, "COMMIT");
        }
        const bool committed = PQresultStatus(result) == PGRES_COMMAND_OK;
        const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
        const bool again = code && strcmp(code, "40001") == 0;
        const bool refused = code && strncmp(code, "LF", 2) == 0;
        const char *message = format_text("%s", PQerrorMessage(connection));
        PQclear(result);
        if (committed) {
            return NULL;
        }
        ck_assert_msg(again || refused, "%s", message);
        sql_ok(connection, "ROLLBACK");
        if (refused) {
            return message;
        }
    }
}

static refusal claim(void *connection, struct guarded_hold hold)
{
    return transact(connection, "SELECT leasefence.claim($1, $2)", hold, NULL, NULL);
}

static refusal read_cell(void *connection, struct guarded_hold hold, int64_t *value)
{
    return transact(connection, "SELECT leasefence.fence($1, $2)", hold,
                    format_text("SELECT value FROM cells WHERE cell = %d", hold.cell), value);
}

static refusal write_cell(void *connection, struct guarded_hold hold, int64_t value)
{
    return transact(connection, "SELECT leasefence.fence($1, $2)", hold,
                    format_text("UPDATE cells SET value = %" PRId64 " WHERE cell = %d RETURNING 1",
                                value, hold.cell),
                    NULL);
}

static void write_unguarded(void *connection, struct guarded_hold hold, int64_t value)
{
    sql_ok(connection,
           format_text("UPDATE cells SET value = %" PRId64 " WHERE cell = %d", value, hold.cell));
}

static void begin_write(void *connection, struct guarded_hold hold, int64_t value)
{
    sql_ok(session("keeper"), "UPDATE leasefence.settings SET bound = '100ms'");
    sql_ok(connection, format_text("%s; SELECT leasefence.fence('%s', %" PRId64 ")", begin,
                                   hold.lock, hold.token));
    write_unguarded(connection, hold, value);
}

static bool end_write(void *connection)
{
    return !*sql_state(connection, "COMMIT");
}

static int64_t highest(void *connection)
{
    return strtoll(sql_value(connection, "SELECT leasefence.highest_mark()"), NULL, 10);
}

static void damage(struct guarded_hold hold)
{
    sql_ok(session("keeper"),
           format_text("ALTER TABLE leasefence.marks DROP CONSTRAINT marks_token_check;"
                       "UPDATE leasefence.marks SET token = -9 WHERE name = '%s'",
                       hold.lock));
}

static int64_t mark(void *connection, struct guarded_hold hold)
{
    int64_t token = -1;
    ck_assert(!transact(connection, "SELECT leasefence.mark($1)", hold, NULL, &token));
    return token;
}

static void reset(void *connection, struct guarded_hold hold)
{
    (void)connection;
    ck_assert(!transact(session("keeper"), "SELECT leasefence.reset($1)", hold, NULL, NULL));
}

int main(void)
{
    servers_start();
    const char *const names[] = {"read-committed", "repeatable-read", "serializable", "pooled"};
    for (int variant = 0; variant <= POOLED; variant++) {
        conformance_add((struct guarded_store){.name = names[variant],
                                               .variant = variant,
                                               .names_must_be_utf8 = true,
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
    return test_run();
}

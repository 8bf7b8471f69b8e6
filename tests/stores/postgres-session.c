#include "postgres-session.h"

#include <string.h>

const char *const isolation_level[ISOLATION_LEVELS] = {"READ COMMITTED", "REPEATABLE READ",
                                                       "SERIALIZABLE"};

struct postgres server;
struct postgres pooler;

void servers_start(void)
{
    server = postgres_start();
    postgres_run(&server, "CREATE ROLE keeper LOGIN; CREATE ROLE writer LOGIN;"
                          "ALTER DATABASE postgres OWNER TO keeper");
    pooler = postgres_start_pooler(&server, ARGV("writer"));
}

void database_reset(void)
{
    PGconn *root = session("postgres");
    sql_ok(root, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                 "WHERE xact_start IS NOT NULL AND pid <> pg_backend_pid()");
    sql_ok(root, "DROP OWNED BY writer, keeper CASCADE; DROP SCHEMA IF EXISTS leasefence CASCADE;"
                 "REVOKE pg_write_all_data FROM writer; ALTER ROLE keeper INHERIT;"
                 "REVOKE pg_signal_backend FROM keeper; GRANT pg_signal_backend TO keeper;"
                 "GRANT CREATE ON SCHEMA public TO writer");
    postgres_install_guard(&server, "keeper");
    sql_ok(root, "SET ROLE keeper; GRANT USAGE ON SCHEMA leasefence TO writer;"
                 "UPDATE leasefence.settings SET bound = '1min';"
                 "SET ROLE writer; CREATE TABLE stock AS SELECT 10 AS items");
    PQfinish(root);
}

TCase *database_case(const char *name)
{
    TCase *tests = test_case(name);
    tcase_add_checked_fixture(tests, database_reset, NULL);
    return tests;
}

static void ignore_notice(void *user, const char *message)
{
    (void)user;
    (void)message;
}

PGconn *session_on(const struct postgres *endpoint, const char *role)
{
    /* Kept in the harness's memory, so that a test need not close its sessions. */
    PGconn **connection = harness_alloc(sizeof(PGconn *));
    *connection = PQconnectdb(postgres_conninfo(endpoint, role));
    if (PQstatus(*connection) != CONNECTION_OK) {
        harness_fail("cannot connect: %s", PQerrorMessage(*connection));
    }
    PQsetNoticeProcessor(*connection, ignore_notice, NULL);
    return *connection;
}

PGconn *session(const char *role)
{
    return session_on(&server, role);
}

const char *sql_finish(PGconn *connection)
{
    const char *state = "";
    for (PGresult *result; (result = PQgetResult(connection)); PQclear(result)) {
        const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
        if (code) {
            state = format_text("%s", code);
        }
    }
    return PQstatus(connection) == CONNECTION_OK ? state : "lost";
}

const char *sql_state(PGconn *connection, const char *sql)
{
    return PQsendQuery(connection, sql) ? sql_finish(connection) : "lost";
}

void sql_start_blocked(PGconn *connection, const char *sql)
{
    PGconn *root = session("postgres");
    const char *waiters = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    const char *before = sql_value(root, waiters);
    ck_assert(PQsendQuery(connection, sql));
    WAIT_UNTIL(strcmp(sql_value(root, waiters), before) > 0);
    PQfinish(root);
}

const char *sql_value(PGconn *connection, const char *sql)
{
    PGresult *result = PQexec(connection, sql);
    if (PQntuples(result) < 1) {
        harness_fail("no value from %s: %s", sql, PQerrorMessage(connection));
    }
    const char *value = format_text("%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    return value;
}

void sql_expect(PGconn *connection, const char *sql, const char *state, int line)
{
    const char *got = sql_state(connection, sql);
    ck_assert_msg(strcmp(got, state) == 0, "line %d: %.300s gave \"%s\", not \"%s\": %.1000s", line,
                  sql, got, state, PQerrorMessage(connection));
}

void begin_fenced(PGconn *connection, const char *level, int token)
{
    sql_ok(connection, format_text("BEGIN ISOLATION LEVEL %s; SELECT leasefence.fence('sale', %d)",
                                   level, token));
}

void assert_needs_the_fence(PGconn *connection, const char *sql)
{
    sql_fails(connection, sql, UNFENCED);
    sql_ok(connection, format_text(FENCE(9) "; %s", sql));
    sql_fails(connection, sql, UNFENCED);
}

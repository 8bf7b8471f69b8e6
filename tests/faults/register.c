#include "register.h"

#include "harness/support.h"

#include <leasefence-guard.h>

#include <errno.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SQLSTATE_STALE "LF001"
#define TEXT_SIZE 96

static enum variant variant;
static PGconn *db;

static void pause_if_asked(enum store_id store, enum pause_point point)
{
    char path[TEXT_SIZE];
    snprintf(path, sizeof path, PAUSE_FILE, store_names[store], (int)point);
    if (unlink(path) == 0) {
        raise(SIGSTOP);
    }
}

/* ---- The file ---- */

static enum store_outcome guard_outcome(int code)
{
    if (code != 0 && code != LF_ESTALE) {
        harness_fail("%s", lf_guard_last_error());
    }
    return code == 0 ? OUTCOME_DONE : OUTCOME_REFUSED;
}

static enum store_outcome file_read(int64_t *value)
{
    char text[TEXT_SIZE];
    FILE *file = fopen(REGISTER_FILE, "re");
    if (!file || !fgets(text, sizeof text, file)) {
        harness_fail("the file is missing or empty");
    }
    fclose(file);
    *value = strtoll(text, NULL, 10);
    return OUTCOME_DONE;
}

static enum store_outcome file_write(int64_t token, int64_t value)
{
    char text[TEXT_SIZE];
    const int size = snprintf(text, sizeof text, "%" PRId64, value);
    if (variant != VARIANT_UNGUARDED) {
        return guard_outcome(
            lf_file_write(REGISTER_FILE, store_names[STORE_FILE], token, text, (size_t)size));
    }
    const char *draft = text; /* a name that no other write has */
    file_set_text(draft, text);
    if (rename(draft, REGISTER_FILE) != 0) {
        harness_fail("cannot replace the file: %s", strerror(errno));
    }
    return OUTCOME_DONE;
}

/* ---- The table ---- */

/* *value, if it is wanted, is the result's first. */
static enum store_outcome query(const char *sql, int64_t *value)
{
    PGresult *result = PQexec(db, sql);
    const ExecStatusType status = PQresultStatus(result);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const bool stale = state && strcmp(state, SQLSTATE_STALE) == 0;
    if (status == PGRES_TUPLES_OK && value) {
        *value = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
    }
    PQclear(result);
    if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK) {
        return OUTCOME_DONE;
    }
    /* A successor's claim ends the session of a holder that is frozen in a transaction. */
    if (PQstatus(db) == CONNECTION_BAD) {
        PQreset(db);
        if (PQstatus(db) == CONNECTION_OK) {
            return OUTCOME_UNKNOWN;
        }
    } else if (stale) {
        if (PQtransactionStatus(db) != PQTRANS_IDLE) {
            PQclear(PQexec(db, "ROLLBACK"));
        }
        return OUTCOME_REFUSED;
    }
    harness_fail("%s: %s", sql, PQerrorMessage(db));
}

static enum store_outcome call_guard(const char *function, int64_t token)
{
    char sql[TEXT_SIZE];
    snprintf(sql, sizeof sql, "SELECT leasefence.%s('%s', %" PRId64 ")", function,
             store_names[STORE_TABLE], token);
    return query(sql, NULL);
}

/* Begins a transaction and runs the statement in it. */
static enum store_outcome begin_with(bool fenced, int64_t token, const char *sql, int64_t *value)
{
    enum store_outcome outcome = query("BEGIN", NULL);
    if (outcome == OUTCOME_DONE && fenced) {
        outcome = call_guard("fence", token);
    }
    return outcome == OUTCOME_DONE ? query(sql, value) : outcome;
}

static enum store_outcome table_read(int64_t token, int64_t *value)
{
    const enum store_outcome outcome =
        begin_with(variant == VARIANT_GUARDED, token, "SELECT value FROM register", value);
    return outcome == OUTCOME_DONE ? query("COMMIT", NULL) : outcome;
}

static enum store_outcome table_write(int64_t token, int64_t value)
{
    char sql[TEXT_SIZE];
    snprintf(sql, sizeof sql, "UPDATE register SET value = %" PRId64, value);
    /* The fence insists on a claim, so here that mistake is to claim after the read. */
    enum store_outcome outcome =
        variant == VARIANT_UNCLAIMED ? call_guard("claim", token) : OUTCOME_DONE;
    if (outcome == OUTCOME_DONE) {
        outcome = begin_with(variant != VARIANT_UNGUARDED, token, sql, NULL);
    }
    if (outcome != OUTCOME_DONE) {
        return outcome;
    }
    pause_if_asked(STORE_TABLE, PAUSE_BEFORE_COMMIT);
    return query("COMMIT", NULL);
}

/* ---- Either ---- */

void registers_open(const char *conninfo, enum variant chosen)
{
    variant = chosen;
    db = PQconnectdb(conninfo);
    if (PQstatus(db) != CONNECTION_OK) {
        harness_fail("%s", PQerrorMessage(db));
    }
}

void registers_close(void)
{
    PQfinish(db);
}

enum store_outcome register_claim(enum store_id store, int64_t token)
{
    if (variant != VARIANT_GUARDED) {
        return OUTCOME_DONE;
    }
    return store == STORE_FILE
               ? guard_outcome(lf_file_claim(REGISTER_FILE, store_names[store], token))
               : call_guard("claim", token);
}

enum store_outcome register_read(enum store_id store, int64_t token, int64_t *value)
{
    return store == STORE_FILE ? file_read(value) : table_read(token, value);
}

enum store_outcome register_write(enum store_id store, int64_t token, int64_t value)
{
    pause_if_asked(store, PAUSE_BEFORE_WRITE);
    const enum store_outcome outcome =
        store == STORE_FILE ? file_write(token, value) : table_write(token, value);
    pause_if_asked(store, PAUSE_AFTER_WRITE);
    return outcome;
}

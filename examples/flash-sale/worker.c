/* One seller: takes a product's lock, reads its stock, thinks, and writes it back. */
#include "worker.h"

#include <leasefence.h>

#include <inttypes.h>
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SQLSTATE_STALE "LF001"

enum outcome {
    DONE,
    OVERTAKEN, /* the hold has ended: drop the work and queue again */
    SOLD_OUT,
    FAILED
};

struct sale_worker {
    const struct sale *sale;
    PGconn *db;
    int product;
    char lock_name[LF_NAME_MAX + 1];
    lf_lock *lock;
    char token[24]; /* of the present hold */
};

/* Runs one statement. *number, if it is wanted, is the result's only value. */
static enum outcome query(PGconn *db, const char *sql, int count, const char *const *values,
                          long *number)
{
    PGresult *result = PQexecParams(db, sql, count, NULL, values, NULL, NULL, 0);
    const ExecStatusType status = PQresultStatus(result);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    enum outcome outcome = DONE;
    if (status == PGRES_TUPLES_OK && number) {
        if (PQntuples(result) == 1 && !PQgetisnull(result, 0, 0)) {
            *number = strtol(PQgetvalue(result, 0, 0), NULL, 10);
        } else {
            fprintf(stderr, "worker %d: %s did not give one number\n", (int)getpid(), sql);
            outcome = FAILED;
        }
    } else if (state && strcmp(state, SQLSTATE_STALE) == 0) {
        printf("worker %d is refused: %s\n", (int)getpid(),
               PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
        outcome = OVERTAKEN;
    } else if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
        fprintf(stderr, "worker %d: %s", (int)getpid(), PQerrorMessage(db));
        /* A successor ends the session of a holder that stalls inside a transaction. */
        outcome = PQstatus(db) == CONNECTION_BAD ? OVERTAKEN : FAILED;
    }
    PQclear(result);
    return outcome;
}

/* This is all that the two halves differ in. */
static enum outcome guard(const struct sale_worker *worker, const char *sql)
{
    const char *const hold[] = {worker->lock_name, worker->token};
    return worker->sale->guarded ? query(worker->db, sql, 2, hold, NULL) : DONE;
}

/* Runs a statement in a transaction that opens with the fence. $1 is the product, and $2 the item,
 * unless that is NULL. */
static enum outcome transact(const struct sale_worker *worker, const char *sql, const char *item,
                             long *number)
{
    char product[24];
    snprintf(product, sizeof product, "%d", worker->product);
    const char *const values[] = {product, item};
    enum outcome outcome = query(worker->db, "BEGIN", 0, NULL, NULL);
    if (outcome == DONE) {
        outcome = guard(worker, "SELECT leasefence.fence($1, $2)");
    }
    if (outcome == DONE) {
        outcome = query(worker->db, sql, item ? 2 : 1, values, number);
    }
    if (outcome == DONE) {
        return query(worker->db, "COMMIT", 0, NULL, NULL);
    }
    PQclear(PQexec(worker->db, "ROLLBACK"));
    return outcome;
}

static enum outcome sell_one(struct sale_worker *worker)
{
    /* The token is read once a hold, and travels with the work. */
    const int64_t token = lf_lock_token(worker->lock);
    snprintf(worker->token, sizeof worker->token, "%" PRId64, token);

    /* Claim before the first read, or the last holder could still write after that read. */
    enum outcome outcome = guard(worker, "SELECT leasefence.claim($1, $2)");
    long items = 0;
    if (outcome == DONE) {
        outcome =
            transact(worker, "SELECT items FROM flash_sale.stock WHERE product = $1", NULL, &items);
    }
    if (outcome != DONE) {
        return outcome;
    }
    if (items <= 0) {
        return SOLD_OUT;
    }

    /* This check saves wasted work, but a stall can come right after it. */
    if (!lf_lock_holds(worker->lock, token)) {
        return OVERTAKEN;
    }
    worker->sale->think(worker->product, items);

    char item[24];
    snprintf(item, sizeof item, "%ld", items);
    return transact(worker,
                    "WITH sale AS (INSERT INTO flash_sale.sales VALUES ($1::integer, $2::integer)) "
                    "UPDATE flash_sale.stock SET items = $2 - 1 WHERE product = $1",
                    item, NULL);
}

static enum outcome sell_all(struct sale_worker *worker)
{
    enum outcome outcome = DONE;
    while (outcome == DONE || outcome == OVERTAKEN) {
        if (PQstatus(worker->db) != CONNECTION_OK) {
            PQreset(worker->db);
        }
        if (PQstatus(worker->db) != CONNECTION_OK) {
            fprintf(stderr, "worker %d: %s", (int)getpid(), PQerrorMessage(worker->db));
            return FAILED;
        }
        if (lf_lock_acquire(worker->lock, -1) != 0) {
            fprintf(stderr, "worker %d: %s\n", (int)getpid(), lf_last_error());
            return FAILED;
        }
        outcome = sell_one(worker);
        /* LF_ELOST after a stall tells nothing new: the database has decided about the write. */
        lf_lock_release(worker->lock);
    }
    return outcome;
}

static enum outcome sell_product(struct sale_worker *worker, lf_client *client, int product)
{
    worker->product = product;
    snprintf(worker->lock_name, sizeof worker->lock_name, "%s%d", worker->sale->prefix, product);
    if (lf_lock_new(client, worker->lock_name, &worker->lock) != 0) {
        fprintf(stderr, "worker %d: %s\n", (int)getpid(), lf_last_error());
        return FAILED;
    }
    const enum outcome outcome = sell_all(worker);
    lf_lock_free(worker->lock);
    return outcome;
}

bool worker_run(const struct sale *sale, int first)
{
    struct sale_worker worker = {.sale = sale, .db = PQconnectdb(sale->conninfo)};
    lf_config *config = NULL;
    lf_client *client = NULL;
    enum outcome outcome = SOLD_OUT;
    if (lf_config_new(&config) != 0 || lf_config_load_env(config) != 0 ||
        lf_client_open(config, &client) != 0) {
        fprintf(stderr, "worker %d: %s\n", (int)getpid(), lf_last_error());
        outcome = FAILED;
    }
    for (int i = 0; i < PRODUCTS && outcome == SOLD_OUT; i++) {
        outcome = sell_product(&worker, client, (first + i) % PRODUCTS);
    }
    lf_client_close(client);
    lf_config_free(config);
    PQfinish(worker.db);
    return outcome == SOLD_OUT;
}

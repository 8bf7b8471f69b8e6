/*
 * A flash sale: four processes sell 500 items of four products, each under its own lock. Two of
 * them freeze past their lease between reading a stock and writing it back. Unguarded, they
 * oversell.
 *
 *     leasefence schema postgres | psql -X -v ON_ERROR_STOP=1 shop
 *     export LEASEFENCE_ENDPOINTS=127.0.0.1:2379 LEASEFENCE_TTL=2s
 *     flash-sale dbname=shop --unguarded
 *     flash-sale dbname=shop
 *
 * Each run replaces the schema flash_sale. This file stages the sale; worker.c is the part to copy.
 */
#include "worker.h"

#include <libpq-fe.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

#define ITEMS 500 /* of all products together */
#define WORKERS 4
#define STALLS 2

/* Items count down. The first worker to reach that item of product 0 or 1 freezes, and leaves its
 * pid in memory that all processes share. */
static const long stall_item[STALLS] = {100, 50};
static _Atomic pid_t *stalled;

static PGconn *db;

static void think(int product, long item)
{
    pid_t nobody = 0;
    if (product < STALLS && item == stall_item[product] &&
        atomic_compare_exchange_strong(&stalled[product], &nobody, getpid())) {
        printf("worker %d stalls with item %ld of product %d\n", (int)getpid(), item, product);
        raise(SIGSTOP);
    }
}

static _Noreturn void fail(const char *what)
{
    perror(what);
    exit(EXIT_FAILURE);
}

/* Runs a statement with one parameter or none, and gives its first value as a number. */
static long query(const char *sql, const char *parameter)
{
    PGresult *result = PQexecParams(db, sql, parameter ? 1 : 0, NULL, &parameter, NULL, NULL, 0);
    const ExecStatusType status = PQresultStatus(result);
    const long number = PQntuples(result) > 0 ? strtol(PQgetvalue(result, 0, 0), NULL, 10) : 0;
    PQclear(result);
    if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
        fprintf(stderr, "flash-sale: %s", PQerrorMessage(db));
        exit(EXIT_FAILURE);
    }
    return number;
}

static long query_with(const char *sql, long parameter)
{
    char text[24];
    snprintf(text, sizeof text, "%ld", parameter);
    return query(sql, text);
}

static void stock_the_shop(const struct sale *sale)
{
    if (sale->guarded &&
        !query("SELECT count(*) FROM pg_namespace WHERE nspname = 'leasefence'", NULL)) {
        fputs("flash-sale: install the guard first: leasefence schema postgres | psql\n", stderr);
        exit(EXIT_FAILURE);
    }
    query("SET client_min_messages = warning", NULL);
    query("DROP SCHEMA IF EXISTS flash_sale CASCADE", NULL);
    query("CREATE SCHEMA flash_sale "
          "CREATE TABLE stock (product integer PRIMARY KEY, items integer) "
          "CREATE TABLE sales (product integer, item integer)",
          NULL);
    query_with("INSERT INTO flash_sale.stock SELECT generate_series(0, $1 - 1)", PRODUCTS);
    query_with("UPDATE flash_sale.stock SET items = $1", ITEMS / PRODUCTS);
    if (sale->guarded) {
        query("SELECT leasefence.protect_rows('flash_sale.stock', $1, 'product'), "
              "leasefence.protect_rows('flash_sale.sales', $1, 'product')",
              sale->prefix);
    }
}

static bool is_sold(int product, long item)
{
    char sql[128];
    snprintf(sql, sizeof sql,
             "SELECT count(*) FROM flash_sale.sales WHERE product = %d AND item = %ld", product,
             item);
    return query(sql, NULL) > 0;
}

static void start_worker(const struct sale *sale, int first_product)
{
    const pid_t pid = fork();
    if (pid < 0) {
        fail("fork");
    }
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* nobody else would thaw it */
        _exit(worker_run(sale, first_product) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
}

/* Waits for the workers. A frozen one is thawed once its lease has run out and another has sold
 * the item that it was thinking about. */
static void supervise(void)
{
    bool frozen[STALLS] = {false};
    bool thawed[STALLS] = {false};
    for (int running = WORKERS; running > 0;) {
        int status = 0;
        const pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED);
        if (pid < 0) {
            fail("waitpid");
        } else if (pid == 0) {
            nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        } else if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS) {
            running--;
        } else if (WIFSIGNALED(status)) {
            fprintf(stderr, "flash-sale: worker %d: %s\n", (int)pid, strsignal(WTERMSIG(status)));
            exit(EXIT_FAILURE);
        } else if (!WIFSTOPPED(status)) {
            exit(EXIT_FAILURE);
        }
        for (int i = 0; i < STALLS; i++) {
            frozen[i] = frozen[i] || (pid > 0 && pid == stalled[i]);
            if (frozen[i] && !thawed[i] && is_sold(i, stall_item[i])) {
                printf("worker %d wakes\n", (int)stalled[i]);
                kill(stalled[i], SIGCONT);
                thawed[i] = true;
            }
        }
    }
}

int main(int argc, char **argv)
{
    struct sale sale = {.guarded = true, .think = think};
    bool understood = true;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--unguarded") == 0) {
            sale.guarded = false;
        } else {
            understood = understood && !sale.conninfo && argv[i][0] != '-';
            sale.conninfo = argv[i];
        }
    }
    if (!understood || !sale.conninfo) {
        fputs("usage: flash-sale [--unguarded] CONNINFO\n", stderr);
        return EX_USAGE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);

    /* Names for each run, so that a mark left by a run on another etcd is not in the way. */
    char prefix[64];
    snprintf(prefix, sizeof prefix, "flash-sale-%lld-%d/product/", (long long)time(NULL),
             (int)getpid());
    sale.prefix = prefix;

    db = PQconnectdb(sale.conninfo);
    if (PQstatus(db) != CONNECTION_OK) {
        fprintf(stderr, "flash-sale: %s", PQerrorMessage(db));
        return EXIT_FAILURE;
    }
    stock_the_shop(&sale);

    stalled = mmap(NULL, STALLS * sizeof *stalled, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (stalled == MAP_FAILED) {
        fail("mmap");
    }
    for (int i = 0; i < WORKERS; i++) {
        start_worker(&sale, i % PRODUCTS);
    }
    supervise();

    printf("sold %ld of %d items\n", query("SELECT count(*) FROM flash_sale.sales", NULL), ITEMS);
    PQfinish(db);
    return EXIT_SUCCESS;
}

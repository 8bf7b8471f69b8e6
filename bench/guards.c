/* What the guards cost: a guarded write beside the same write unguarded. For SQL and Redis also a
 * new name among a thousand marks and among a million, pruning, and many names in one transaction.
 *
 *     bench/guards [postgres|mariadb|mysql|sqlite|redis|file|gate|etcd|s3]...
 *
 * One client sends one statement at a time over loopback, and no store syncs to disk. That is the
 * guard's worst case, since a sync or a real network would add the same time to both writes. */
#include "guards-library.h"
#include "report.h"
#include "series.h"

#include "harness/process.h"
#include "harness/support.h"
#include "stores/mysql-server.h"
#include "stores/postgres-server.h"
#include "stores/schema.h"

#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ROUNDS 1000
#define FEW_MARKS 1000
#define MANY_MARKS 1000000
#define LOAD_STEP 1000
#define FIRST_LOADED 1000000 /* so that all names have one length */

/* Each step is a NULL-terminated list of statements. A "#" stands for a number. */
struct measured_store {
    const char *name;
    bool (*start)(void); /* false if this machine lacks it */
    void (*run)(const char *statement);
    const char *const *plain;     /* the unguarded write */
    const char *const *fenced;    /* behind the fence */
    const char *const *protected; /* and to a protected table; may be NULL */
    const char *const *rows;      /* or to one with a lock for each row; may be NULL */
    const char *const *new_name;  /* claims order/# */
    const char *const *load;      /* stores the marks of LOAD_STEP names from old/# on */
    int (*prune)(void);           /* gives the number of marks that it deleted */
};

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double time_step(const struct measured_store *store, const char *const *step, int number)
{
    const double began = now_us();
    for (; *step; step++) {
        const char *place = strchr(*step, '#');
        store->run(place ? format_text("%.*s%d%s", (int)(place - *step), *step, number, place + 1)
                         : *step);
    }
    return now_us() - began;
}

#define TABLE(name)                                                                                \
    "CREATE TABLE " name " (id INT PRIMARY KEY, items INT); INSERT INTO " name " VALUES (1, 0);"
#define TABLES TABLE("plain") TABLE("whole") TABLE("orders")
#define WRITE(table) "UPDATE " table " SET items = items + 1 WHERE id = 1"
#define FENCED(verb, table)                                                                        \
    ARGV("BEGIN", verb " leasefence.fence('order/1', 9)", WRITE(table), "COMMIT")

/* ---- PostgreSQL ---- */

static PGconn *postgres;

static long postgres_number(const char *sql)
{
    PGresult *result = PQexec(postgres, sql);
    if (*PQresultErrorMessage(result) || !result) {
        harness_fail("%s: %s", sql, PQerrorMessage(postgres));
    }
    const long number = PQntuples(result) > 0 ? strtol(PQgetvalue(result, 0, 0), NULL, 10) : 0;
    PQclear(result);
    return number;
}

static void run_postgres(const char *sql)
{
    postgres_number(sql);
}

static bool start_postgres(void)
{
    const struct postgres server = postgres_start();
    postgres_install_guard(&server, "postgres");
    postgres = PQconnectdb(postgres_conninfo(&server, "postgres"));
    run_postgres(TABLES "SELECT leasefence.claim('order/1', 9), leasefence.protect('whole', "
                        "'order/1'), leasefence.protect_rows('orders', 'order/', 'id')");
    return true;
}

static int prune_postgres(void)
{
    return (int)postgres_number("CALL leasefence.prune('old/', 5)");
}

static void report_names_in_a_transaction(void)
{
    report_table("PostgreSQL: one transaction that fences names and inserts their rows",
                 ARGV("Names", "ms", "µs a name"));
    run_postgres("SELECT leasefence.claim('order/-' || id, 9) FROM generate_series(1, 3000) AS id");
    const int counts[] = {100, 1000, 3000};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        struct series times = {0};
        for (int round = 0; round < 5; round++) {
            series_add(&times, time_step(&(struct measured_store){.run = run_postgres},
                                         ARGV("BEGIN",
                                              ("SELECT leasefence.fence('order/-' || id, 9) "
                                               "FROM generate_series(1, #) AS id"),
                                              "INSERT INTO orders SELECT -generate_series(1, #)",
                                              "ROLLBACK"),
                                         counts[i]));
        }
        const double median = series_median(&times);
        report_row(ARGV(number_text(counts[i]), number_text(median / 1e3),
                        number_text(median / counts[i])));
        series_free(&times);
    }
}

/* ---- MariaDB and MySQL ---- */

static MYSQL *mysql;

static long mysql_number(const char *sql)
{
    const char *value = "";
    if (*mysqld_query(mysql, sql, &value)) {
        harness_fail("%s: %s", sql, mysql_error(mysql));
    }
    return strtol(value, NULL, 10);
}

static void run_mysql(const char *sql)
{
    mysql_number(sql);
}

static bool start_mysqld(enum mysql_kind kind)
{
    struct mysqld server;
    if (!mysqld_start(kind, &server)) {
        return false;
    }
    mysql = mysqld_connect(&server, "root", NULL);
    run_mysql("SET GLOBAL innodb_flush_log_at_trx_commit = 2, sync_binlog = 0;"
              "CREATE DATABASE shop; USE shop;" TABLES);
    mysqld_shell(&server, "root",
                 "leasefence schema mysql | mysql\n"
                 "leasefence schema mysql --protect whole --lock order/1 | mysql shop\n"
                 "leasefence schema mysql --protect orders --lock order/ --column id | mysql shop",
                 NULL);
    run_mysql("CALL leasefence.claim('order/1', 9)");
    return true;
}

static bool start_mariadb(void)
{
    return start_mysqld(KIND_MARIADB);
}

static bool start_mysql(void)
{
    return start_mysqld(KIND_MYSQL);
}

static int prune_mysql(void)
{
    /* A hundredth of them, because all would take minutes. */
    return (int)mysql_number("CALL leasefence.prune('old/100', 5)");
}

/* ---- SQLite ---- */

static sqlite3 *sqlite;

static void run_sqlite(const char *sql)
{
    if (sqlite3_exec(sqlite, sql, NULL, NULL, NULL) != SQLITE_OK) {
        harness_fail("%s: %s", sql, sqlite3_errmsg(sqlite));
    }
}

static bool start_sqlite(void)
{
    const char *command = TEST_BUILD_DIR "/tools/leasefence";
    sqlite3_open(format_text("%s/shop.db", scratch_dir()), &sqlite);
    run_sqlite("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;" TABLES);
    run_sqlite(process_run(
        ARGV(command, "schema", "sqlite", "--protect", "whole", "--lock", "order/1"), NULL));
    run_sqlite(process_run(
        ARGV(command, "schema", "sqlite", "--hold", "--lock", "order/1", "--token", "9"), NULL));
    return true;
}

static int prune_sqlite(void)
{
    const int before = sqlite3_total_changes(sqlite);
    run_sqlite("INSERT INTO leasefence_prune VALUES ('old/', 5)");
    return sqlite3_total_changes(sqlite) - before - 2; /* two are the floor's */
}

/* ---- Redis ---- */

#define GROUP "leasefence:order/*"

static redisContext *redis;

/* The caller frees the reply. */
static redisReply *checked(redisReply *reply)
{
    if (!reply || reply->type == REDIS_REPLY_ERROR) {
        harness_fail("Redis: %s", reply ? reply->str : redis->errstr);
    }
    return reply;
}

static void run_redis(const char *command)
{
    freeReplyObject(checked(redisCommand(redis, command, NULL)));
}

static bool connect_redis(int port)
{
    redisFree(redis);
    redis = redisConnect("127.0.0.1", port);
    return redis && !redis->err;
}

static bool start_redis(void)
{
    const int port = port_reserve();
    const char *directory = scratch_dir();
    process_start(ARGV("redis-server", "--bind", "127.0.0.1", "--port", format_text("%d", port),
                       "--dir", directory, "--save", ""),
                  &(struct process_options){.output = format_text("%s/log", directory)});
    WAIT_UNTIL(connect_redis(port));
    freeReplyObject(
        checked(redisCommand(redis, "FUNCTION LOAD %s", schema_pipe("redis", ARGV("cat"), NULL))));
    run_redis("FCALL leasefence_claim 1 leasefence:sale sale 9");
    run_redis("FCALL leasefence_claim 1 " GROUP " order/1 9");
    return true;
}

static int prune_redis(void)
{
    int pruned = 0;
    const char *cursor = "0";
    do {
        redisReply *reply =
            checked(redisCommand(redis, "FCALL leasefence_prune 1 " GROUP " %s 5", cursor));
        cursor = format_text("%s", reply->element[0]->str);
        pruned += (int)reply->element[1]->integer;
        freeReplyObject(reply);
    } while (strcmp(cursor, "0") != 0);
    return pruned;
}

/* ---- Measuring ---- */

/* The kinds take turns, so that a busy moment slows them all alike. */
static const char *const *measure_writes(const struct measured_store *store)
{
    const char *const *const steps[] = {store->plain, store->fenced, store->protected, store->rows};
    enum {
        KINDS = sizeof steps / sizeof *steps
    };
    struct series times[KINDS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        for (int kind = 0; kind < KINDS; kind++) {
            if (steps[kind]) {
                series_add(&times[kind], time_step(store, steps[kind], 0));
            }
        }
    }
    const double plain = series_median(&times[0]);
    const char *const *row = argv_join(ARGV(store->name, number_text(plain)), NULL);
    series_free(&times[0]);
    for (int kind = 1; kind < KINDS; kind++) {
        const double median = steps[kind] ? series_median(&times[kind]) : 0;
        row = argv_join(
            row, ARGV(steps[kind] ? format_text("%s (%.1f×)", number_text(median), median / plain)
                                  : ""));
        series_free(&times[kind]);
    }
    return row;
}

static const char *const *measure_library_writes(const struct library_guard *guard)
{
    struct series plain = {0};
    struct series fenced = {0};
    for (int round = 0; round < guard->rounds; round++) {
        const double began = now_us();
        guard->plain();
        const double between = now_us();
        guard->fenced();
        series_add(&fenced, now_us() - between);
        series_add(&plain, between - began);
    }
    const double unguarded = series_median(&plain);
    const double guarded = series_median(&fenced);
    series_free(&plain);
    series_free(&fenced);
    return argv_join(ARGV(guard->name, number_text(unguarded),
                          format_text("%s (%.1f×)", number_text(guarded), guarded / unguarded), "",
                          ""),
                     NULL);
}

static const char *median_new_name(const struct measured_store *store, int first)
{
    struct series times = {0};
    for (int round = 0; round < ROUNDS; round++) {
        series_add(&times, time_step(store, store->new_name, first + round));
    }
    const char *median = number_text(series_median(&times));
    series_free(&times);
    return median;
}

static const char *const *measure_names(const struct measured_store *store)
{
    time_step(store, store->load, FIRST_LOADED);
    const char *few = median_new_name(store, ROUNDS);
    for (int loaded = FEW_MARKS; loaded < MANY_MARKS; loaded += LOAD_STEP) {
        time_step(store, store->load, FIRST_LOADED + loaded);
    }
    const char *many = median_new_name(store, 2 * ROUNDS);
    const double began = now_us();
    const int pruned = store->prune();
    return argv_join(
        ARGV(store->name, few, many, number_text(pruned), number_text((now_us() - began) / pruned)),
        NULL);
}

static bool is_wanted(const char *name, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], name) == 0) {
            return true;
        }
    }
    return argc == 1;
}

/* The numbers from # on, LOAD_STEP of them, as the column `id`. */
#define NUMBERS                                                                                    \
    "WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999), "             \
    "ids AS (SELECT i + # AS id FROM n) "

#define MYSQL_STEPS                                                                                \
    run_mysql, plain, FENCED("CALL", "plain"), FENCED("CALL", "whole"), FENCED("CALL", "orders"),  \
        ARGV("CALL leasefence.claim('order/#', 9)"),                                               \
        ARGV("INSERT INTO leasefence.marks " NUMBERS                                               \
             "SELECT CONCAT('old/', id), 5, '2000-01-01' FROM ids"),                               \
        prune_mysql

int main(int argc, char **argv)
{
    environment_scrub();
    const char *const *plain = ARGV("BEGIN", WRITE("plain"), "COMMIT");
    const struct measured_store stores[] = {
        {"postgres", start_postgres, run_postgres, plain, FENCED("SELECT", "plain"),
         FENCED("SELECT", "whole"), FENCED("SELECT", "orders"),
         ARGV("SELECT leasefence.claim('order/#', 9)"),
         ARGV("SET session_replication_role = replica; INSERT INTO leasefence.marks " NUMBERS
              "SELECT 'old/' || id, 5 FROM ids; RESET session_replication_role"),
         prune_postgres},
        {"mariadb", start_mariadb, MYSQL_STEPS},
        {"mysql", start_mysql, MYSQL_STEPS},
        {"sqlite", start_sqlite, run_sqlite, plain, NULL, ARGV("BEGIN", WRITE("whole"), "COMMIT"),
         NULL, ARGV("INSERT INTO leasefence_fence VALUES ('order/#', 9)"),
         ARGV("INSERT INTO leasefence_marks " NUMBERS "SELECT 'old/' || id, 5 FROM ids"),
         prune_sqlite},
        {"redis", start_redis, run_redis, ARGV("SET stock 1"),
         ARGV("FCALL leasefence_fence 2 leasefence:sale stock sale 9 SET stock 1"), NULL,
         ARGV("FCALL leasefence_fence 2 " GROUP " stock order/1 9 SET stock 1"),
         ARGV("FCALL leasefence_claim 1 " GROUP " order/# 9"),
         ARGV("EVAL for\ti=0,999\tdo\tredis.call('HSET',KEYS[1],'lock:old/'..ARGV[1]+i,5)end "
              "1 " GROUP " #"),
         prune_redis}};
    enum {
        STORES = sizeof stores / sizeof *stores
    };

    const char *const *writes[STORES + LIBRARY_GUARDS];
    const char *const *names[STORES];
    int count = 0;
    for (int i = 0; i < STORES; i++) {
        if (is_wanted(stores[i].name, argc, argv) && stores[i].start()) {
            writes[count] = measure_writes(&stores[i]);
            names[count++] = measure_names(&stores[i]);
        }
    }
    int write_count = count;
    for (int i = 0; i < LIBRARY_GUARDS; i++) {
        if (is_wanted(library_guards[i].name, argc, argv) && library_guards[i].start()) {
            writes[write_count++] = measure_library_writes(&library_guards[i]);
        }
    }
    if (write_count == 0) {
        harness_fail("usage: guards [postgres|mariadb|mysql|sqlite|redis|file|gate|etcd|s3]...");
    }
    report_table("One write, median µs",
                 ARGV("Store", "Unguarded", "Fenced", "Protected table", "A lock for each row"));
    for (int i = 0; i < write_count; i++) {
        report_row(writes[i]);
    }
    if (count == 0) {
        return 0;
    }
    report_table(
        "Many names, µs for each",
        ARGV("Store", "Claim, 1,000 marks", "Claim, 1,000,000 marks", "Marks pruned", "Prune"));
    for (int i = 0; i < count; i++) {
        report_row(names[i]);
    }
    if (postgres) {
        report_names_in_a_transaction();
    }
    return 0;
}

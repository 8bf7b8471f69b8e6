/* Runs the commands of docs/fencing.md as they stand there: each recipe, and the restores. */
#include "postgres-server.h"

#include "harness/harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_STALE 79
#define RESTORE_GAP 1500 /* more than one turn of the manual's loop */

static struct cluster *cluster;

static const char *after(const char *text, const char *part)
{
    const char *found = strstr(text, part);
    if (!found) {
        harness_fail("docs/fencing.md lacks \"%s\"", part);
    }
    return found + strlen(part);
}

/* A shell block under that heading, counted from 0. */
static const char *block(const char *heading, int index)
{
    const char *text =
        after(file_text(TEST_SOURCE_DIR "/docs/fencing.md"), format_text("# %s\n", heading));
    for (int i = 0; i <= index; i++) {
        text = after(text, "```sh\n");
    }
    return format_text("%.*s", (int)(after(text, "\n```") - text) - 4, text);
}

static const char *shell(const char *script)
{
    return process_run(ARGV("sh", "-ec", script), NULL);
}

static void start(void)
{
    cluster = cluster_start(NULL);
    ck_assert_int_eq(chdir(cluster->directory), 0);
    setenv("PATH",
           format_text("%s:" TEST_BUILD_DIR "/tools:%s", cluster->directory, getenv("PATH")), 1);
    setenv("LEASEFENCE_ENDPOINTS", cluster->endpoints, 1);
    setenv("LEASEFENCE_CONNECT_TIMEOUT", "30s", 1);
}

static const char *run_job(const char *lock, int *status)
{
    return process_run(ARGV("leasefence", "run", lock, "--", "sh", "job.sh"), status);
}

/* `stock` is a command that prints the stock, which starts at 10. */
static void assert_job_is_fenced(const char *job, const char *lock, const char *stock)
{
    file_set_text("job.sh", job);
    const char *first = process_run(
        ARGV("leasefence", "run", lock, "--", "sh", "-c", "printf %s $LEASEFENCE_TOKEN"), NULL);
    run_job(lock, NULL);
    run_job(lock, NULL);
    ck_assert_str_eq(shell(stock), "8\n");

    int status;
    const char *output =
        process_run(ARGV("env", format_text("LEASEFENCE_LOCK=%s", lock),
                         format_text("LEASEFENCE_TOKEN=%s", first), "sh", "job.sh"),
                    &status);
    ck_assert_int_ne(status, 0);
    ck_assert_contains(output, "stale");
    ck_assert_str_eq(shell(stock), "8\n");
}

static const char odd_lock[] = "it's \"on\" sale; $(false)";

START_TEST(the_postgresql_recipe_works)
{
    const struct postgres server = postgres_start();
    postgres_run(&server, "CREATE ROLE shop LOGIN; CREATE TABLE stock AS SELECT 10 AS items;"
                          "GRANT SELECT, UPDATE ON stock TO shop");
    setenv("PGHOST", "127.0.0.1", 1);
    setenv("PGPORT", format_text("%d", server.port), 1);
    setenv("PGDATABASE", "postgres", 1);
    setenv("PGUSER", "postgres", 1);
    shell(block("PostgreSQL", 0));
    setenv("PGUSER", "shop", 1);
    assert_job_is_fenced(block("PostgreSQL", 1), "sale", "psql -XAtc 'TABLE stock'");
}
END_TEST

START_TEST(the_sqlite_recipe_works)
{
    shell("sqlite3 shop.db 'CREATE TABLE stock AS SELECT 10 AS items'");
    shell(block("SQLite", 0));
    assert_job_is_fenced(block("SQLite", 1), "sale", "sqlite3 shop.db 'SELECT * FROM stock'");
}
END_TEST

START_TEST(the_redis_recipe_works)
{
    process_start(ARGV("redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", ""),
                  &(struct process_options){.output = "redis.log"});
    /* The recipe names no server, so this redis-cli, which is first on PATH, does. */
    file_set_text("redis-cli", "#!/bin/sh\nPATH=${PATH#*:}\nexec redis-cli -s redis.sock \"$@\"\n");
    shell("chmod +x redis-cli");
    WAIT_UNTIL(strstr(shell("redis-cli SET '{shop}:stock' 10 || true"), "OK"));
    shell(block("Redis", 0));
    assert_job_is_fenced(block("Redis", 1), odd_lock, "redis-cli GET '{shop}:stock'");

    shell("redis-cli CONFIG SET requirepass unknown");
    int status;
    process_run(ARGV("sh", "-c", block("Redis", 0)), &status);
    ck_assert_int_ne(status, 0);
}
END_TEST

START_TEST(the_file_recipe_works)
{
    file_set_text("stock.txt", "10\n");
    assert_job_is_fenced(block("A file", 0), odd_lock, "cat stock.txt");

    static const char *const no_stock[] = {"", "many\n", "0\n"};
    int status;
    for (size_t i = 0; i < sizeof no_stock / sizeof *no_stock; i++) {
        file_set_text("stock.txt", no_stock[i]);
        ck_assert_contains(run_job(odd_lock, &status), "no positive number");
        ck_assert_int_ne(status, 0);
        ck_assert_str_eq(file_text("stock.txt"), no_stock[i]);
    }
    ck_assert_int_eq(unlink("stock.txt"), 0);
    ck_assert_contains(run_job(odd_lock, &status), "does not exist");
    ck_assert_int_ne(access("stock.txt", F_OK), 0);
}
END_TEST

/* ---- After a restore ---- */

static void assert_new_holders_are_refused(void)
{
    int status;
    ck_assert_contains(run_job("sale", &status), "--bump-revision");
    ck_assert_int_eq(status, EXIT_STALE);
    ck_assert_str_eq(file_text("stock.txt"), "9\n");
}

/* Leaves backup.db, a mark from long after it, and a cluster that was restored without a bump.
 * Gives the last revision of the old cluster. */
static int64_t restore_behind_a_mark(void)
{
    file_set_text("stock.txt", "10\n");
    file_set_text("job.sh", block("A file", 0));
    ck_assert_int_eq(rename(cluster_snapshot(cluster), "backup.db"), 0);
    while (cluster_put(cluster, "busy", "", 0) < RESTORE_GAP) {
    }
    run_job("sale", NULL);
    const int64_t last = cluster_revision(cluster);
    cluster_restore(cluster, "backup.db", false);
    assert_new_holders_are_refused();
    return last;
}

static void assert_new_holders_pass(void)
{
    run_job("sale", NULL);
    ck_assert_str_eq(file_text("stock.txt"), "8\n");
}

static void assert_old_holders_are_refused(int64_t token)
{
    int status;
    process_run(ARGV("leasefence", "file", "claim", "--lock", "sale", "--token",
                     format_text("%" PRId64, token), "stock.txt"),
                &status);
    ck_assert_int_eq(status, EXIT_STALE);
}

START_TEST(advancing_the_revision_cures_a_restore)
{
    const int64_t last = restore_behind_a_mark();
    /* The number is the reader's to fill in. */
    ck_assert_contains(block("Without it", 0), "leasefence advance --past 20000");
    shell(format_text("leasefence advance --past %" PRId64, last));
    assert_new_holders_pass();
    assert_old_holders_are_refused(last);
}
END_TEST

START_TEST(resetting_the_mark_cures_a_restore)
{
    restore_behind_a_mark();
    shell("leasefence file reset stock.txt");
    assert_new_holders_pass();
}
END_TEST

/* The folder of $ETCD, if etcdutl is there too; else NULL. */
static const char *etcdutl_folder(void)
{
    const char *etcd = getenv("ETCD");
    const char *slash = etcd ? strrchr(etcd, '/') : NULL;
    const char *folder = slash ? format_text("%.*s", (int)(slash - etcd), etcd) : NULL;
    return folder && access(format_text("%s/etcdutl", folder), X_OK) == 0 ? folder : NULL;
}

START_TEST(bumping_the_revision_cures_a_restore)
{
    const int64_t last = restore_behind_a_mark();
    cluster_stop(cluster);
    const char *peer = cluster->members[0].peer_url;
    shell(format_text("PATH=%s:$PATH\n%s --name member0 --initial-cluster member0=%s "
                      "--initial-advertise-peer-urls %s\n"
                      "rm -r member0; mv restored member0",
                      etcdutl_folder(), block("With `--bump-revision`", 0), peer, peer));
    cluster_restart(cluster, 0);
    assert_new_holders_pass();
    assert_old_holders_are_refused(last);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("recipes");
    tcase_add_checked_fixture(tests, start, NULL);
    tcase_add_test(tests, the_postgresql_recipe_works);
    tcase_add_test(tests, the_sqlite_recipe_works);
    tcase_add_test(tests, the_redis_recipe_works);
    tcase_add_test(tests, the_file_recipe_works);

    tests = test_case("restore");
    tcase_add_checked_fixture(tests, start, NULL);
    tcase_add_test(tests, advancing_the_revision_cures_a_restore);
    tcase_add_test(tests, resetting_the_mark_cures_a_restore);
    if (etcdutl_folder()) {
        tcase_add_test(tests, bumping_the_revision_cures_a_restore);
    } else {
        puts("--bump-revision is not tested: that needs $ETCD to name etcd 3.5.10 or later");
    }
    return test_run();
}

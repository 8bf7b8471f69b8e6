/* Runs the example programs of the latest release, which released.sh has put in the current
 * directory. They use the default transport. */
#include "harness/harness.h"
#include "stores/postgres-server.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define COUNTERS 4

static struct cluster *etcd;

static void start_etcd(void)
{
    etcd = cluster_start(NULL);
    unsetenv("LEASEFENCE_TRANSPORT");
    setenv("LEASEFENCE_ENDPOINTS", etcd->endpoints, 1);
}

static pid_t start(const char *const *argv, const char *log)
{
    return process_start(argv, &(struct process_options){.output = log});
}

static void await_output(pid_t pid, const char *log, const char *text)
{
    WAIT_UNTIL(strstr(file_text(log), text) || !process_alive(pid));
    ck_assert_contains(file_text(log), text);
}

START_TEST(the_readmes_program_counts_every_run)
{
    pid_t counters[COUNTERS];
    for (int i = 0; i < COUNTERS; i++) {
        counters[i] = start(ARGV("./counter"), "counter.log");
    }
    for (int i = 0; i < COUNTERS; i++) {
        ck_assert_msg(process_wait(counters[i]) == 0, "%s", file_text("counter.log"));
    }
    ck_assert_str_eq(file_text("counter.txt"), format_text("%d\n", COUNTERS));
}
END_TEST

START_TEST(the_daemons_take_over_after_a_loss_and_after_a_resignation)
{
    const pid_t first = start(ARGV("./poll-daemon", "boss", "one"), "poll.log");
    await_output(first, "poll.log", "counted");
    const pid_t second = start(ARGV("./uv-daemon", "boss", "two"), "uv.log");
    await_output(second, "uv.log", "standing by");

    ck_assert(cluster_revoke(etcd, cluster_list(etcd, "boss/").at[0].lease));
    await_output(second, "uv.log", "counted");
    await_output(first, "poll.log", "lost: ");
    await_output(first, "poll.log", "standing by");

    file_set_text("poll.log", "");
    ck_assert_int_eq(kill(second, SIGTERM), 0);
    ck_assert_int_eq(process_wait(second), 0);
    await_output(first, "poll.log", "counted");
}
END_TEST

START_TEST(the_store_keeps_what_its_client_wrote)
{
    const char *port = format_text("%d", port_reserve());
    await_output(start(ARGV("./store-server", "store", port), "store.log"), "store.log",
                 "listening");
    const char *edit = "echo \"$1\" | ./store-client 127.0.0.1 \"$0\" motto";
    process_run(ARGV("sh", "-c", edit, port, "first"), NULL);
    ck_assert_contains(process_run(ARGV("sh", "-c", edit, port, "second"), NULL), "OK first");
}
END_TEST

START_TEST(the_flash_sale_refuses_its_stalled_seller)
{
    const struct postgres server = postgres_start();
    postgres_install_guard(&server, "postgres");
    postgres_run(&server, "CREATE ROLE shop LOGIN; GRANT CREATE ON DATABASE postgres TO shop;"
                          "GRANT USAGE ON SCHEMA leasefence TO shop");
    setenv("LEASEFENCE_TTL", "2s", 1);
    const pid_t sale = start(ARGV("./flash-sale", postgres_conninfo(&server, "shop")), "sale.log");
    ck_assert_msg(process_wait_long(sale) == 0, "%.3000s", file_text("sale.log"));
    ck_assert_contains(file_text("sale.log"), "stale token");
    ck_assert_str_eq(postgres_run(&server, "SELECT count(*) FROM flash_sale.sales"), "500\n");
}
END_TEST

int main(void)
{
    TCase *tests = test_case("released");
    tcase_add_unchecked_fixture(tests, start_etcd, NULL);
    tcase_add_test(tests, the_readmes_program_counts_every_run);
    tcase_add_test(tests, the_daemons_take_over_after_a_loss_and_after_a_resignation);
    tcase_add_test(tests, the_store_keeps_what_its_client_wrote);
    tcase_add_test(tests, the_flash_sale_refuses_its_stalled_seller);
    return test_run();
}

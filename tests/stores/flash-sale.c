/* Both halves of the flash sale, judged by what the database holds afterwards. */
#include "postgres-server.h"

#include "harness/harness.h"

#include <stdlib.h>
#include <string.h>

static struct postgres server;

static const char *sale_log;

/* `flag` may be NULL. */
static pid_t start_sale(const char *flag)
{
    const struct cluster *cluster = cluster_start(NULL);
    sale_log = format_text("%s/sale.log", cluster->directory);
    const char *program = TEST_BUILD_DIR "/examples/flash-sale/flash-sale";
    return process_start(
        argv_join(ARGV(program, postgres_conninfo(&server, "shop")), ARGV(flag)),
        &(struct process_options){
            .output = sale_log,
            .environment = ARGV(format_text("LEASEFENCE_ENDPOINTS=%s", cluster->endpoints),
                                "LEASEFENCE_TTL=1s", "LEASEFENCE_CONNECT_TIMEOUT=30s")});
}

/* Gives what the example printed. */
static const char *run_sale(const char *flag)
{
    ck_assert_msg(process_wait_long(start_sale(flag)) == 0, "%.3000s", file_text(sale_log));
    ck_assert_contains(file_text(sale_log), "stalls with item 50 of product 1");
    ck_assert_str_eq(
        postgres_run(&server, "SELECT count(DISTINCT (product, item)) FROM flash_sale.sales"),
        "500\n");
    return file_text(sale_log);
}

static long sold(void)
{
    return strtol(postgres_run(&server, "SELECT count(*) FROM flash_sale.sales"), NULL, 10);
}

START_TEST(without_the_guard_it_oversells)
{
    const char *output = run_sale("--unguarded");
    ck_assert_int_gt(sold(), 500);
    ck_assert_contains(output, format_text("sold %ld of 500", sold()));
}
END_TEST

START_TEST(with_the_guard_exactly_500_are_sold)
{
    const char *output = run_sale(NULL);
    ck_assert_int_eq(sold(), 500);
    ck_assert_str_eq(postgres_run(&server, "SELECT items FROM flash_sale.stock"), "0\n0\n0\n0\n");
    ck_assert_contains(output, "stale token");
    ck_assert_contains(output, "sold 500 of 500");
}
END_TEST

START_TEST(a_stock_that_cannot_be_read_is_not_sold_out)
{
    const pid_t sale = start_sale("--unguarded");
    WAIT_UNTIL(strstr(file_text(sale_log), "stalls"));
    process_freeze(sale); /* so that it wakes no worker meanwhile */
    postgres_run(&server, _i ? "DELETE FROM flash_sale.stock"
                             : "ALTER TABLE flash_sale.stock DROP CONSTRAINT stock_pkey;"
                               "INSERT INTO flash_sale.stock SELECT product FROM flash_sale.stock");
    process_thaw(sale);
    ck_assert_int_eq(process_wait_long(sale), EXIT_FAILURE);
    ck_assert_contains(file_text(sale_log), "did not give one number");
}
END_TEST

int main(void)
{
    server = postgres_start();
    postgres_install_guard(&server, "postgres");
    postgres_run(&server, "CREATE ROLE shop LOGIN; GRANT CREATE ON DATABASE postgres TO shop;"
                          "GRANT USAGE ON SCHEMA leasefence TO shop");
    TCase *tests = test_case("sale");
    tcase_add_test(tests, without_the_guard_it_oversells);
    tcase_add_test(tests, with_the_guard_exactly_500_are_sold);
    tcase_add_loop_test(tests, a_stock_that_cannot_be_read_is_not_sold_out, 0, 2);
    return test_run();
}

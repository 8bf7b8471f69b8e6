/* claim, fence and prune in MySQL: refusals, snapshots, frozen holders and the floor. */
#include "mysql-suite.h"
#include "schema.h"

#include <string.h>

static void shorten_bound(void)
{
    sql_ok(session("keeper"), "UPDATE leasefence.settings SET bound_seconds = 1");
}

static void assert_state(const char *mark, const char *items)
{
    MYSQL *reader = session("writer");
    ck_assert_str_eq(sql_value(reader, "CALL leasefence.mark('sale')"), mark);
    ck_assert_str_eq(sql_value(reader, "SELECT items FROM stock"), items);
}

static bool is_connected(MYSQL *connection)
{
    return !*mysqld_query(connection, "DO 1", NULL);
}

START_TEST(each_refusal_has_its_own_sqlstate_and_a_fence_rolls_back)
{
    database_start(_i);
    sql_ok(writer, CLAIM(9) "SET sql_mode = ''");
    const char *const refusals[][2] = {{"'sale', 5", STALE},
                                       {"'sale', 10", UNCLAIMED},
                                       {"'Sale', 9", UNCLAIMED},
                                       {"'sale', NULL", NO_TOKEN},
                                       {"NULL, 9", "22023"},
                                       {"'', 9", "22023"},
                                       {"REPEAT('n', 1025), 9", "22023"}};
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        sql_fails(writer, format_text("BEGIN;" SELL "CALL leasefence.fence(%s)", refusals[i][0]),
                  refusals[i][1]);
        sql_ok(writer, "COMMIT");
        if (strcmp(refusals[i][1], UNCLAIMED) != 0) {
            sql_fails(writer, format_text("CALL leasefence.claim(%s)", refusals[i][0]),
                      refusals[i][1]);
        }
    }
    sql_fails(writer, "CALL leasefence.fence('sale', 9)", "25000");
    sql_fails(writer, "BEGIN;" SELL CLAIM(12), "25001");
    sql_ok(writer, "ROLLBACK");
    assert_state("9", "10");

    /* As most drivers connect. */
    sql_ok(writer, "SET autocommit = 0, innodb_lock_wait_timeout = 77;" CLAIM(12));
    assert_state("12", "10");
    sql_ok(writer, "CALL leasefence.fence('sale', 12);" SELL "COMMIT");
    ck_assert_str_eq(sql_value(writer, "SELECT @@innodb_lock_wait_timeout"), "77");
}
END_TEST

START_TEST(a_damaged_mark_and_a_newer_form_are_refused)
{
    database_start(_i);
    MYSQL *keeper = session("keeper");
    sql_ok(keeper, CLAIM(9) "UPDATE leasefence.marks SET token = 0");
    sql_fails(writer, FENCE(9), DAMAGED);
    sql_fails(writer, CLAIM(12), DAMAGED);
    sql_fails(writer, "CALL leasefence.reset('sale')", FORBIDDEN);
    sql_fails(writer, "DELETE FROM leasefence.marks", FORBIDDEN);
    sql_ok(keeper, "CALL leasefence.reset('sale');" CLAIM(5));
    sql_ok(keeper, "UPDATE leasefence.settings SET version = 2");
    sql_fails(writer, CLAIM(12), DAMAGED);
}
END_TEST

START_TEST(an_old_snapshot_passes_no_fence)
{
    database_start(_i);
    MYSQL *new = session("writer");
    sql_ok(writer, CLAIM(5) "BEGIN; SELECT * FROM stock");
    sql_ok(new, "BEGIN; SELECT * FROM stock");
    sql_ok(session("writer"), CLAIM(9));
    sql_fails(writer, "CALL leasefence.fence('sale', 5)", STALE);
    sql_fails(new, "CALL leasefence.fence('sale', 9)", UNCLAIMED);
}
END_TEST

START_TEST(work_under_one_token_runs_side_by_side_and_reuses_its_badges)
{
    database_start(_i);
    sql_ok(writer, CLAIM(5) FENCE(5) SELL);
    MYSQL *root = session("root");
    for (int i = 0; i < 5; i++) {
        MYSQL *other = session("writer");
        sql_ok(other, CLAIM(5) "CALL leasefence.claim('other', 9);" FENCE(5) "COMMIT");
        const char *slot = sql_value(other, "SELECT @leasefence_slot");
        mysql_close(other);
        WAIT_UNTIL(
            !*sql_value(root, format_text("SELECT IS_USED_LOCK('leasefence.slot.%s')", slot)));
    }
    sql_ok(writer, "COMMIT");
    ck_assert_str_eq(sql_value(root, "SELECT COUNT(*) FROM leasefence.badges"), "2");
}
END_TEST

START_TEST(a_claim_ends_every_frozen_stale_connection_and_no_other)
{
    database_start(_i);
    shorten_bound();
    shell("migrator", "leasefence schema mysql --protect stock --lock sale | mysql shop");
    MYSQL *idle = session("writer");
    MYSQL *elsewhere = session("writer");
    MYSQL *unfenced = session("writer");
    MYSQL *refused = session("writer");
    sql_ok(refused, CLAIM(3) FENCE(3) "COMMIT");
    sql_ok(idle, CLAIM(5) "CALL leasefence.claim('other', 5);" FENCE(5) "COMMIT");
    sql_ok(elsewhere, FENCE(5) "COMMIT; BEGIN; CALL leasefence.fence('other', 5)");
    sql_fails(refused, "BEGIN; INSERT INTO stock VALUES (3, 0)", UNFENCED);
    sql_ok(unfenced, FENCE(5) "COMMIT; BEGIN;" SELL);
    sql_ok(writer, FENCE(5));

    const int64_t began = now_ms();
    sql_ok(session("writer"), CLAIM(9));
    ck_assert_int_ge(now_ms() - began, 1000);
    ck_assert(!is_connected(writer) && !is_connected(unfenced) && !is_connected(refused));
    ck_assert(is_connected(idle) && is_connected(elsewhere));
    assert_state("9", "10");
}
END_TEST

START_TEST(a_claim_does_not_overtake_a_prepared_transaction)
{
    database_start(_i);
    shorten_bound();
    sql_ok(writer, CLAIM(5) FENCE(5) "COMMIT; XA START 'x'; CALL leasefence.fence('sale', 5);" SELL
                                     "XA END 'x'; XA PREPARE 'x'");
    MYSQL *new = session("writer");
    const char *state = mysqld_query(new, CLAIM(9), NULL);
    sql_ok(session("root"), "XA COMMIT 'x'");
    ck_assert_str_eq(state, BLOCKED);
    sql_ok(new, CLAIM(9));
    assert_state("9", "9");
}
END_TEST

START_TEST(the_floor_stands_in_for_pruned_marks)
{
    database_start(_i);
    MYSQL *keeper = session("keeper");
    const char *sql = "INSERT INTO leasefence.marks VALUES ('order/new', 20, UTC_TIMESTAMP())";
    for (int id = 0; id < 1100; id++) { /* more than a batch */
        sql = format_text("%s, ('order/%d', %d, '2000-01-01')", sql, id, id == 7 ? 9 : 5);
    }
    sql_ok(keeper, sql);
    MYSQL *busy = session("writer");
    sql_ok(busy, "BEGIN; CALL leasefence.fence('order/1', 5)");
    sql_ok(writer, CLAIM(3) "BEGIN; CALL leasefence.fence('order/2', 5); COMMIT");

    sql_fails(writer, "CALL leasefence.prune('order/', 15)", FORBIDDEN);
    ck_assert_str_eq(sql_value(keeper, manual_block(MANUAL, "Pruning marks", 0)), "1099");
    sql_ok(busy, "CALL leasefence.fence('order/1', 5); COMMIT");
    ck_assert_str_eq(sql_value(keeper, "SELECT COUNT(*) FROM leasefence.badges"), "1");
    sql_fails(writer, "BEGIN; CALL leasefence.fence('order/2', 5)", STALE);
    sql_fails(writer, "CALL leasefence.claim('order/7', 8)", STALE);
    ck_assert_contains(mysql_error(writer), "floor 9");
    sql_fails(writer, "BEGIN; CALL leasefence.fence('order/7', 9)", UNCLAIMED);
    sql_ok(writer, "CALL leasefence.claim('order/7', 9);" CLAIM(4));

    ck_assert_str_eq(sql_value(keeper, "CALL leasefence.prune('', 1000)"), "4");
    ck_assert_str_eq(sql_value(writer, "CALL leasefence.highest_mark()"), "20");
    sql_ok(keeper, "CALL leasefence.reset('');" CLAIM(1));
}
END_TEST

void add_fence_tests(TCase *tests, int kind)
{
#define ADD(test) tcase_add_loop_test(tests, test, kind, kind + 1)
    ADD(each_refusal_has_its_own_sqlstate_and_a_fence_rolls_back);
    ADD(a_damaged_mark_and_a_newer_form_are_refused);
    ADD(an_old_snapshot_passes_no_fence);
    ADD(work_under_one_token_runs_side_by_side_and_reuses_its_badges);
    ADD(a_claim_ends_every_frozen_stale_connection_and_no_other);
    ADD(a_claim_does_not_overtake_a_prepared_transaction);
    ADD(the_floor_stands_in_for_pruned_marks);
#undef ADD
}

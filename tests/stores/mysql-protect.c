/* Protected tables in MySQL, installing again, dumps, and the manual's recipes. */
#include "mysql-suite.h"
#include "schema.h"

#define PROTECT "leasefence schema mysql --protect stock --lock sale | mysql shop"
#define UNPROTECT(table) "leasefence schema mysql --unprotect " table " | mysql shop"
#define ORDER(id) "CALL leasefence.fence('order/" #id "', 9);"

static void assert_cannot_truncate(const char *table)
{
    MYSQL *root = session("root");
    sql_fails(root, format_text("TRUNCATE %s", table), "42000");
    ck_assert_contains(mysql_error(root), "Cannot truncate");
}

static void assert_stock_is_protected(void)
{
    MYSQL *stranger = session("writer");
    sql_fails(stranger, SELL, UNFENCED);
    sql_fails(stranger, CLAIM(5), STALE);
    sql_ok(stranger, FENCE(9) SELL "ROLLBACK");
    assert_cannot_truncate("stock");
}

START_TEST(every_kind_of_write_needs_the_fence)
{
    database_start(_i);
    shell("migrator", PROTECT);
    sql_ok(session("root"), "CREATE VIEW shelf AS SELECT * FROM stock");
    MYSQL *stale = session("writer");
    sql_ok(stale, CLAIM(5) FENCE(5) "COMMIT;" CLAIM(9));
    const char *const writes[] = {
        SELL,
        "UPDATE IGNORE stock SET items = 0",
        "UPDATE shelf SET items = 0",
        "UPDATE stock JOIN (SELECT 1 AS id) AS other USING (id) SET items = 0",
        "INSERT IGNORE INTO stock VALUES (2, 0)",
        "INSERT INTO stock VALUES (1, 0) ON DUPLICATE KEY UPDATE items = 0",
        "REPLACE INTO stock VALUES (1, 0)",
        "DELETE FROM stock",
        "DELETE IGNORE FROM stock"};
    for (size_t i = 0; i < sizeof writes / sizeof *writes; i++) {
        sql_fails(session("writer"), writes[i], UNFENCED);
        sql_fails(stale, writes[i], UNFENCED);
        sql_ok(writer, format_text(FENCE(9) "%s", writes[i]));
        sql_ok(writer, "ROLLBACK");
    }
    ck_assert_str_eq(sql_value(writer, "SELECT GROUP_CONCAT(items) FROM stock"), "10");
    assert_cannot_truncate("stock");
}
END_TEST

START_TEST(a_refused_holder_cannot_write_under_the_connections_earlier_fence)
{
    database_start(_i);
    shell("migrator", PROTECT);
    sql_ok(writer, CLAIM(9) FENCE(9) "COMMIT");
    sql_fails(writer, FENCE(5), STALE);
    sql_fails(writer, SELL, UNFENCED);
    sql_fails(writer, FENCE(9) "COMMIT; SET @leasefence_fences = NULL;" SELL, UNFENCED);
}
END_TEST

START_TEST(a_connection_remembers_its_last_1000_fences)
{
    database_start(_i);
    shell("migrator", PROTECT);
    sql_ok(writer, "CALL leasefence.claim('order/1', 9);" CLAIM(9) FENCE(9));
    for (int i = 1; i < 1000; i++) {
        sql_ok(writer, ORDER(1));
    }
    sql_ok(writer, SELL ORDER(1));
    sql_fails(writer, SELL, UNFENCED);
    ck_assert_contains(mysql_error(writer), "last 1000 fences");
}
END_TEST

START_TEST(a_table_that_could_change_without_a_trigger_is_refused)
{
    database_start(_i);
    const char *const tables[][3] = {
        {"TABLE t (id INT) ENGINE = MyISAM", "", "InnoDB"},
        {"TABLE t (id INT) PARTITION BY HASH (id)", "", "partitions"},
        {"TABLE t (id INT, FOREIGN KEY (id) REFERENCES stock (id) ON DELETE CASCADE)", "",
         "CASCADE"},
        {"TABLE t (id INT, FOREIGN KEY (id) REFERENCES stock (id) ON UPDATE SET NULL)", "", "NULL"},
        {"TABLE t (id TIMESTAMP)", "--column id", "its key"},
        {"TABLE t (id INT)", "--column other", "does not exist"},
        {"TABLE other (id INT)", "", "not in the selected database"},
        {"VIEW t AS SELECT * FROM stock", "", "InnoDB"}};
    MYSQL *root = session("root");
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        sql_ok(root, format_text("DROP TABLE IF EXISTS t; CREATE %s", tables[i][0]));
        const char *protect = format_text(
            "leasefence schema mysql --protect t --lock sale %s | mysql shop", tables[i][1]);
        int status;
        ck_assert_contains(mysqld_shell(server, "migrator", protect, &status), tables[i][2]);
        ck_assert_int_ne(status, 0);
    }
}
END_TEST

START_TEST(the_cure_is_named_after_a_table_was_swapped)
{
    database_start(_i);
    shell("migrator", PROTECT);
    sql_ok(writer, CLAIM(9));
    sql_ok(session("root"), "CREATE TABLE new LIKE stock; INSERT INTO new SELECT * FROM stock;"
                            "RENAME TABLE stock TO old, new TO stock");
    int status;
    ck_assert_contains(mysqld_shell(server, "migrator", PROTECT, &status), "this name first");
    ck_assert_contains(mysqld_shell(server, "migrator", UNPROTECT("old"), &status), "its old name");
    shell("migrator", UNPROTECT("stock") ";" PROTECT);
    assert_stock_is_protected();
}
END_TEST

START_TEST(odd_and_long_names_are_data_and_unprotect_leaves_nothing)
{
    database_start(_i);
    MYSQL *root = session("root");
    const char *const names[][2] = {
        {"it's `;\xc3\xa9", "`it's ``;\xc3\xa9`"},
        {"a_name_of_sixty_four_characters_which_is_the_most_that_mysql_has",
         "a_name_of_sixty_four_characters_which_is_the_most_that_mysql_has"}};
    sql_ok(root, "CALL leasefence.claim('\\\\\\n''/caf\xc3\xa9', 9)");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *table = names[i][1];
        sql_ok(root, format_text("CREATE TABLE %s (`k``` VARCHAR(9) CHARACTER SET latin1)", table));
        const char *assign = format_text("IFS= read -r table <<'END'\n%s\nEND\n", names[i][0]);
        shell("migrator",
              format_text("%sfor _ in 1 2; do leasefence schema mysql --protect "
                          "\"$table\" --lock $'\\\\\\n\\'/' --column 'k`' | mysql shop; done",
                          assign));
        sql_ok(root, format_text("BEGIN; CALL leasefence.fence('\\\\\\n''/caf\xc3\xa9', 9);"
                                 "INSERT INTO %s VALUES ('caf\xc3\xa9'); COMMIT",
                                 table));
        sql_fails(root, format_text("INSERT INTO %s VALUES ('cafe')", table), UNFENCED);
        sql_fails(root, format_text("INSERT INTO %s VALUES (NULL)", table), UNFENCED);
        assert_cannot_truncate(table);
        shell("migrator",
              format_text("%sleasefence schema mysql --unprotect \"$table\" | mysql shop", assign));
        sql_ok(root, format_text("INSERT INTO %s VALUES (NULL); TRUNCATE %s", table, table));
    }
    ck_assert_str_eq(sql_value(root, "SELECT COUNT(*) FROM information_schema.columns "
                                     "WHERE table_schema = 'shop'"),
                     "4");
}
END_TEST

START_TEST(each_row_needs_the_fence_of_its_own_lock)
{
    database_start(_i);
    sql_ok(session("root"), "CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, paid BOOL);"
                            "INSERT INTO orders VALUES (42, FALSE)");
    shell("migrator", manual_block(MANUAL, "A lock for each row", 0));
    sql_ok(writer, manual_block(MANUAL, "A lock for each row", 1));
    sql_ok(writer, "CALL leasefence.claim('order/43', 9); CALL leasefence.claim('order/44', 9)");
    sql_ok(writer, "BEGIN;" ORDER(43) "INSERT INTO orders (paid) VALUES (FALSE); COMMIT");

    const char *const moves[] = {"BEGIN;" ORDER(43), "BEGIN;" ORDER(44)};
    for (size_t i = 0; i < sizeof moves / sizeof *moves; i++) {
        MYSQL *half = session("writer");
        sql_fails(half, format_text("%s UPDATE orders SET id = 44 WHERE id = 43", moves[i]),
                  UNFENCED);
        sql_fails(half, "REPLACE INTO orders VALUES (42, FALSE)", UNFENCED);
        sql_fails(half, "DELETE FROM orders", UNFENCED);
        sql_ok(half, "COMMIT");
    }
    sql_ok(writer, "BEGIN;" ORDER(43) ORDER(44) "UPDATE orders SET id = 44 WHERE id = 43; COMMIT");

    sql_ok(session("keeper"), "CALL leasefence.prune('order/', 9)");
    sql_fails(writer, "DELETE FROM orders WHERE id = 44", UNFENCED);
    ck_assert_str_eq(sql_value(writer, "SELECT GROUP_CONCAT(id, ':', paid) FROM orders"),
                     "42:1,44:0");
}
END_TEST

START_TEST(installing_again_and_a_restored_dump_keep_everything)
{
    database_start(_i);
    shell("migrator", PROTECT ";" PROTECT);
    sql_ok(writer, "CALL leasefence.claim('gone', 7);" CLAIM(9));
    sql_ok(session("keeper"), "CALL leasefence.prune('gone', 7)");
    shell("keeper", "leasefence schema mysql | mysql");
    assert_stock_is_protected();

    shell("root", manual_block(MANUAL, "Copying a database", 0));
    shell("root", "mysql -e 'DROP DATABASE shop; DROP DATABASE leasefence'");
    shell("root", manual_block(MANUAL, "Copying a database", 1));
    assert_stock_is_protected();
    sql_fails(writer, "CALL leasefence.claim('gone', 6)", STALE);
    ck_assert_str_eq(sql_value(session("keeper"), "SELECT bound_seconds FROM leasefence.settings"),
                     "60");
}
END_TEST

START_TEST(the_first_example_works)
{
    database_start(_i);
    const char *heading = "The MySQL and MariaDB guard";
    shell("root", manual_block(MANUAL, heading, 0));
    const char *job = manual_block(MANUAL, heading, 1);
    shell("writer", format_text("export LEASEFENCE_TOKEN=9\n%s", job));
    int status;
    ck_assert_contains(
        mysqld_shell(server, "writer", format_text("export LEASEFENCE_TOKEN=5\n%s", job), &status),
        "stale token");
    ck_assert_int_ne(status, 0);
    ck_assert_str_eq(sql_value(writer, "SELECT items FROM stock"), "9");
    assert_stock_is_protected();
}
END_TEST

void add_protect_tests(TCase *tests, int kind)
{
#define ADD(test) tcase_add_loop_test(tests, test, kind, kind + 1)
    ADD(every_kind_of_write_needs_the_fence);
    ADD(a_refused_holder_cannot_write_under_the_connections_earlier_fence);
    ADD(a_connection_remembers_its_last_1000_fences);
    ADD(a_table_that_could_change_without_a_trigger_is_refused);
    ADD(the_cure_is_named_after_a_table_was_swapped);
    ADD(odd_and_long_names_are_data_and_unprotect_leaves_nothing);
    ADD(each_row_needs_the_fence_of_its_own_lock);
    ADD(installing_again_and_a_restored_dump_keep_everything);
    ADD(the_first_example_works);
#undef ADD
}

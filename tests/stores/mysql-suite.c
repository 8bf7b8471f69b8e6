#include "mysql-suite.h"

#include "schema.h"

#include <stdlib.h>
#include <string.h>

static struct mysqld servers[MYSQL_KINDS];

const struct mysqld *server;
MYSQL *writer;

MYSQL *session(const char *user)
{
    return mysqld_connect(server, user, strcmp(user, "keeper") == 0 ? NULL : "shop");
}

const char *shell(const char *user, const char *script)
{
    return mysqld_shell(server, user, script, NULL);
}

const char *sql_value(MYSQL *connection, const char *sql)
{
    const char *value = NULL;
    if (*mysqld_query(connection, sql, &value) || !value) {
        harness_fail("no value from %s: %s", sql, mysql_error(connection));
    }
    return value;
}

void sql_expect(MYSQL *connection, const char *sql, const char *state, int line)
{
    const char *got = mysqld_query(connection, sql, NULL);
    ck_assert_msg(strcmp(got, state) == 0, "line %d: %.300s gave \"%s\", not \"%s\": %s", line, sql,
                  got, state, mysql_error(connection));
}

void database_start(int kind)
{
    server = &servers[kind];
    MYSQL *root = mysqld_connect(server, "root", NULL);
    sql_ok(root, "DROP DATABASE IF EXISTS shop; CREATE DATABASE shop;"
                 "CREATE TABLE shop.stock (id INT PRIMARY KEY, items INT);"
                 "INSERT INTO shop.stock VALUES (1, 10);"
                 "DELETE FROM leasefence.marks; DELETE FROM leasefence.badges;"
                 "UPDATE leasefence.settings SET version = 1, bound_seconds = 60");
    mysql_close(root);
    writer = session("writer");
}

static void install(int kind)
{
    server = &servers[kind];
    shell("root", format_text("mysql <<'SQL'\nCREATE USER keeper, writer, migrator;\n%s%s%sSQL\n",
                              manual_block(MANUAL, "Privileges", 0),
                              manual_block(MANUAL, "Privileges", 1 + kind),
                              "GRANT SELECT, INSERT, UPDATE, DELETE ON shop.* TO writer;\n"));
    shell("keeper", "leasefence schema mysql | mysql");
}

int main(void)
{
    environment_scrub();
    for (int kind = 0; kind < MYSQL_KINDS; kind++) {
        if (mysqld_start((enum mysql_kind)kind, &servers[kind])) {
            install(kind);
            add_conformance(kind, format_text("%s-conformance", server->name));
            TCase *tests = test_case(server->name);
            add_fence_tests(tests, kind);
            add_protect_tests(tests, kind);
        }
    }
    return test_run();
}

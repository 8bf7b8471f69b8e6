#include "mysql-server.h"

#include "harness/process.h"
#include "harness/support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *path_in(const struct mysqld *server, const char *name)
{
    return format_text("%s/%s", server->directory, name);
}

static MYSQL *try_connect(const struct mysqld *server, const char *user, const char *database)
{
    /* Kept in the harness's memory, so that a test need not close its connections. */
    MYSQL **connection = harness_alloc(sizeof(MYSQL *));
    *connection = mysql_init(NULL);
    mysql_options(*connection, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    if (!mysql_real_connect(*connection, "127.0.0.1", user, "", database, (unsigned)server->port,
                            NULL, CLIENT_MULTI_STATEMENTS)) {
        mysql_close(*connection);
        *connection = NULL;
    }
    return *connection;
}

static void wait_until_it_serves(const struct mysqld *server)
{
    MYSQL *probe = NULL;
    WAIT_UNTIL_WITHIN(INT64_C(4) * PATIENCE_MS, (probe = try_connect(server, "root", NULL)) ||
                                                    access(path_in(server, "failed"), F_OK) == 0);
    if (!probe) {
        harness_fail("%s did not start:\n%s", server->name, file_text(path_in(server, "log")));
    }
    mysql_close(probe);
}

static void wrap_client(const struct mysqld *server, const char *name, const char *program)
{
    const char *path = path_in(server, name);
    file_set_text(path, format_text("#!/bin/sh\nexec %s --no-defaults --protocol=tcp -h 127.0.0.1 "
                                    "-P %d -u \"$DATABASE_USER\" \"$@\"\n",
                                    program, server->port));
    chmod(path, 0755);
}

bool mysqld_start(enum mysql_kind kind, struct mysqld *out)
{
    const bool maria = kind == KIND_MARIADB;
    const char *programs = maria ? "/usr/sbin" : conda_programs("mysql-server");
    const char *clients = maria ? "/usr/bin" : conda_programs("mysql-client");
    if (!programs || !clients) {
        return false;
    }
    *out = (struct mysqld){maria ? "mariadb" : "mysql", port_reserve(), scratch_dir()};
    wrap_client(out, "mysql", format_text("%s/%s", clients, out->name));
    wrap_client(out, "mysqldump",
                format_text("%s/%s", clients, maria ? "mariadb-dump" : "mysqldump"));

    const char *program = format_text("%s/%sd", programs, out->name);
    const char *const *common =
        argv_join(ARGV("--no-defaults", format_text("--datadir=%s", path_in(out, "data")),
                       format_text("--tmpdir=%s", out->directory), "--innodb-use-native-aio=0",
                       "--performance-schema=off",
                       maria ? "--innodb-log-file-size=16M" : "--innodb-redo-log-capacity=16M"),
                  geteuid() == 0 ? ARGV("--user=root") : NULL);
    const char *const *install =
        maria ? argv_join(argv_join(ARGV("mariadb-install-db"), common),
                          ARGV("--auth-root-authentication-method=normal", "--skip-test-db"))
              : argv_join(argv_join(ARGV(program), common), ARGV("--initialize-insecure"));
    const struct process_options logged = {.output = path_in(out, "log")};
    if (process_wait_long(process_start(install, &logged)) != 0) {
        harness_fail("%s failed:\n%s", install[0], file_text(logged.output));
    }

    /* The loop starts the server again after a test, in a process of its own, has killed it. */
    const char *const *serve = argv_join(
        ARGV("sh", "-c",
             "while setpriv --pdeathsig KILL \"$@\"; [ $? = 137 ]; do :; done; touch \"$0\"",
             path_in(out, "failed"), program),
        argv_join(common, ARGV("--bind-address=127.0.0.1", format_text("--port=%d", out->port),
                               format_text("--socket=%s", path_in(out, "socket")),
                               format_text("--pid-file=%s", path_in(out, "pid")),
                               maria ? NULL : "--mysqlx=off")));
    process_start(serve, &logged);
    wait_until_it_serves(out);
    return true;
}

void mysqld_crash(const struct mysqld *server)
{
    const pid_t pid = (pid_t)strtol(file_text(path_in(server, "pid")), NULL, 10);
    if (pid <= 0 || kill(pid, SIGKILL) != 0) {
        harness_fail("cannot kill %s", server->name);
    }
    WAIT_UNTIL(!process_alive(pid));
    wait_until_it_serves(server);
}

MYSQL *mysqld_connect(const struct mysqld *server, const char *user, const char *database)
{
    MYSQL *connection = try_connect(server, user, database);
    if (!connection) {
        harness_fail("%s cannot connect to %s", user, server->name);
    }
    return connection;
}

const char *mysqld_query(MYSQL *connection, const char *sql, const char **value)
{
    int status = mysql_query(connection, sql) == 0 ? 0 : 1;
    for (; status == 0; status = mysql_next_result(connection)) {
        MYSQL_RES *result = mysql_store_result(connection);
        if (!result && mysql_errno(connection)) {
            return format_text("%s", mysql_sqlstate(connection));
        }
        if (result && value) {
            MYSQL_ROW row = mysql_fetch_row(result);
            *value = format_text("%s", row && row[0] ? row[0] : "");
        }
        mysql_free_result(result);
    }
    return status > 0 ? format_text("%s", mysql_sqlstate(connection)) : "";
}

const char *mysqld_shell(const struct mysqld *server, const char *user, const char *script,
                         int *status)
{
    /* Without a locale, as under cron, the client talks latin1. */
    return process_run(
        ARGV("env", "-C", server->directory, "LC_ALL=C", format_text("DATABASE_USER=%s", user),
             format_text("PATH=%s:" TEST_BUILD_DIR "/tools:%s", server->directory, getenv("PATH")),
             "bash", "-e", "-o", "pipefail", "-c", script),
        status);
}

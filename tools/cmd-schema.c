#include "fence.h"
#include "report.h"
#include "schema-mysql.h"
#include "schema-sqlite.h"

#include <ctype.h>
#include <leasefence-error.h>
#include <stdio.h>
#include <string.h>

enum {
    FLAG_HOLD = FENCE_FLAG_TOKEN + 1,
    FLAG_PROTECT,
    FLAG_COLUMN,
    FLAG_UNPROTECT
};

/* The build turns each guard's source into a list of bytes. */
static const unsigned char postgres[] = {
#include "tools/postgres.inc"
};
static const unsigned char mysql[] = {
#include "tools/mysql.inc"
};
static const unsigned char sqlite[] = {
#include "tools/sqlite.inc"
};
static const unsigned char redis[] = {
#include "tools/redis.inc"
};

static const struct {
    const char *store;
    const unsigned char *source;
    size_t size;
} guards[] = {
    {"postgres", postgres, sizeof postgres}, {"postgresql", postgres, sizeof postgres},
    {"mysql", mysql, sizeof mysql},          {"mariadb", mysql, sizeof mysql},
    {"sqlite", sqlite, sizeof sqlite},       {"sqlite3", sqlite, sizeof sqlite},
    {"redis", redis, sizeof redis},
};

static int check_lock(const char *lock)
{
    return *lock && strlen(lock) <= LF_NAME_MAX
               ? 0
               : fail(STATUS_USAGE, "a lock name has 1 to %d bytes", LF_NAME_MAX);
}

/* The store's own client would alter a control character, and mysql's a backslash too. */
static int check_identifier(const struct invocation *call, size_t flag, const unsigned char *guard)
{
    const char *option = call->command->flags[flag].name;
    if (call->repeated[flag]) {
        return fail(STATUS_USAGE, "--%s takes one %s", option,
                    flag == FLAG_COLUMN ? "column" : "table: run the command once for each");
    }
    const char *name = call->flags[flag];
    const char *end = name;
    while (*end && !iscntrl((unsigned char)*end)) {
        end++;
    }
    if (!*name || *end) {
        return fail(STATUS_USAGE, "--%s: the name \"%s\" is empty or has a control character",
                    option, name);
    }
    if (guard == mysql && strchr(name, '\\')) {
        return fail(STATUS_USAGE, "--%s: the name \"%s\" has a backslash", option, name);
    }
    return 0;
}

static int print_hold(const struct invocation *call)
{
    struct fence fence;
    int status = fence_read(call, &fence);
    if (status == 0) {
        status = check_lock(fence.lock);
    }
    if (status == 0) {
        print_sqlite_hold(fence.lock, fence.token);
    }
    return status;
}

static int print_protect(const struct invocation *call, const unsigned char *guard)
{
    const char *lock = call->flags[FENCE_FLAG_LOCK];
    if (!lock || call->repeated[FENCE_FLAG_LOCK] || call->flags[FENCE_FLAG_TOKEN]) {
        return fail_usage(call->command, "--protect needs one --lock, and no --token");
    }
    int status = check_identifier(call, FLAG_PROTECT, guard);
    if (status == 0 && call->flags[FLAG_COLUMN]) {
        status = check_identifier(call, FLAG_COLUMN, guard);
    }
    if (status == 0) {
        status = check_lock(lock);
    }
    if (status == 0 && guard == mysql) {
        print_mysql_protect(call->flags[FLAG_PROTECT], lock, call->flags[FLAG_COLUMN]);
    } else if (status == 0) {
        /* A comment must not come first: as an argument of sqlite3, it would look like an option.
         */
        putchar('\n');
        fwrite(sqlite, 1, sizeof sqlite, stdout);
        putchar('\n');
        print_sqlite_protect(call->flags[FLAG_PROTECT], lock);
    }
    return status;
}

static int print_unprotect(const struct invocation *call, const unsigned char *guard)
{
    const int status = check_identifier(call, FLAG_UNPROTECT, guard);
    if (status == 0 && guard == mysql) {
        print_mysql_unprotect(call->flags[FLAG_UNPROTECT]);
    } else if (status == 0) {
        print_sqlite_unprotect(call->flags[FLAG_UNPROTECT]);
    }
    return status;
}

static int print_guard(const struct invocation *call, const unsigned char *source, size_t size)
{
    const char *const *flags = call->flags;
    const int actions = !!flags[FLAG_HOLD] + !!flags[FLAG_PROTECT] + !!flags[FLAG_UNPROTECT];
    if (actions > (source == sqlite || source == mysql ? 1 : 0)) {
        return fail_usage(call->command,
                          "--protect and --unprotect are for sqlite and mysql, and --hold is for "
                          "sqlite, one at a time");
    }
    if (flags[FLAG_HOLD] && source != sqlite) {
        return fail_usage(call->command, "--hold is for sqlite");
    }
    if (flags[FLAG_COLUMN] && !(source == mysql && flags[FLAG_PROTECT])) {
        return fail_usage(call->command, "--column goes with mysql --protect");
    }
    if (flags[FLAG_HOLD]) {
        return print_hold(call);
    }
    if (flags[FLAG_PROTECT]) {
        return print_protect(call, source);
    }
    if (flags[FENCE_FLAG_LOCK] || flags[FENCE_FLAG_TOKEN]) {
        return fail_usage(call->command, "--lock and --token go with --protect or --hold");
    }
    if (flags[FLAG_UNPROTECT]) {
        return print_unprotect(call, source);
    }
    fwrite(source, 1, size, stdout);
    return 0;
}

static int run(const struct invocation *call)
{
    for (size_t i = 0; i < sizeof guards / sizeof *guards; i++) {
        if (strcmp(call->operands[0], guards[i].store) == 0) {
            return print_guard(call, guards[i].source, guards[i].size);
        }
    }
    return fail_usage(call->command, "there is no guard for \"%s\"", call->operands[0]);
}

const struct command command_schema = {
    .name = "schema",
    .synopsis = "postgres|mysql|sqlite|redis [OPTION...]",
    .summary = "print the guard for PostgreSQL, MySQL, SQLite or Redis",
    .description = "Prints the guard that runs inside that store. Installing it twice is safe.\n\n"
                   "  leasefence schema postgres | psql -X -v ON_ERROR_STOP=1 DATABASE\n"
                   "  leasefence schema mysql | mysql\n"
                   "  leasefence schema mysql --protect TABLE --lock NAME | mysql DATABASE\n"
                   "  leasefence schema sqlite --protect TABLE --lock NAME | sqlite3 FILE\n"
                   "  leasefence schema redis | redis-cli -e -x FUNCTION LOAD REPLACE\n\n"
                   "Only a connection that has run the output of --hold, with the present token,\n"
                   "can change a protected SQLite table.",
    .flags = {FENCE_FLAGS,
              [FLAG_HOLD] = {"hold", 0, NULL, "sqlite: print what a connection runs to claim"},
              [FLAG_PROTECT] = {"protect", 0, "TABLE", "mysql, sqlite: protect it with --lock"},
              [FLAG_COLUMN] = {"column", 0, "COLUMN",
                               "mysql: a lock for each row, NAME + this value"},
              [FLAG_UNPROTECT] = {"unprotect", 0, "TABLE", "mysql, sqlite: undo --protect"}},
    .operands_min = 1,
    .operands_max = 1,
    .run = run,
};

#include "report.h"

#include <stdio.h>
#include <string.h>

/* The build turns each guard's source into a list of bytes. */
static const unsigned char postgres[] = {
#include "tools/postgres.inc"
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
    {"sqlite", sqlite, sizeof sqlite},       {"sqlite3", sqlite, sizeof sqlite},
    {"redis", redis, sizeof redis},
};

static int run(const struct invocation *call)
{
    for (size_t i = 0; i < sizeof guards / sizeof *guards; i++) {
        if (strcmp(call->operands[0], guards[i].store) == 0) {
            fwrite(guards[i].source, 1, guards[i].size, stdout);
            return 0;
        }
    }
    return fail_usage(call->command, "there is no guard for \"%s\"", call->operands[0]);
}

const struct command command_schema = {
    .name = "schema",
    .synopsis = "postgres|sqlite|redis",
    .summary = "print the guard for PostgreSQL, SQLite or Redis",
    .description = "Prints the guard that runs inside that store. Installing it twice is safe.\n\n"
                   "  leasefence schema postgres | psql -X -v ON_ERROR_STOP=1 DATABASE\n"
                   "  leasefence schema sqlite | sqlite3 FILE\n"
                   "  leasefence schema redis | redis-cli -x FUNCTION LOAD REPLACE",
    .operands_min = 1,
    .operands_max = 1,
    .run = run,
};

#include "schema-sqlite.h"

#include <inttypes.h>
#include <stdio.h>

/* SQLite refuses an expression that is 1,000 levels deep, and each || adds a level. */
#define CONTROLS_PER_GROUP 50

static const unsigned char hold_triggers[] = {
#include "tools/sqlite-hold.inc"
};

static const char *const events[] = {"INSERT", "UPDATE", "DELETE"};
#define EVENT_COUNT (sizeof events / sizeof *events)

/* An expression for that text. Controls are given by number, since the sqlite3 shell drops a
 * carriage return at the end of a line. A blob would be other text in a UTF-16 database. */
static void print_text(const char *text)
{
    fputs("('", stdout);
    int controls = 0;
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte == '\'') {
            fputs("''", stdout);
        } else if (*byte >= ' ' && *byte != '\x7f') {
            putchar(*byte);
        } else if (++controls % CONTROLS_PER_GROUP == 0) {
            printf("') || char(%d) || ('", *byte);
        } else {
            printf("' || char(%d) || '", *byte);
        }
    }
    fputs("')", stdout);
}

/* The table's name; or, with a `role`, the name of the trigger or index that has that role. */
static void print_identifier(const char *role, const char *table)
{
    putchar('"');
    if (role) {
        printf("leasefence_%s_", role);
    }
    for (const char *byte = table; *byte; byte++) {
        if (*byte == '"') {
            putchar('"');
        }
        putchar(*byte);
    }
    putchar('"');
}

static void print_begin_and_drop(const char *table)
{
    /* The empty write waits for other writers, which a transaction that has read does not. */
    puts("SAVEPOINT leasefence_protect;\nDELETE FROM leasefence_gate WHERE 0;");
    for (size_t i = 0; i < EVENT_COUNT; i++) {
        fputs("DROP TRIGGER IF EXISTS main.", stdout);
        print_identifier(events[i], table);
        puts(";");
    }
    fputs("DROP INDEX IF EXISTS main.", stdout);
    print_identifier("NOBLOB", table);
    puts(";");
}

/* Rolls back unless `count` of the guard's objects have the table's name as their `expression`. */
static void print_check_and_end(const char *table, const char *expression, size_t count,
                                const char *failure)
{
    printf("-- A caller that went on after an error must not commit the DROPs.\n"
           "CREATE TEMP TABLE leasefence_check (found\n"
           "    CONSTRAINT \"leasefence: %s\" CHECK (found = %zu));\n"
           "INSERT OR ROLLBACK INTO leasefence_check SELECT count(*) FROM main.sqlite_master\n"
           "WHERE name GLOB 'leasefence_*' AND %s = ",
           failure, count, expression);
    print_text(table);
    puts(";\nDROP TABLE IF EXISTS temp.leasefence_check;\nRELEASE leasefence_protect;");
}

void print_sqlite_protect(const char *table, const char *lock)
{
    print_begin_and_drop(table);
    for (size_t i = 0; i < EVENT_COUNT; i++) {
        fputs("CREATE TRIGGER main.", stdout);
        print_identifier(events[i], table);
        printf(" BEFORE %s ON ", events[i]);
        print_identifier(NULL, table);
        fputs("\nBEGIN INSERT INTO leasefence_gate VALUES (", stdout);
        print_text(lock);
        puts("); END;");
    }
    fputs("-- sqlite3_blob_write runs no trigger, but cannot open a table that has such an index.\n"
          "CREATE INDEX main.",
          stdout);
    print_identifier("NOBLOB", table);
    fputs(" ON ", stdout);
    print_identifier(NULL, table);
    puts(" ((0)) WHERE 0;");
    print_check_and_end(table, "substr(name, length('leasefence_INSERT_') + 1)", EVENT_COUNT + 1,
                        "the table could not be protected");
}

void print_sqlite_unprotect(const char *table)
{
    print_begin_and_drop(table);
    print_check_and_end(table, "tbl_name COLLATE NOCASE", 0,
                        "the table was renamed; --unprotect its old name first");
}

void print_sqlite_hold(const char *lock, int64_t token)
{
    fwrite(hold_triggers, 1, sizeof hold_triggers, stdout);
    fputs("\n-- A claim that fails must not leave an earlier token in force.\n"
          "DELETE FROM leasefence_hold WHERE name = ",
          stdout);
    print_text(lock);
    fputs(";\nINSERT INTO leasefence_hold VALUES (", stdout);
    print_text(lock);
    printf(", %" PRId64 ");\n", token);
}

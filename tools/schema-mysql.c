#include "schema-mysql.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* An identifier has 64 characters. This leaves room for "leasefence_insert_" before the table's
 * name, and for the "_ibfk_1" that InnoDB appends to name the anchor's foreign key. */
#define WHOLE_TABLE_MAX 39

/* Writers queue behind a statement that waits for the table, so limit that wait. */
#define PREAMBLE "SET NAMES utf8mb4;\nSET lock_wait_timeout = 5;"

/* Of a trigger or the anchor table. */
struct object_name {
    char text[sizeof "leasefence_insert_" + WHOLE_TABLE_MAX];
};

static const char *const events[] = {"insert", "update", "delete"};
#define EVENT_COUNT (sizeof events / sizeof *events)

/* A table's name that is too long is replaced by its FNV-1a hash. */
static struct object_name object_name(const char *role, const char *table)
{
    struct object_name name;
    if (strlen(table) <= WHOLE_TABLE_MAX) {
        snprintf(name.text, sizeof name.text, "leasefence_%s_%s", role, table);
        return name;
    }
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const char *byte = table; *byte; byte++) {
        hash = (hash ^ (unsigned char)*byte) * UINT64_C(0x100000001b3);
    }
    snprintf(name.text, sizeof name.text, "leasefence_%s_%016" PRIx64, role, hash);
    return name;
}

static void print_identifier(const char *name)
{
    putchar('`');
    for (; *name; name++) {
        if (*name == '`') {
            putchar('`');
        }
        putchar(*name);
    }
    putchar('`');
}

/* Hexadecimal means the same in every SQL mode and character set. */
static void print_bytes(const char *bytes)
{
    fputs("X'", stdout);
    for (; *bytes; bytes++) {
        printf("%02x", (unsigned char)*bytes);
    }
    putchar('\'');
}

static void print_text_argument(const char *text)
{
    fputs(text ? ", _utf8mb4 " : ", NULL", stdout);
    if (text) {
        print_bytes(text);
    }
}

/* `row` is OLD or NEW. */
static void print_lock(const char *lock, const char *row, const char *key)
{
    if (!key) {
        print_bytes(lock);
        return;
    }
    fputs("CONCAT(", stdout);
    print_bytes(lock);
    printf(", CAST(CONVERT(%s.", row);
    print_identifier(key);
    fputs(" USING utf8mb4) AS BINARY))", stdout);
}

static void print_drop_trigger(const char *event, const char *table)
{
    fputs("DROP TRIGGER IF EXISTS ", stdout);
    print_identifier(object_name(event, table).text);
    puts(";");
}

/* An AFTER trigger sees the row as it is stored, with its AUTO_INCREMENT id. */
static void print_trigger(const char *event, const char *table, const char *lock, const char *key)
{
    fputs("CREATE TRIGGER ", stdout);
    print_identifier(object_name(event, table).text);
    printf(" AFTER %s ON ", event);
    print_identifier(table);
    fputs(" FOR EACH ROW\n", stdout);
    if (key && strcmp(event, "update") == 0) {
        fputs("CALL leasefence._require_fences(", stdout);
        print_lock(lock, "OLD", key);
        fputs(", ", stdout);
    } else {
        fputs("CALL leasefence._require_fence(", stdout);
    }
    print_lock(lock, strcmp(event, "delete") == 0 ? "OLD" : "NEW", key);
    puts(");");
}

/* Calls a procedure of the guard with the selected database and two more names. */
static void print_call(const char *procedure, const char *table, const char *other)
{
    printf("CALL leasefence.%s(DATABASE()", procedure);
    print_text_argument(table);
    print_text_argument(other);
    puts(");");
}

void print_mysql_protect(const char *table, const char *lock, const char *key)
{
    puts(PREAMBLE);
    print_call("_check_table", table, key);
    print_call("_anchor", table, object_name("anchor", table).text);
    fputs("-- No write may come between a trigger and its replacement.\nLOCK TABLES ", stdout);
    print_identifier(table);
    puts(" WRITE;");
    for (size_t i = 0; i < EVENT_COUNT; i++) {
        print_drop_trigger(events[i], table);
        print_trigger(events[i], table, lock, key);
    }
    puts("UNLOCK TABLES;");
}

void print_mysql_unprotect(const char *table)
{
    puts(PREAMBLE);
    for (size_t i = 0; i < EVENT_COUNT; i++) {
        print_drop_trigger(events[i], table);
    }
    print_call("_drop_anchor", table, object_name("anchor", table).text);
}

#include "escape.h"
#include "fence.h"
#include "report.h"
#include "settings.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FLAG_PREFIX = FENCE_FLAG_TOKEN + 1,
    FLAG_JSON,
    FLAG_NULL
};

enum format {
    FORMAT_LINES,
    FORMAT_JSON,
    FORMAT_NULL
};

struct printed_entry {
    const char *key;
    size_t key_size;
    const char *value;
    size_t value_size;
};

/* In each format, nothing that a key or a value holds can pass for the end of it, but for a NUL
 * with FORMAT_NULL. */
static void print_entry(const struct printed_entry *entry, enum format format)
{
    switch (format) {
    case FORMAT_JSON:
        putchar('{');
        print_json_text(stdout, "key", entry->key, entry->key_size);
        putchar(',');
        print_json_text(stdout, "value", entry->value, entry->value_size);
        puts("}");
        break;
    case FORMAT_NULL:
        fwrite(entry->key, 1, entry->key_size + 1, stdout);
        fwrite(entry->value, 1, entry->value_size + 1, stdout);
        break;
    case FORMAT_LINES:
        print_escaped(stdout, entry->key, entry->key_size);
        putchar('\t');
        print_escaped(stdout, entry->value, entry->value_size);
        putchar('\n');
        break;
    }
}

/* Gives 0 or an exit status, which no code of the library equals. */
static int print_page(const lf_result *page, void *user)
{
    const enum format *format = user;
    for (size_t i = 0; i < lf_result_count(page); i++) {
        struct printed_entry entry;
        entry.key = lf_result_key(page, i, &entry.key_size);
        entry.value = lf_result_value(page, i, &entry.value_size);
        if (*format == FORMAT_NULL &&
            (strlen(entry.key) < entry.key_size || strlen(entry.value) < entry.value_size)) {
            return fail(STATUS_USAGE, "\"%s\" holds a NUL, which --null cannot show: use --json",
                        entry.key);
        }
        print_entry(&entry, *format);
    }
    return ferror(stdout) ? STATUS_IO : 0;
}

static int print_key(lf_client *client, const struct fence *fence, const char *key,
                     enum format format)
{
    char *value = NULL;
    size_t size = 0;
    const int code = lf_kv_get(client, fence->lock, fence->token, key, &value, &size);
    if (code != 0) {
        return code;
    }
    if (format == FORMAT_JSON) {
        print_entry(&(struct printed_entry){key, strlen(key), value, size}, format);
    } else if (isatty(STDOUT_FILENO)) {
        print_escaped(stdout, value, size);
        putchar('\n');
    } else {
        fwrite(value, 1, size, stdout);
    }
    free(value);
    return 0;
}

static int print_keys(const struct invocation *call, lf_client *client, const struct fence *fence)
{
    const char *key = call->operands[0];
    enum format format = call->flags[FLAG_JSON] ? FORMAT_JSON : FORMAT_LINES;
    format = call->flags[FLAG_NULL] ? FORMAT_NULL : format;
    const int result = call->flags[FLAG_PREFIX]
                           ? lf_kv_list(client, fence->lock, fence->token, key, print_page, &format)
                           : print_key(client, fence, key, format);
    return result > 0 ? result : checked(result);
}

static int run(const struct invocation *call)
{
    if (call->flags[FLAG_NULL] && (!call->flags[FLAG_PREFIX] || call->flags[FLAG_JSON])) {
        return fail_usage(call->command, "--null goes with --prefix, and not with --json");
    }
    struct fence fence = {0};
    lf_client *client = NULL;
    int status = fence_is_absent(call) ? 0 : fence_read(call, &fence);
    if (status == 0) {
        status = settings_connect(call, &client);
    }
    if (status == 0) {
        status = print_keys(call, client, &fence);
    }
    lf_client_close(client);
    return status;
}

const struct command command_get = {
    .name = "get",
    .synopsis = "[OPTION...] [--] KEY",
    .summary = "read keys in etcd, if the token still holds its lock",
    .description =
        "Prints the value of KEY byte for byte, or escaped on a terminal. It exits with 1\n"
        "if there is no such key. With a token, it reads only while that holds the lock.",
    .flags = {FENCE_FLAGS,
              [FLAG_PREFIX] = {"prefix", 0, NULL, "list the keys that start with KEY, and values"},
              [FLAG_JSON] = {"json", 0, NULL, "print a line of JSON for each key"},
              [FLAG_NULL] = {"null", 'z', NULL, "list exact bytes, each key and value with a NUL"}},
    .operands_min = 1,
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};

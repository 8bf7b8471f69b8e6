#include "fence.h"
#include "report.h"
#include "settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FLAG_TRUST_PIPE = FENCE_FLAG_TOKEN + 1
};

/* Free *out whatever the result. */
static int read_input(const struct invocation *call, char **out, size_t *size)
{
    struct stat input;
    if (!call->flags[FLAG_TRUST_PIPE] &&
        (fstat(STDIN_FILENO, &input) != 0 || !S_ISREG(input.st_mode))) {
        return fail(STATUS_USAGE,
                    "the value is missing, and standard input is not a regular file, so its end "
                    "does not show that the value is whole. Save it in a file first, or add "
                    "--trust-pipe to take whatever arrives");
    }
    *out = malloc(LF_TXN_BYTES_MAX + 1);
    if (!*out) {
        return fail(STATUS_SYSTEM, "out of memory");
    }
    *size = fread(*out, 1, LF_TXN_BYTES_MAX + 1, stdin);
    if (ferror(stdin)) {
        return fail(STATUS_IO, "cannot read standard input: %s", strerror(errno));
    }
    return *size + strlen(call->operands[0]) > LF_TXN_BYTES_MAX
               ? fail(STATUS_USAGE,
                      "standard input is too large: the limit is %ld bytes for key and value",
                      LF_TXN_BYTES_MAX)
               : 0;
}

static int run(const struct invocation *call)
{
    const char *key = call->operands[0];
    const char *value = call->operands[1];
    if (value && call->flags[FLAG_TRUST_PIPE]) {
        return fail_usage(call->command, "--trust-pipe is for a value on standard input");
    }
    size_t size = value ? strlen(value) : 0;
    char *input = NULL;
    struct fence fence;
    lf_client *client = NULL;
    int status = fence_read(call, &fence);
    if (status == 0) {
        status = fence_check_key(key);
    }
    if (status == 0 && !value) {
        status = read_input(call, &input, &size);
        value = input;
    }
    if (status == 0) {
        status = settings_connect(call, &client);
    }
    if (status == 0) {
        status = checked(lf_kv_put(client, fence.lock, fence.token, key, value, size));
    }
    lf_client_close(client);
    free(input);
    return status;
}

const struct command command_put = {
    .name = "put",
    .synopsis = "[OPTION...] [--] KEY [VALUE]",
    .summary = "write a key in etcd, if the token still holds its lock",
    .description = "Writes KEY in etcd, in a transaction that takes effect only while the token\n"
                   "holds the lock. It exits with 76 if the write may or may not have happened.\n"
                   "Without VALUE it takes standard input, which must be a regular file.",
    .flags =
        {FENCE_FLAGS, [FLAG_TRUST_PIPE] = {"trust-pipe", 0, NULL,
                                           "take any standard input, even if its producer fails"}},
    .operands_min = 1,
    .operands_max = 2,
    .uses_etcd = true,
    .run = run,
};

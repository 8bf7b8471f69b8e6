#include "fence.h"

#include "arguments.h"
#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HELD_VARIABLE_MAX 48

int fence_read(const struct invocation *call, struct fence *out)
{
    const char *lock_flag = call->flags[FENCE_FLAG_LOCK];
    const char *token_flag = call->flags[FENCE_FLAG_TOKEN];
    const char *token = token_flag ? token_flag : getenv(TOKEN_VARIABLE);
    out->lock = lock_flag ? lock_flag : getenv(LOCK_VARIABLE);
    if (!token) {
        return fail(STATUS_USAGE, "there is no token: run this under `leasefence run`, or give "
                                  "--lock and --token");
    }
    if (!parse_number(token, &out->token)) {
        return fail(STATUS_USAGE, "%s: \"%s\" is not a token, which is a whole number of 64 bits",
                    token_flag ? "--token" : TOKEN_VARIABLE, token);
    }
    if (!out->lock) {
        return fail(STATUS_USAGE, "there is no lock name: give --lock (" LOCK_VARIABLE
                                  " is unset when a hold has several names)");
    }
    if (out->token < 1) {
        return fail(STATUS_LOST,
                    "token %" PRId64 " of lock \"%s\" is refused: tokens start at 1, and a shared "
                    "or counted hold has none",
                    out->token, out->lock);
    }
    return 0;
}

bool fence_is_absent(const struct invocation *call)
{
    const char *token = getenv(TOKEN_VARIABLE);
    return !call->flags[FENCE_FLAG_LOCK] && !call->flags[FENCE_FLAG_TOKEN] &&
           (token ? strcmp(token, "0") == 0 : !getenv(LOCK_VARIABLE));
}

int fence_holds(lf_client *client, const struct fence *fence)
{
    lf_txn *empty = NULL;
    int code = lf_txn_new(&empty);
    code = code != 0 ? code : lf_txn_commit(empty, client, fence->lock, fence->token);
    lf_txn_free(empty);
    return code;
}

/* A name may hold any character, so each has a variable of its own, numbered from 1. Gives its
 * value, or NULL. */
static const char *held_name(size_t number, char variable[HELD_VARIABLE_MAX])
{
    snprintf(variable, HELD_VARIABLE_MAX, "LEASEFENCE_HELD_%zu", number);
    return getenv(variable);
}

size_t fence_count_held(const char *name)
{
    size_t count = 0;
    char variable[HELD_VARIABLE_MAX];
    const char *held = NULL;
    for (size_t number = 1; (held = held_name(number, variable)); number++) {
        count += strcmp(held, name) == 0;
    }
    return count;
}

int fence_export_names(const struct invocation *call)
{
    bool one_name = true;
    bool exported = true;
    size_t number = 1;
    for (size_t i = 0; i < call->operand_count && exported; i++) {
        char variable[HELD_VARIABLE_MAX];
        while (held_name(number, variable)) {
            number++;
        }
        exported = setenv(variable, call->operands[i], 1) == 0;
        one_name = one_name && strcmp(call->operands[i], call->operands[0]) == 0;
    }
    if (exported) {
        exported =
            (one_name ? setenv(LOCK_VARIABLE, call->operands[0], 1) : unsetenv(LOCK_VARIABLE)) == 0;
    }
    return exported ? 0 : fail(STATUS_SYSTEM, "out of memory");
}

static int check_key_against(const char *key, const char *name)
{
    const char *last_slash = strrchr(key, '/');
    if (name && last_slash && (size_t)(last_slash - key) == strlen(name) &&
        strncmp(key, name, strlen(name)) == 0) {
        return fail(STATUS_USAGE,
                    "the key \"%s\" is directly under \"%s/\", where it would block that lock for "
                    "ever: keep data elsewhere, or one level further down",
                    key, name);
    }
    return 0;
}

int fence_check_key(const char *key)
{
    int status = check_key_against(key, getenv(LOCK_VARIABLE));
    char variable[HELD_VARIABLE_MAX];
    const char *name = NULL;
    for (size_t number = 1; status == 0 && (name = held_name(number, variable)); number++) {
        status = check_key_against(key, name);
    }
    return status;
}

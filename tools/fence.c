#include "fence.h"

#include "arguments.h"
#include "report.h"

#include <inttypes.h>
#include <stdlib.h>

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

#include "nesting.h"

#include "fence.h"
#include "report.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Words with a space on either side: the "host:pid" of each wrapper, and the token that it
 * inherited. A shared hold has no token, and a candidate's key need not name its process. */
#define WRAPPERS_VARIABLE "LEASEFENCE_WRAPPERS"

int nesting_export(void)
{
    const char *outer = getenv(WRAPPERS_VARIABLE);
    const char *token = getenv(TOKEN_VARIABLE);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char *words = NULL;
    if (asprintf(&words, "%s%s %s:%d ", outer ? outer : " ", token ? token : "0", host, getpid()) <
        0) {
        return fail(STATUS_SYSTEM, "out of memory");
    }
    const int result = setenv(WRAPPERS_VARIABLE, words, 1);
    free(words);
    return result == 0 ? 0 : fail(STATUS_SYSTEM, "out of memory");
}

static int count_enclosing(const lf_request *request, void *user)
{
    int64_t *count = user;
    char word[HOST_NAME_MAX + 32];
    if (lf_request_host(request)) {
        snprintf(word, sizeof word, " %s:%" PRId64 " ", lf_request_host(request),
                 lf_request_pid(request));
    } else {
        snprintf(word, sizeof word, " %" PRId64 " ", lf_request_revision(request));
    }
    const char *words = getenv(WRAPPERS_VARIABLE);
    if (lf_request_holds(request) && words && strstr(words, word)) {
        *count += lf_request_mode(request) == LF_MODE_COUNTED ? 1 : LF_PERMITS_MAX;
    }
    return 0;
}

/* How often the name is among those of this call. */
static size_t count_operands(const struct invocation *call, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < call->operand_count; i++) {
        count += strcmp(call->operands[i], name) == 0;
    }
    return count;
}

int nesting_find(const struct invocation *call, lf_client *client, int64_t permits,
                 const char **out)
{
    *out = NULL;
    int code = 0;
    for (size_t i = 0; i < call->operand_count && code == 0 && !*out; i++) {
        const char *name = call->operands[i];
        int64_t count = 0;
        /* This call's own names are exported already. */
        if (fence_count_held(name) > count_operands(call, name)) {
            code = lf_list_lock(client, name, count_enclosing, &count);
        }
        *out = count >= permits ? name : NULL;
    }
    return checked(code);
}

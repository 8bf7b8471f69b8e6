/* Ending the holds of other clients. */
#include "api/client.h"

#define LOOK_AGAIN (100 * MILLISECOND)

static int take_step(lf_client *client, const char *name, int64_t token, bool at_once,
                     bool *pending)
{
    struct lock_break breaking = {
        .lookup = {.operation.kind = OPERATION_BREAK, .name = name, .token = token},
        .at_once = at_once};
    int code = lfi_check_token(name, token);
    code = code != 0 ? code : lfi_client_perform(client, &breaking.lookup.operation);
    *pending = code == 0 && breaking.pending;
    return code;
}

int lf_break(lf_client *client, const char *name, int64_t token)
{
    int code = lfi_client_retain(client);
    if (code != 0) {
        return code;
    }
    bool pending = false;
    code = take_step(client, name, token, false, &pending);
    while (pending) {
        const int64_t due = clock_after(LOOK_AGAIN);
        lfi_runtime_lock(&client->runtime);
        while (lfi_runtime_await(&client->runtime, due)) {
        }
        lfi_runtime_unlock(&client->runtime);
        code = take_step(client, name, token, false, &pending);
        code = code == LF_ESTALE || code == LF_ENOTFOUND ? 0 : code;
    }
    lfi_client_drop(client);
    return code;
}

int lf_break_now(lf_client *client, const char *name, int64_t token)
{
    bool pending = false;
    return take_step(client, name, token, true, &pending);
}

int lf_lease_revoke(lf_client *client, int64_t lease)
{
    if (lease == 0) {
        return FAIL(LF_EINVAL, "0 is not a lease: a client has none before its first request");
    }
    struct lease_revoke revoke = {.operation.kind = OPERATION_REVOKE, .lease = lease};
    return lfi_client_perform(client, &revoke.operation);
}

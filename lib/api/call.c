#include "api/call.h"

#include "api/client.h"

/* Starting a scan again needs a compaction between two of its pages. */
#define SCAN_TRIES 4

struct blocking_job {
    struct job job;
    struct runtime *runtime;
    reply_reader read;
    void *user;
    struct sleeper sleeper;
};

static void wake_caller(struct core *core, struct job *job, int code,
                        const struct etcd_reply *reply, const char *error)
{
    (void)core;
    struct blocking_job *blocking = CONTAINER_OF(job, struct blocking_job, job);
    if (code == 0 && blocking->read) {
        code = blocking->read(reply, blocking->user);
        error = "out of memory";
    }
    lfi_runtime_finish(blocking->runtime, &blocking->sleeper, code, error);
}

int lfi_client_call(lf_client *client, const struct etcd_request *request, enum call_retry retry,
                    reply_reader read, void *user)
{
    int code = lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    code = lfi_client_check_open(client);
    if (code != 0) {
        return client_leave(client, code);
    }
    struct blocking_job blocking;
    blocking.job =
        (struct job){.request = request, .once = retry == CALL_ONCE, .done = wake_caller};
    blocking.runtime = &client->runtime;
    blocking.read = read;
    blocking.user = user;
    lfi_sleeper_init(&blocking.sleeper);
    lfi_core_submit(client->runtime.core, &blocking.job);
    lfi_runtime_nudge(&client->runtime);
    return lfi_runtime_sleep(&client->runtime, &blocking.sleeper);
}

static int read_page(const struct etcd_reply *reply, void *user)
{
    return reply->succeeded ? lfi_scan_absorb(user, &reply->results[0], reply->header.revision) : 0;
}

static int read_pages(lf_client *client, struct scan *scan)
{
    int code = 0;
    lfi_scan_rewind(scan);
    while (code == 0 && !scan_done(scan)) {
        const struct etcd_op page = lfi_scan_next(scan);
        const struct etcd_request request = {.method = ETCD_TXN, .ops = &page, .op_count = 1};
        code = lfi_client_call(client, &request, CALL_REPEATABLE, read_page, scan);
    }
    return code;
}

int lfi_client_scan(lf_client *client, const char *name, struct scan *scan)
{
    int code = lfi_check_name(name);
    if (code != 0) {
        return code;
    }
    if (lfi_scan_init(scan, bytes_of(name)) != 0) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    code = LF_ENOTFOUND;
    for (int tries = 0; tries < SCAN_TRIES && code == LF_ENOTFOUND; tries++) {
        code = read_pages(client, scan);
    }
    if (code != 0) {
        lfi_scan_clear(scan);
    }
    return code == LF_ENOTFOUND ? LF_EUNAVAILABLE : code;
}

bool lfi_client_held_key(lf_client *client, const char *name, int64_t token, char key[KEY_MAX])
{
    if (lfi_client_enter(client) != 0) {
        return false;
    }
    const struct bytes held = lfi_core_held_key(client->runtime.core, bytes_of(name), token);
    bytes_store(key, held);
    client_leave(client, 0);
    return held.size > 0;
}

int64_t lfi_client_asked_ttl_s(const lf_client *client)
{
    return client->settings.ttl_s;
}

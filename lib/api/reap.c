/* The public calls on lease files. */
#include "api/client.h"
#include "runtime/thread.h"

#include <inttypes.h>

static uint64_t known_cluster_id(lf_client *client)
{
    lfi_runtime_lock(&client->runtime);
    const uint64_t id = lfi_runtime_facts(&client->runtime).cluster_id;
    lfi_runtime_unlock(&client->runtime);
    return id;
}

static int revoke_in_its_cluster(lf_client *client, const char *path, struct lease_record record)
{
    /* Some proxies do not name the cluster until they have passed on a real request. */
    lf_server *server = NULL;
    int code = known_cluster_id(client) != 0 ? 0 : lf_server_inspect(client, &server);
    lf_server_free(server);
    const uint64_t cluster_id = known_cluster_id(client);
    if (code == 0 && cluster_id != record.cluster_id) {
        code = FAIL(LF_ECONFLICT,
                    "lease-file: %s has a lease of cluster %" PRIx64
                    ", but the endpoints are of cluster %" PRIx64,
                    path, record.cluster_id, cluster_id);
    }
    code = code != 0 ? code : lf_lease_revoke(client, record.lease);
    return code == LF_ENOTFOUND ? 0 : code;
}

int lf_reap(const lf_config *config, const char *path, bool wait)
{
    if (!config || !path || !*path) {
        return FAIL(LF_EINVAL, "reaping needs a config and the path of a lease file");
    }
    const int cancellation = defer_cancellation();
    /* A watcher should hear of bad settings now, and not after the crash. */
    struct settings settings = {0};
    int code = lfi_settings_resolve(config, &settings);
    lfi_settings_clear(&settings);
    struct lease_record record = {0};
    code = code != 0 ? code : lfi_lease_file_read_abandoned(path, wait, &record);
    if (code == 0 && record.lease != 0) {
        lf_client *client = NULL;
        code = lfi_client_open_without_lease_file(config, &client);
        code = code != 0 ? code : revoke_in_its_cluster(client, path, record);
        lf_client_close(client);
    }
    restore_cancellation(cancellation);
    return code;
}

int lf_client_lease_file_fd(lf_client *client)
{
    int code = lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    code = lfi_client_check_open(client);
    if (code == 0) {
        code = client->lease_file ? lfi_lease_file_fd(client->lease_file)
                                  : FAIL(LF_ENOTFOUND, "the client has no lease-file");
    }
    return lfi_client_leave(client, code);
}

/* Scenarios for settings, elections, fenced keys and the operator's calls. */
#include "sweep.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void ignore_record(const lf_log_record *record, void *user)
{
    (void)record;
    (void)user;
}

void scenario_open(struct sweep_fixture *fixture)
{
    const struct cluster *secure = fixture->secure_cluster;
    lf_config *config = NULL;
    PERSIST(lf_config_new(&config));
    PERSIST(lf_config_load_env(config));
    PERSIST(lf_config_set(config, "endpoints", secure->endpoints));
    PERSIST(lf_config_set(config, "transport", test_transport()));
    PERSIST(lf_config_set(config, "cacert", secure->cacert));
    PERSIST(lf_config_set(config, "user", "root:" CLUSTER_ROOT_PASSWORD));
    PERSIST(lf_config_set(config, "label", "sweep"));
    PERSIST(lf_config_set_log(config, LF_LOG_DEBUG, ignore_record, NULL));
    lf_client *client = NULL;
    PERSIST(lf_client_open(config, &client));
    lf_config_free(config);
    PERSIST_UNTIL(LF_ENOTFOUND, lf_leader_get(client, fixture->name, NULL, NULL, NULL));
    lf_client_close(client);
}

void scenario_reap(struct sweep_fixture *fixture)
{
    const int fd = memfd_create("lease", MFD_CLOEXEC);
    EXPECT(fd >= 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    PERSIST(lf_config_set(fixture->config, "lease-file", path));
    lf_client *client = NULL;
    PERSIST(lf_client_open(fixture->config, &client));
    lf_lock_free(hold_lock(client, fixture->name));
    PERSIST_UNTIL(LF_EBUSY, lf_reap(fixture->config, path, false));
    lf_client_close(client);
    PERSIST(lf_reap(fixture->config, path, false));
    close(fd);
}

static lf_election *lead(lf_client *client, const char *name, const char *value, int64_t *token)
{
    lf_election *election = NULL;
    PERSIST(lf_election_new(client, name, &election));
    PERSIST(lf_election_campaign(election, value, strlen(value)));
    for (int code; (code = lf_election_wait(election, PATIENCE_MS, token)) != 0;) {
        sweep_excuse(__FILE__, __LINE__, "lf_election_wait", code, lf_last_error());
        PERSIST(lf_election_campaign(election, value, strlen(value)));
    }
    return election;
}

void scenario_election(struct sweep_fixture *fixture)
{
    int64_t token = 0;
    lf_election *election = lead(fixture->client, fixture->name, "old", &token);
    PERSIST(lf_election_proclaim(election, token, "new", strlen("new")));
    char *value = NULL;
    int64_t seen = 0;
    PERSIST(lf_leader_get(fixture->client, fixture->name, &value, NULL, &seen));
    EXPECT(seen == token && strcmp(value, "new") == 0);
    free(value);
    EXPECT(lf_election_leads(election, token) && lf_election_resign(election) == 0);
    lf_election_free(election);
}

/* An observer that has failed is replaced, as its user would. */
static void await_leader(const struct sweep_fixture *fixture, lf_observer **observer,
                         struct inbox *inbox, int64_t token)
{
    for (;;) {
        if (!*observer) {
            PERSIST(lf_observer_new(fixture->client, fixture->name, note_event, inbox, observer));
        }
        if (!await_event(fixture->client, inbox, LF_EVENT_LEADER)) {
            lf_observer_free(*observer);
            *observer = NULL;
        } else if (!inbox->seen[LF_EVENT_FAILED] && inbox->token == token) {
            return;
        }
    }
}

void scenario_observer(struct sweep_fixture *fixture)
{
    struct inbox inbox = {0};
    lf_observer *observer = NULL;
    await_leader(fixture, &observer, &inbox, 0);
    int64_t token = 0;
    lf_election *election = lead(fixture->rival, fixture->name, "rival", &token);
    await_leader(fixture, &observer, &inbox, token);
    EXPECT(strcmp(inbox.value, "rival") == 0);
    lf_election_free(election);
    await_leader(fixture, &observer, &inbox, 0);
    lf_observer_free(observer);
}

void scenario_fenced_keys(struct sweep_fixture *fixture)
{
    lf_lock *lock = hold_lock(fixture->client, fixture->name);
    const int64_t token = lf_lock_token(lock);
    PERSIST(lf_kv_put(fixture->client, fixture->name, token, fixture->key, "1", 1));

    /* Another client has to look the token's key up. */
    lf_txn *txn = NULL;
    PERSIST(lf_txn_new(&txn));
    PERSIST(lf_txn_put(txn, fixture->key, "2", 1));
    PERSIST(lf_txn_delete(txn, fixture->second));
    PERSIST(lf_txn_commit(txn, fixture->rival, fixture->name, token));
    lf_txn_free(txn);

    char *value = NULL;
    PERSIST_UNTIL(LF_ESTALE,
                  lf_kv_put(fixture->client, fixture->name, token - 1, fixture->key, "3", 1));
    PERSIST(lf_kv_get(fixture->client, fixture->name, token, fixture->key, &value, NULL));
    EXPECT(strcmp(value, "2") == 0);
    free(value);
    PERSIST(lf_kv_delete(fixture->client, fixture->name, token, fixture->key));
    lf_lock_free(lock);
}

static int count_keys(const lf_result *page, void *count)
{
    *(size_t *)count = lf_result_count(page);
    return 0;
}

static void commit_async(const struct sweep_fixture *fixture, const lf_txn *txn, int64_t token)
{
    for (struct inbox inbox = {0};; inbox.code = 0) {
        PERSIST(
            lf_txn_commit_async(txn, fixture->client, fixture->name, token, note_event, &inbox));
        await_event(fixture->client, &inbox, LF_EVENT_DONE);
        if (inbox.code == 0) {
            return;
        }
        sweep_excuse(__FILE__, __LINE__, "LF_EVENT_DONE", inbox.code, inbox.error);
    }
}

void scenario_state(struct sweep_fixture *fixture)
{
    lf_client *client = fixture->client;
    lf_lock *lock = hold_lock(client, fixture->name);
    const int64_t token = lf_lock_token(lock);
    lf_txn *txn = NULL;
    PERSIST(lf_txn_new(&txn));
    PERSIST(lf_txn_delete_prefix(txn, fixture->second));
    PERSIST(lf_txn_expect(txn, fixture->second, 0));
    PERSIST(lf_txn_put(txn, fixture->key, "1", 1));
    PERSIST(lf_txn_get(txn, fixture->key));
    commit_async(fixture, txn, token);
    lf_txn_free(txn);

    size_t count = 0;
    PERSIST(lf_kv_list(client, NULL, 0, fixture->key, count_keys, &count));
    EXPECT(count == 1);
    lf_watch *watch = NULL;
    for (bool synced = false; !synced; lf_watch_free(watch)) {
        struct inbox inbox = {0};
        PERSIST(
            lf_watch_new(client, fixture->name, token, fixture->key, note_event, &inbox, &watch));
        synced = await_event(client, &inbox, LF_EVENT_SYNCED);
    }
    PERSIST(lf_kv_delete(client, fixture->name, token, fixture->key));
    lf_lock_free(lock);
}

static int note_holder(const lf_request *request, void *token)
{
    EXPECT(lf_request_holds(request) && lf_request_queue_length(request) == 1);
    *(int64_t *)token = lf_request_revision(request);
    return 0;
}

static int break_lock(lf_client *client, const char *name, int64_t token)
{
    /* A try that failed may have taken effect all the same. */
    const int code = lf_break_now(client, name, token);
    return code == LF_ENOTFOUND && allocator_failures() > 0 ? 0 : code;
}

void scenario_operator(struct sweep_fixture *fixture)
{
    lf_lock *lock = hold_lock(fixture->rival, fixture->name);
    int64_t listed[2] = {0};
    PERSIST(lf_list(fixture->client, fixture->name, note_holder, &listed[0]));
    PERSIST(lf_list_lock(fixture->client, fixture->name, note_holder, &listed[1]));
    EXPECT(listed[0] == lf_lock_token(lock) && listed[1] == listed[0]);
    PERSIST(break_lock(fixture->client, fixture->name, listed[0]));
    EXPECT(await_queue(fixture, fixture->client, &(struct inbox){0}, 0));
    lf_lock_free(lock);

    lf_server *server = NULL;
    PERSIST(lf_server_inspect(fixture->client, &server));
    EXPECT(lf_server_cluster_id(server) != 0);
    lf_server_free(server);
    char *metrics = NULL;
    PERSIST(lf_client_metrics(fixture->client, &metrics));
    EXPECT(strstr(metrics, "leasefence_"));
    free(metrics);
}

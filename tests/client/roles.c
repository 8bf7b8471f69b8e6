/* The least privileges that docs/settings.md promises to be enough, and what their lack gives. */
#include "fixture.h"

#include <stdlib.h>

static void start_cluster(void)
{
    etcd = cluster_start(&(struct cluster_options){.auth = CLUSTER_AUTH_SIMPLE});
    cluster_add_user(etcd, "owner", "secret", "locks/job/");
    cluster_add_user(etcd, "watcher", "secret", "elsewhere/");
    cluster_etcdctl(etcd,
                    ARGV("role", "grant-permission", "watcher", "--prefix", "read", "locks/job/"));
    cluster_etcdctl(etcd, ARGV("role", "grant-permission", "watcher", "write", "outbox"));
    cluster_etcdctl(etcd, ARGV("role", "grant-permission", "watcher", "read", "inbox"));
}

static lf_client *log_in(const char *user)
{
    return open_client_at(etcd->endpoints, ARGV("user", format_text("%s:secret", user)));
}

static int count_holder(const lf_request *request, void *count)
{
    *(int *)count += lf_request_holds(request) && lf_request_lease_remaining_s(request) > 0;
    return 0;
}

START_TEST(readwrite_on_the_name_is_enough_to_take_part)
{
    lf_client *owner = log_in("owner");
    lf_lock *lock = hold(owner, "locks/job");
    const struct journaled_candidate next = stand(log_in("owner"), "locks/job", "one");
    expect(next.journal, LF_EVENT_WAITING);
    ck_assert_ok(lf_break_now(owner, "locks/job", lf_lock_token(lock)));
    const int64_t token = expect(next.journal, LF_EVENT_ELECTED)->token;
    ck_assert_ok(lf_election_proclaim(next.election, token, "two", 3));
    ck_assert_ok(lf_kv_put(owner, "locks/job", token, "locks/job/state/x", "v", 1));
    ck_assert_ok(lf_lease_revoke(owner, lf_client_lease(next.journal->client)));
    expect(next.journal, LF_EVENT_LOST);
    expect(next.journal, LF_EVENT_ELECTED);
    ck_assert_ok(lf_election_resign(next.election));

    lf_server *server = NULL;
    ck_assert_ok(lf_server_inspect(owner, &server));
    ck_assert_int_eq(lf_server_granted_ttl_ms(server), 60000);
    lf_server_free(server);
}
END_TEST

START_TEST(readwrite_on_the_name_is_enough_for_a_transfer)
{
    struct journaled_candidate candidates[2];
    for (size_t i = 0; i < 2; i++) {
        lf_client *client = log_in("owner");
        candidates[i].journal = new_journal(client);
        ck_assert_ok(lf_election_new(client, "locks/job", &candidates[i].election));
        lf_election *election = candidates[i].election;
        ck_assert_ok(lf_election_set_callback(election, journal_add, candidates[i].journal));
        ck_assert_ok(lf_election_set_transferable(election, true));
        ck_assert_ok(lf_election_campaign(election, "", 0));
        expect(candidates[i].journal, i == 0 ? LF_EVENT_ELECTED : LF_EVENT_WAITING);
    }
    struct event_journal *asker = new_journal(log_in("owner"));
    ck_assert_ok(lf_transfer_async(asker->client, "locks/job", NULL, 0, -1, journal_add, asker));
    const int64_t token = expect(candidates[0].journal, LF_EVENT_DRAIN)->token;
    ck_assert_ok(lf_election_drained(candidates[0].election, token));
    ck_assert(lf_election_leads(candidates[1].election, expect(asker, LF_EVENT_DONE)->token));
    lf_election_free(candidates[0].election);
    lf_election_free(candidates[1].election);
}
END_TEST

START_TEST(readwrite_on_the_name_is_enough_to_move_a_shard)
{
    struct event_journal *first = new_journal(log_in("owner"));
    struct event_journal *second = new_journal(log_in("owner"));
    lf_shards *members[2];
    ck_assert_ok(lf_shards_join(first->client, "locks/job", 1, journal_add, first, &members[0]));
    const int64_t token = expect(first, LF_EVENT_ACQUIRED)->token;
    ck_assert_ok(lf_shards_join(second->client, "locks/job", 1, journal_add, second, &members[1]));
    lf_shards_free(members[0]);
    ck_assert_int_gt(expect(second, LF_EVENT_ACQUIRED)->token, token);
    lf_shards_free(members[1]);
}
END_TEST

START_TEST(read_on_the_name_is_enough_to_look_and_to_fence)
{
    lf_client *owner = log_in("owner");
    lf_lock *lock = hold(owner, "locks/job");
    const int64_t token = lf_lock_token(lock);
    lf_client *watcher = log_in("watcher");
    struct event_journal *observer = observe(watcher, "locks/job");
    ck_assert_int_eq(expect(observer, LF_EVENT_LEADER)->token, token);
    ck_assert_ok(lf_leader_get(watcher, "locks/job", NULL, NULL, NULL));
    int holders = 0;
    ck_assert_ok(lf_list_lock(watcher, "locks/job", count_holder, &holders));
    ck_assert_int_eq(holders, 1);
    ck_assert_ok(lf_kv_put(watcher, "locks/job", token, "outbox", "v", 1));
    char *value = NULL;
    ck_assert_code(lf_kv_get(watcher, "locks/job", token, "inbox", &value, NULL), LF_ENOTFOUND);

    ck_assert_code(lf_kv_put(watcher, "locks/job", token, "inbox", "v", 1), LF_EAUTH);
    ck_assert_code(lf_list(watcher, "", count_holder, &holders), LF_EAUTH);
    ck_assert_code(lf_break(watcher, "locks/job", token), LF_EAUTH);
    ck_assert_code(lf_lease_revoke(watcher, lf_client_lease(owner)), LF_EAUTH);
    ck_assert_code(lf_lock_acquire(new_lock(watcher, "locks/job"), -1), LF_EAUTH);
    ck_assert_ok(lf_lock_release(lock));
    ck_assert_int_eq(expect(observer, LF_EVENT_LEADER)->token, 0);
}
END_TEST

START_TEST(a_forbidden_name_fails_alone)
{
    lf_client *owner = log_in("owner");
    lf_lock *lock = hold(owner, "locks/job");
    const struct journaled_candidate candidate = stand(owner, "forbidden", "one");
    const struct journal_record *failure = expect(candidate.journal, LF_EVENT_FAILED);
    ck_assert_code(failure->code, LF_EAUTH);
    ck_assert_contains(failure->error, "forbidden");
    int64_t token = 0;
    ck_assert_code(lf_election_wait(candidate.election, -1, &token), LF_EAUTH);
    ck_assert_code(expect(observe(owner, "forbidden"), LF_EVENT_FAILED)->code, LF_EAUTH);
    ck_assert_ok(lf_lock_release(lock));
}
END_TEST

int main(void)
{
    TCase *tests = test_case("roles");
    tcase_add_unchecked_fixture(tests, start_cluster, NULL);
    tcase_add_checked_fixture(tests, NULL, close_all);
    tcase_add_test(tests, readwrite_on_the_name_is_enough_to_take_part);
    tcase_add_test(tests, readwrite_on_the_name_is_enough_for_a_transfer);
    tcase_add_test(tests, readwrite_on_the_name_is_enough_to_move_a_shard);
    tcase_add_test(tests, read_on_the_name_is_enough_to_look_and_to_fence);
    tcase_add_test(tests, a_forbidden_name_fails_alone);
    return test_run();
}

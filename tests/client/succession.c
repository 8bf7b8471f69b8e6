/* Elections through cut links, restarts and partitions. */
#include "fixture.h"

#include <string.h>

#define CANDIDATES 3

START_TEST(a_short_outage_is_at_risk_and_then_safe)
{
    struct proxy *link = proxy_start(cluster_start(NULL)->members[0].port);
    const struct journaled_candidate leader =
        stand(open_client_at(proxy_endpoint(link), ARGV("ttl", "8s")), "boss", "one");
    const int64_t token = expect(leader.journal, LF_EVENT_ELECTED)->token;
    proxy_cut(link);
    const struct journal_record *warning = expect(leader.journal, LF_EVENT_AT_RISK);
    ck_assert_int_eq(warning->token, token);
    ck_assert(warning->remaining_ms > 0 && warning->remaining_ms < 8000);
    ck_assert(lf_election_leads(leader.election, token));
    proxy_heal(link);
    ck_assert_int_eq(expect(leader.journal, LF_EVENT_SAFE)->token, token);
    ck_assert(lf_election_leads(leader.election, token));
}
END_TEST

START_TEST(a_silent_leader_steps_down_first_and_stands_again_later)
{
    const struct cluster *cluster = cluster_start(NULL);
    struct proxy *link = proxy_start(cluster->members[0].port);
    const struct journaled_candidate first =
        stand(open_client_at(proxy_endpoint(link), ARGV("ttl", "3s")), "boss", "one");
    const int64_t token = expect(first.journal, LF_EVENT_ELECTED)->token;
    const struct journaled_candidate second =
        stand(open_client_at(cluster->endpoints, NULL), "boss", "two");
    expect(second.journal, LF_EVENT_WAITING);
    proxy_black_hole(link);
    const int64_t between = expect(second.journal, LF_EVENT_ELECTED)->token;
    ck_assert(!lf_election_leads(first.election, token));
    expect(first.journal, LF_EVENT_AT_RISK);
    ck_assert_int_eq(expect(first.journal, LF_EVENT_LOST)->loss, LF_LOSS_DEADLINE);
    proxy_heal(link);
    expect(first.journal, LF_EVENT_WAITING);
    ck_assert_ok(lf_election_resign(second.election));
    ck_assert_int_gt(expect(first.journal, LF_EVENT_ELECTED)->token, between);
}
END_TEST

static struct journaled_candidate candidates[CANDIDATES];
static atomic_bool stopping;
static atomic_int overlaps;

static int64_t running_term(int index)
{
    int64_t token = 0;
    return lf_election_wait(candidates[index].election, 1, &token) == 0 ? token : 0;
}

/* A term that still runs after another was seen to have begun has overlapped with it. */
static void *count_overlaps(void *unused)
{
    int64_t terms[CANDIDATES] = {0};
    while (!stopping) {
        for (int i = 0; i < CANDIDATES; i++) {
            const int64_t token = running_term(i);
            for (int other = 0; other < CANDIDATES && token != 0; other++) {
                overlaps +=
                    other != i && lf_election_leads(candidates[other].election, terms[other]);
            }
            terms[i] = token != 0 ? token : terms[i];
        }
        sleep_ms(2);
    }
    return unused;
}

static size_t count_all(lf_event_type type)
{
    size_t count = 0;
    for (int i = 0; i < CANDIDATES; i++) {
        count += journal_count(candidates[i].journal, type);
    }
    return count;
}

static bool settled(const struct cluster *cluster)
{
    return count_all(LF_EVENT_ELECTED) == count_all(LF_EVENT_LOST) + 1 &&
           cluster_count(cluster, "boss/") == CANDIDATES;
}

static void assert_terms_alternate(const struct event_journal *journal)
{
    int64_t latest = 0;
    bool leading = false;
    for (size_t i = 0; i < journal->count; i++) {
        const struct journal_record *record = &journal->records[i];
        ck_assert_int_ne(record->type, LF_EVENT_FAILED);
        if (record->type == LF_EVENT_ELECTED) {
            ck_assert(!leading && record->token > latest);
            latest = record->token;
            leading = true;
        } else if (record->type == LF_EVENT_LOST) {
            ck_assert(leading && record->token == latest);
            leading = false;
        }
    }
}

START_TEST(terms_never_overlap_while_etcd_restarts_again_and_again)
{
    struct cluster *cluster = cluster_start(NULL);
    for (int i = 0; i < CANDIDATES; i++) {
        candidates[i] = stand(open_client_at(cluster->endpoints, ARGV("ttl", "2s")), "boss", "x");
    }
    pthread_t checker;
    ck_assert_int_eq(pthread_create(&checker, NULL, count_overlaps, NULL), 0);
    for (int round = 0; round < 5; round++) {
        WAIT_UNTIL(settled(cluster));
        cluster_kill(cluster, 0);
        if (round % 2 == 1) {
            WAIT_UNTIL(count_all(LF_EVENT_LOST) == count_all(LF_EVENT_ELECTED));
        }
        cluster_restart(cluster, 0);
    }
    WAIT_UNTIL(settled(cluster));
    stopping = true;
    pthread_join(checker, NULL);
    ck_assert_int_eq(overlaps, 0);
    ck_assert_uint_ge(count_all(LF_EVENT_ELECTED), 3);
    for (int i = 0; i < CANDIDATES; i++) {
        assert_terms_alternate(candidates[i].journal);
    }
}
END_TEST

static int64_t latest_leader(struct event_journal *observer)
{
    const size_t count = journal_count(observer, LF_EVENT_LEADER);
    return count > 0 ? observer->records[count - 1].token : 0;
}

START_TEST(an_observer_leaves_a_cut_off_member_and_never_goes_back_in_time)
{
    struct cluster *cluster =
        cluster_start(&(struct cluster_options){.members = 3, .peer_proxies = true});
    const int healthy = cluster_leader(cluster);
    const int cut_off = (healthy + 1) % 3;
    struct proxy *to_cut_off = proxy_start(cluster->members[cut_off].port);
    struct proxy *to_healthy = proxy_start(cluster->members[healthy].port);
    lf_client *direct = open_client_at(cluster->members[healthy].endpoint, NULL);
    const struct journaled_candidate first = stand(direct, "boss", "one");
    const int64_t old = expect(first.journal, LF_EVENT_ELECTED)->token;
    const struct journaled_candidate second = stand(direct, "boss", "two");

    proxy_cut(to_healthy);
    const char *both = format_text("%s,%s", proxy_endpoint(to_cut_off), proxy_endpoint(to_healthy));
    struct event_journal *observer = observe(open_client_at(both, ARGV("ttl", "5s")), "boss");
    ck_assert_int_eq(expect(observer, LF_EVENT_LEADER)->token, old);
    proxy_heal(to_healthy);
    cluster_isolate(cluster, cut_off);
    ck_assert_ok(lf_election_resign(first.election));
    const int64_t new = expect(second.journal, LF_EVENT_ELECTED)->token;
    ck_assert_int_eq(expect(observer, LF_EVENT_LEADER)->token, new);

    /* Now it can reach only the member that still has the old leader. */
    const int asked = proxy_counts(to_cut_off).requests[PROXY_RPC_ANY];
    proxy_cut(to_healthy);
    WAIT_UNTIL(proxy_counts(to_cut_off).requests[PROXY_RPC_ANY] > asked);
    cluster_rejoin(cluster, cut_off);
    WAIT_UNTIL(lf_election_proclaim(second.election, new, "final", 5) == 0);
    for (const char *value = ""; strcmp(value, "final") != 0;) {
        const struct journal_record *record = expect(observer, LF_EVENT_LEADER);
        ck_assert_int_eq(record->token, new);
        value = record->value;
    }
    proxy_heal(to_healthy);
}
END_TEST

START_TEST(an_observer_catches_up_past_a_compaction)
{
    const struct cluster *cluster = cluster_start(NULL);
    struct proxy *link = proxy_start(cluster->members[0].port);
    lf_client *direct = open_client_at(cluster->endpoints, NULL);
    const struct journaled_candidate first = stand(direct, "boss", "one");
    const int64_t old = expect(first.journal, LF_EVENT_ELECTED)->token;
    struct event_journal *observer = observe(open_client_at(proxy_endpoint(link), NULL), "boss");
    WAIT_UNTIL(latest_leader(observer) == old);
    proxy_cut(link);
    ck_assert_ok(lf_election_resign(first.election));
    const int64_t new = expect(stand(direct, "boss", "two").journal, LF_EVENT_ELECTED)->token;
    cluster_compact(cluster, cluster_revision(cluster));
    proxy_heal(link);
    WAIT_UNTIL(latest_leader(observer) == new);
    ck_assert_uint_eq(observer->count, 2);
    ck_assert_str_eq(observer->records[1].value, "two");
}
END_TEST

START_TEST(an_observer_leaves_a_silent_member)
{
    const struct cluster *cluster = cluster_start(NULL);
    struct proxy *links[] = {proxy_start(cluster->members[0].port),
                             proxy_start(cluster->members[0].port)};
    proxy_cut(links[1]);
    const char *both = format_text("%s,%s", proxy_endpoint(links[0]), proxy_endpoint(links[1]));
    struct event_journal *observer = observe(open_client_at(both, ARGV("ttl", "3s")), "boss");
    ck_assert_int_eq(expect(observer, LF_EVENT_LEADER)->token, 0);
    proxy_black_hole(links[0]);
    proxy_heal(links[1]);
    stand(open_client_at(cluster->endpoints, NULL), "boss", "one");
    ck_assert_str_eq(expect(observer, LF_EVENT_LEADER)->value, "one");
}
END_TEST

START_TEST(a_restore_ends_the_term_and_observers_follow_the_restored_cluster)
{
    struct cluster *cluster = cluster_start(NULL);
    const char *snapshot = cluster_snapshot(cluster);
    for (int i = 0; i < 20; i++) {
        cluster_put(cluster, "unrelated", "v", 0);
    }
    const struct journaled_candidate leader =
        stand(open_client_at(cluster->endpoints, NULL), "boss", "one");
    const int64_t old = expect(leader.journal, LF_EVENT_ELECTED)->token;
    struct event_journal *observer = observe(open_client_at(cluster->endpoints, NULL), "boss");
    WAIT_UNTIL(latest_leader(observer) == old);
    cluster_restore(cluster, snapshot, false);
    /* The next renewal is 18 s away, so only the watch can tell it this soon. */
    WAIT_UNTIL_WITHIN(10000, !lf_election_leads(leader.election, old));
    ck_assert_int_eq(expect(leader.journal, LF_EVENT_LOST)->token, old);
    ck_assert_int_eq(expect(leader.journal, LF_EVENT_FAILED)->code, LF_ESTALE);
    const struct journaled_candidate heir =
        stand(open_client_at(cluster->endpoints, NULL), "boss", "two");
    const int64_t new = expect(heir.journal, LF_EVENT_ELECTED)->token;
    ck_assert_int_lt(new, old);
    WAIT_UNTIL(latest_leader(observer) == new);
}
END_TEST

struct proclaimer {
    lf_election *election;
    int64_t token;
    int code;
};

static void *proclaim_late(void *argument)
{
    struct proclaimer *proclaimer = argument;
    proclaimer->code = lf_election_proclaim(proclaimer->election, proclaimer->token, "belated", 7);
    return NULL;
}

START_TEST(a_delayed_proclamation_does_not_revive_a_deposed_leader)
{
    const struct cluster *cluster = cluster_start(NULL);
    struct proxy *link = proxy_start(cluster->members[0].port);
    const struct journaled_candidate leader =
        stand(open_client_at(proxy_endpoint(link), NULL), "boss", "one");
    struct proclaimer proclaimer = {.election = leader.election,
                                    .token = expect(leader.journal, LF_EVENT_ELECTED)->token};
    proxy_set_trap(link, (struct proxy_trap){PROXY_HOLD_REQUEST, PROXY_RPC_TXN, "belated", 1});
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, proclaim_late, &proclaimer), 0);
    WAIT_UNTIL(proxy_counts(link).trapped == 1);
    ck_assert(cluster_delete(cluster, cluster_list(cluster, "boss/").at[0].key));
    proxy_heal(link);
    pthread_join(thread, NULL);
    ck_assert_code(proclaimer.code, LF_ELOST);
    expect(leader.journal, LF_EVENT_LOST);
    expect(leader.journal, LF_EVENT_ELECTED);
    const struct stored_keys keys = cluster_list(cluster, "boss/");
    ck_assert_uint_eq(keys.count, 1);
    ck_assert_str_eq(keys.at[0].value, "one");
}
END_TEST

int main(void)
{
    TCase *tests = test_case("succession");
    tcase_add_checked_fixture(tests, NULL, close_all);
    tcase_add_test(tests, a_short_outage_is_at_risk_and_then_safe);
    tcase_add_test(tests, a_silent_leader_steps_down_first_and_stands_again_later);
    tcase_add_test(tests, terms_never_overlap_while_etcd_restarts_again_and_again);
    tcase_add_test(tests, an_observer_leaves_a_cut_off_member_and_never_goes_back_in_time);
    tcase_add_test(tests, an_observer_catches_up_past_a_compaction);
    tcase_add_test(tests, an_observer_leaves_a_silent_member);
    tcase_add_test(tests, a_restore_ends_the_term_and_observers_follow_the_restored_cluster);
    tcase_add_test(tests, a_delayed_proclamation_does_not_revive_a_deposed_leader);
    return test_run();
}

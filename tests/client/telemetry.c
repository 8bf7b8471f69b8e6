/* The log hook, statistics, metrics and server inspection. */
#include "fixture.h"

#include <inttypes.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static const char *log_text = "";

static void write_log(const lf_log_record *record, void *tag)
{
    const char *lock = lf_log_record_lock(record);
    pthread_mutex_lock(&log_mutex);
    log_text =
        format_text("%s%s <%d> [%s %" PRId64 "] %s: %s\n", log_text, (const char *)tag,
                    lf_log_record_level(record), lock ? lock : "-", lf_log_record_token(record),
                    lf_log_record_holder(record), lf_log_record_message(record));
    pthread_mutex_unlock(&log_mutex);
}

static bool logged(const char *part)
{
    pthread_mutex_lock(&log_mutex);
    const bool found = strstr(log_text, part) != NULL;
    pthread_mutex_unlock(&log_mutex);
    return found;
}

static lf_client *open_logging(lf_log_level level, lf_log_fn hook, const char *ttl)
{
    static char tag[] = "tag";
    lf_config *config = make_config(etcd->endpoints, ARGV("label", "night-shift", "ttl", ttl));
    ck_assert_ok(lf_config_set_log(config, level, hook, tag));
    return open_config(config);
}

START_TEST(records_carry_lock_token_and_holder_at_the_chosen_level)
{
    lf_client *client = open_logging(_i ? LF_LOG_INFO : LF_LOG_WARNING, write_log, "60s");
    const int64_t token = lf_lock_token(hold(client, "100%s job"));
    ck_assert_ok(lf_break_now(client, "100%s job", token));
    WAIT_UNTIL(logged(format_text("tag <%d> [100%%s job %" PRId64 "] ", LF_LOG_ERROR, token)));
    ck_assert(logged(lf_loss_text(LF_LOSS_KEY_DELETED)));
    ck_assert(logged(format_text(":%d", getpid())) && logged("night-shift"));
    ck_assert_int_eq(logged(format_text("<%d> [100%%s job %" PRId64 "] ", LF_LOG_INFO, token)), _i);
    ck_assert(!logged(format_text("<%d>", LF_LOG_DEBUG)));
}
END_TEST

static atomic_bool hook_entered;
static atomic_bool hook_may_return;

static void block_in_hook(const lf_log_record *record, void *user)
{
    (void)record;
    (void)user;
    hook_entered = true;
    WAIT_UNTIL(hook_may_return);
}

START_TEST(a_stuck_hook_delays_neither_renewals_nor_locks)
{
    lf_client *client = open_logging(LF_LOG_DEBUG, block_in_hook, "3s");
    lf_lock *lock = hold(client, "job");
    WAIT_UNTIL(hook_entered);
    lf_lock *busy = new_lock(client, "busy");
    for (int i = 0; i < 100; i++) {
        ck_assert_ok(lf_lock_acquire(busy, 0));
        ck_assert_ok(lf_lock_release(busy));
    }
    WAIT_UNTIL(statistic(client, LF_STAT_RENEWALS) >= 4);
    ck_assert(lf_lock_held(lock));
    ck_assert_int_gt(statistic(client, LF_STAT_RENEWAL_LAST_US), 0);
    ck_assert_int_gt(statistic(client, LF_STAT_RENEWAL_US),
                     statistic(client, LF_STAT_RENEWAL_LAST_US));
    hook_may_return = true;
}
END_TEST

static const char *metrics(lf_client *client)
{
    char *text = NULL;
    ck_assert_ok(lf_client_metrics(client, &text));
    const char *copy = format_text("%s", text);
    free(text);
    return copy;
}

START_TEST(acquisitions_waits_and_losses_are_counted)
{
    lf_lock *ahead = hold(open_client(), "job");
    struct contender *waiter = new_contender(STYLE_ASYNC, "job");
    lf_client *client = waiter->client;
    start_acquire(waiter, -1);
    expect(waiter->journal, LF_EVENT_WAITING);
    sleep_ms(50);
    lf_lock *impatient = new_lock(client, "job");
    ck_assert_code(lf_lock_acquire(impatient, 0), LF_EBUSY);
    ck_assert_code(lf_lock_acquire(impatient, 1), LF_ETIMEDOUT);
    ck_assert_ok(lf_lock_acquire_async(impatient));
    ck_assert_ok(lf_lock_withdraw(impatient));
    WAIT_UNTIL(statistic(client, LF_STAT_WAITING) == 1);
    ck_assert_ok(lf_lock_release(ahead));
    ck_assert_ok(outcome(waiter));
    ck_assert_int_ge(statistic(client, LF_STAT_ACQUIRE_US), 50000);
    lf_lock *broken = hold(client, "broken");
    lf_lock *hung = hold(client, "hung");
    ck_assert_int_eq(statistic(client, LF_STAT_HELD), 3);

    ck_assert_ok(lf_break_now(client, "broken", lf_lock_token(broken)));
    ck_assert_ok(lf_lock_extend(hung, 1));
    WAIT_UNTIL(statistic(client, LF_STAT_LOSSES_KEY_DELETED) == 1 &&
               statistic(client, LF_STAT_LOSSES_HOLD_LIMIT) == 1);
    ck_assert(cluster_revoke(etcd, lf_client_lease(client)));
    expect(waiter->journal, LF_EVENT_LOST);
    ck_assert_int_ge(statistic(client, LF_STAT_WAITS), 1);
    ck_assert_int_ge(statistic(client, LF_STAT_HELD_US), 1000);
    const int64_t us = statistic(client, LF_STAT_ACQUIRE_US);
    const char *const *samples =
        ARGV("acquisitions_total 3",
             format_text("waits_total %d", (int)statistic(client, LF_STAT_WAITS)), "held 0",
             "waiting 0", "hold_seconds_count 3", "acquire_failures_total{reason=\"busy\"} 1",
             "acquire_failures_total{reason=\"timed_out\"} 1",
             "acquire_failures_total{reason=\"canceled\"} 1", "acquire_seconds_count 3",
             format_text("acquire_seconds_sum %.6f", (double)us / 1e6),
             "losses_total{reason=\"key_deleted\"} 1", "losses_total{reason=\"hold_limit\"} 1",
             "losses_total{reason=\"lease_gone\"} 1", "losses_total{reason=\"deadline\"} 0");
    for (; *samples; samples++) {
        ck_assert_contains(metrics(client), format_text("\nleasefence_%s\n", *samples));
    }
    int64_t unused = 0;
    ck_assert_code(lf_client_stat(client, (lf_stat)1000, &unused), LF_EINVAL);
}
END_TEST

START_TEST(failed_renewals_and_member_changes_are_counted)
{
    struct proxy *links[] = {proxy_start(etcd->members[0].port),
                             proxy_start(etcd->members[0].port)};
    proxy_cut(links[1]);
    lf_client *client =
        open_client_at(format_text("%s,%s", proxy_endpoint(links[0]), proxy_endpoint(links[1])),
                       ARGV("ttl", "2s"));
    lf_lock *lock = hold(client, "job");
    proxy_cut(links[0]);
    WAIT_UNTIL(statistic(client, LF_STAT_LOSSES_DEADLINE) == 1);
    ck_assert_int_gt(statistic(client, LF_STAT_RENEWAL_FAILURES), 0);
    ck_assert_code(lf_lock_acquire(new_lock(client, "other"), 100), LF_EUNAVAILABLE);
    ck_assert_contains(metrics(client), "acquire_failures_total{reason=\"unavailable\"} 1\n");
    proxy_heal(links[1]);
    ck_assert_code(lf_lock_release(lock), LF_ELOST);
    ck_assert_ok(lf_lock_acquire(lock, PATIENCE_MS));
    ck_assert_int_gt(statistic(client, LF_STAT_MEMBER_CHANGES), 0);
}
END_TEST

START_TEST(metrics_follow_the_prometheus_grammar)
{
    regex_t family;
    ck_assert_int_eq(regcomp(&family,
                             "^# HELP \\(leasefence_[a-z_]*\\) [^\n\\]*\n"
                             "# TYPE \\1 \\(counter\\|gauge\\|summary\\)\n"
                             "\\(\\1\\(_sum\\|_count\\|{[a-z]*=\"[a-z_]*\"}\\)\\? "
                             "[0-9]\\+\\(\\.[0-9]\\{6\\}\\)\\?\n\\)\\+",
                             0),
                     0);
    int families = 0;
    for (const char *at = metrics(open_client()); *at; families++) {
        regmatch_t match[2];
        ck_assert_msg(regexec(&family, at, 2, match, 0) == 0, "malformed from here: %s", at);
        const char *again =
            format_text("# TYPE %.*s ", match[1].rm_eo - match[1].rm_so, at + match[1].rm_so);
        at += match[0].rm_eo;
        ck_assert_ptr_null(strstr(at, again));
    }
    ck_assert_int_eq(families, 13);
    regfree(&family);
}
END_TEST

START_TEST(an_inspection_tells_what_etcd_grants_and_leaves_no_lease)
{
    const struct cluster *slow = cluster_start(&(struct cluster_options){.election_ms = 1000});
    struct proxy *link = proxy_start(slow->members[0].port);
    lf_client *client = open_client_at(proxy_endpoint(link), ARGV("ttl", "1s"));
    proxy_delay(link, PROXY_REPLIES, 20);
    lf_server *server = NULL;
    ck_assert_ok(lf_server_inspect(client, &server));
    const char *status = cluster_post(slow, "/v3/maintenance/status", "{}");
    ck_assert_contains(status, format_text("\"%s\"", lf_server_version(server)));
    ck_assert_contains(status, format_text("\"%" PRIu64 "\"", lf_server_cluster_id(server)));
    ck_assert_int_ge(lf_server_round_trip_us(server), 19000);
    ck_assert_int_eq(lf_server_granted_ttl_ms(server), 2000);
    ck_assert_ptr_null(strstr(cluster_post(slow, "/v3/lease/leases", "{}"), "\"ID\""));
    lf_server_free(server);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("telemetry");
    tcase_add_loop_test(tests, records_carry_lock_token_and_holder_at_the_chosen_level, 0, 2);
    tcase_add_test(tests, a_stuck_hook_delays_neither_renewals_nor_locks);
    tcase_add_test(tests, acquisitions_waits_and_losses_are_counted);
    tcase_add_test(tests, failed_renewals_and_member_changes_are_counted);
    tcase_add_test(tests, metrics_follow_the_prometheus_grammar);
    tcase_add_test(tests, an_inspection_tells_what_etcd_grants_and_leaves_no_lease);
    return test_run();
}

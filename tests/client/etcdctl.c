/* Sharing names with `etcdctl lock` and `etcdctl elect`, which run Go's concurrency package. */
#include "fixture.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct etcdctl {
    pid_t pid;
    const char *output;
};

static struct etcdctl start_etcdctl(const char *const *arguments)
{
    const char *output = format_text("%s/output", scratch_dir());
    const struct process_options options = {.output = output};
    return (struct etcdctl){process_start(cluster_etcdctl_argv(etcd, arguments), &options), output};
}

static bool printed(struct etcdctl etcdctl, const char *text)
{
    return strstr(file_text(etcdctl.output), text) != NULL;
}

/* The number that follows `label` in the output, once it has been printed. */
static int64_t printed_number(struct etcdctl etcdctl, const char *label)
{
    WAIT_UNTIL(printed(etcdctl, label));
    return strtoll(strstr(file_text(etcdctl.output), label) + strlen(label), NULL, 10);
}

static void stop_etcdctl(struct etcdctl etcdctl)
{
    ck_assert_int_eq(kill(etcdctl.pid, SIGINT), 0);
    process_wait(etcdctl.pid);
}

static int describe(const lf_request *request, void *text)
{
    *(const char **)text =
        format_text("%s%s %s;", *(const char **)text, lf_request_host(request) ? "ours" : "theirs",
                    lf_request_holds(request) ? "holds" : "waits");
    return 0;
}

START_TEST(etcdctl_lock_and_every_kind_of_lock_take_turns)
{
    lf_client *client = open_client();
    lf_lock *lock = new_lock(client, "job");
    if (_i == 1) {
        ck_assert_ok(lf_lock_set_shared(lock, true));
    } else if (_i == 2) {
        ck_assert_ok(lf_lock_set_permits(lock, 2));
    }
    ck_assert_ok(lf_lock_acquire(lock, 0));
    /* The command tells at which revision etcdctl got the lock, and holds it while `flag` exists.
     */
    const char *flag = format_text("%s/flag", scratch_dir());
    file_set_text(flag, "");
    const char *script = "echo revision=$ETCD_LOCK_REV; while [ -e $0 ]; do sleep 0.02; done";
    const struct etcdctl theirs =
        start_etcdctl(ARGV("lock", "job", "--", "sh", "-c", script, flag));
    WAIT_UNTIL(queue_of("job").count == 2);
    const char *listing = "";
    ck_assert_ok(lf_list_lock(client, "job", describe, &listing));
    ck_assert_str_eq(listing, "ours holds;theirs waits;");

    const int64_t held_at = cluster_revision(etcd);
    ck_assert_ok(lf_lock_release(lock));
    ck_assert_int_gt(printed_number(theirs, "revision="), held_at);
    ck_assert_code(lf_lock_acquire(lock, 0), LF_EBUSY);
    WAIT_UNTIL(queue_of("job").count == 1);
    ck_assert_ok(lf_lock_acquire_async(lock));
    WAIT_UNTIL(queue_of("job").count == 2);
    catch_up(client);
    ck_assert(!lf_lock_held(lock));
    ck_assert_int_eq(remove(flag), 0);
    WAIT_UNTIL(lf_lock_held(lock));
}
END_TEST

START_TEST(candidates_of_both_kinds_succeed_each_other)
{
    lf_client *client = open_client();
    struct event_journal *observer = observe(client, "boss");
    ck_assert_ptr_null(expect(observer, LF_EVENT_LEADER)->value);
    const struct etcdctl first = start_etcdctl(ARGV("elect", "boss", "go-one"));
    const struct journal_record *seen = expect(observer, LF_EVENT_LEADER);
    ck_assert_str_eq(seen->value, "go-one");
    char *value = NULL;
    int64_t token = 0;
    ck_assert_ok(lf_leader_get(client, "boss", &value, NULL, &token));
    ck_assert_str_eq(value, "go-one");
    ck_assert_int_eq(token, seen->token);
    free(value);

    const struct journaled_candidate ours = stand(open_client(), "boss", "c-one");
    expect(ours.journal, LF_EVENT_WAITING);
    const struct etcdctl listener = start_etcdctl(ARGV("elect", "--listen", "boss"));
    const struct etcdctl last = start_etcdctl(ARGV("elect", "-w", "fields", "boss", "go-two"));
    WAIT_UNTIL(printed(listener, "go-one") && printed(first, "go-one"));
    WAIT_UNTIL(queue_of("boss").count == 3);
    catch_up(ours.journal->client);
    ck_assert_uint_eq(journal_count(ours.journal, LF_EVENT_ELECTED), 0);

    stop_etcdctl(first);
    token = expect(ours.journal, LF_EVENT_ELECTED)->token;
    WAIT_UNTIL(printed(listener, "c-one"));
    ck_assert_ok(lf_election_proclaim(ours.election, token, "c-two", 5));
    WAIT_UNTIL(printed(listener, "c-two"));
    const int64_t led_at = cluster_revision(etcd);
    ck_assert_ok(lf_election_resign(ours.election));
    /* etcdctl reads its key as soon as it leads, and prints the revision of that read. */
    ck_assert_int_gt(printed_number(last, "\"Revision\" : "), led_at);
    for (const char *const *next = ARGV("c-one", "c-two", "go-two"); *next; next++) {
        ck_assert_str_eq(expect(observer, LF_EVENT_LEADER)->value, *next);
    }
}
END_TEST

START_TEST(a_lock_of_etcdctl_can_be_broken)
{
    const struct etcdctl theirs = start_etcdctl(ARGV("lock", "job"));
    WAIT_UNTIL(printed(theirs, "job/"));
    lf_client *client = open_client();
    ck_assert_ok(lf_break_now(client, "job", queue_of("job").at[0].create_revision));
    ck_assert_ok(lf_lock_acquire(new_lock(client, "job"), 0));
}
END_TEST

/* This is why etcdctl's revisions and our tokens must not reach the same guard. */
START_TEST(the_revision_of_etcdctl_can_exceed_the_next_holders_token)
{
    lf_lock *first = hold(open_client(), "job");
    const struct etcdctl theirs = start_etcdctl(ARGV("lock", "job", "printenv", "ETCD_LOCK_REV"));
    WAIT_UNTIL(queue_of("job").count == 2);
    struct contender *next = new_contender(STYLE_BLOCKING, "job");
    join_queue(next);
    ck_assert_ok(lf_lock_release(first));
    ck_assert_int_eq(process_wait(theirs.pid), 0);
    ck_assert_ok(outcome(next));
    ck_assert_int_gt(strtoll(file_text(theirs.output), NULL, 10), lf_lock_token(next->lock));
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("etcdctl");
    tcase_add_loop_test(tests, etcdctl_lock_and_every_kind_of_lock_take_turns, 0, 3);
    tcase_add_test(tests, candidates_of_both_kinds_succeed_each_other);
    tcase_add_test(tests, a_lock_of_etcdctl_can_be_broken);
    tcase_add_test(tests, the_revision_of_etcdctl_can_exceed_the_next_holders_token);
    return test_run();
}

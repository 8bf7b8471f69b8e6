/* Running a job once a period. The ticks are given, so no test waits for a clock. */
#include "fixture.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MINUTE INT64_C(60000)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define YEAR (365 * DAY)
#define NOON INT64_C(1800014400000)
#define RECORD ".leasefence/once/job"

static lf_client *client;
static int64_t token;

static void take_lock(void)
{
    client = open_client();
    token = lf_lock_token(hold(client, "job"));
}

static bool runs(int64_t period_ms, int64_t tick)
{
    const int code = lf_once_begin(client, "job", token, period_ms, tick);
    ck_assert_msg(code == 0 || code == LF_EBUSY, "%s", lf_last_error());
    return code == 0;
}

/* Three hosts fire 300 ms apart. */
static int runs_of_three(int64_t period_ms, int64_t tick)
{
    int count = 0;
    for (int64_t host = 0; host < 3; host++) {
        count += runs(period_ms, tick + host * 300);
    }
    return count;
}

START_TEST(ten_ticks_with_jitter_run_once_each)
{
    take_lock();
    for (int64_t i = 0; i < 10; i++) {
        ck_assert_int_eq(runs_of_three(MINUTE, NOON + i * MINUTE + (i % 2 ? -9000 : 9000)), 1);
    }
}
END_TEST

START_TEST(a_short_day_runs_and_a_repeated_hour_does_not)
{
    take_lock();
    ck_assert(runs(DAY, NOON));
    ck_assert(runs(DAY, NOON + 23 * HOUR));
    ck_assert(runs(DAY, NOON + 47 * HOUR));
    ck_assert(!runs(DAY, NOON + 48 * HOUR));
    ck_assert(runs(DAY, NOON + 72 * HOUR));
}
END_TEST

static const int64_t clock_errors[] = {5 * MINUTE, -5 * MINUTE, YEAR, -YEAR};

/* The ticks go on past the time that a fast clock has recorded. */
START_TEST(a_wrong_clock_adds_its_own_runs_and_silences_none)
{
    take_lock();
    for (int64_t tick = NOON; tick < NOON + 9 * MINUTE; tick += MINUTE) {
        if (tick < NOON + 3 * MINUTE) {
            ck_assert(runs(MINUTE, tick + clock_errors[_i]));
        }
        ck_assert_int_eq(runs_of_three(MINUTE, tick), 1);
    }
}
END_TEST

START_TEST(a_wrong_clock_displaces_no_other_start_and_the_record_stays_small)
{
    take_lock();
    ck_assert(runs(MINUTE, NOON));
    for (int64_t i = 0; i < 100; i++) {
        ck_assert(runs(MINUTE, NOON + YEAR + i * MINUTE));
    }
    ck_assert(!runs(MINUTE, NOON));
    ck_assert(!runs(MINUTE, NOON + YEAR + 80 * MINUTE));
    char *record = NULL;
    ck_assert_ok(lf_kv_get(client, NULL, 0, RECORD, &record, NULL));
    size_t starts = 0;
    for (const char *at = record; (at = strstr(at + 1, "tick_unix_ms"));) {
        starts++;
    }
    free(record);
    ck_assert_uint_eq(starts, 64);
}
END_TEST

START_TEST(a_late_host_does_not_repeat_an_earlier_tick)
{
    take_lock();
    for (int64_t i = 0; i < 4; i++) {
        ck_assert(runs(HOUR, NOON + i * HOUR));
    }
    for (int64_t i = 0; i < 4; i++) {
        ck_assert(!runs(HOUR, NOON + i * HOUR + MINUTE));
    }
}
END_TEST

START_TEST(the_last_start_tells_its_host_and_outcome)
{
    take_lock();
    ck_assert_code(lf_once_last(client, "job", NULL, NULL, NULL, NULL), LF_ENOTFOUND);
    ck_assert_code(lf_once_end(client, "job", token, 0), LF_ENOTFOUND);
    ck_assert(runs(DAY, NOON));
    char own_host[HOST_NAME_MAX + 1] = "";
    gethostname(own_host, sizeof own_host - 1);
    char *host = NULL;
    int64_t started_by = 0;
    int status = 0;
    ck_assert_ok(lf_once_last(open_client(), "job", NULL, &started_by, &host, &status));
    ck_assert_str_eq(host, own_host);
    free(host);
    ck_assert_int_eq(started_by, token);
    ck_assert_int_eq(status, -1);
    ck_assert_ok(lf_once_end(client, "job", token, INT_MAX));
    ck_assert_ok(lf_once_last(client, "job", NULL, NULL, NULL, &status));
    ck_assert_int_eq(status, INT_MAX);
    ck_assert(!runs(DAY, NOON));
}
END_TEST

START_TEST(a_stale_token_or_a_bad_argument_changes_nothing)
{
    take_lock();
    ck_assert_code(lf_once_begin(client, "job", token + 1, DAY, NOON), LF_ESTALE);
    ck_assert_code(lf_once_begin(client, "job", 0, DAY, NOON), LF_EINVAL);
    ck_assert_code(lf_once_begin(client, NULL, token, DAY, NOON), LF_EINVAL);
    ck_assert_code(lf_once_begin(NULL, "job", token, DAY, NOON), LF_EINVAL);
    ck_assert_code(lf_once_begin(client, "job", token, 0, NOON), LF_EINVAL);
    ck_assert_code(lf_once_begin(client, "job", token, DAY, INT64_MAX), LF_EINVAL);
    ck_assert_code(lf_once_begin(client, "job", token, DAY, NOON / 1000), LF_EINVAL);
    ck_assert(runs(DAY, NOON));
    ck_assert_code(lf_once_end(client, "job", token, -1), LF_EINVAL);
    ck_assert_code(lf_once_end(client, "job", token + 1, 0), LF_ESTALE);
    ck_assert_code(lf_once_clear(client, "job", token + 1), LF_ESTALE);
    ck_assert(!runs(DAY, NOON));
}
END_TEST

START_TEST(a_damaged_record_is_refused_until_it_is_cleared)
{
    static const char *const damaged[] = {"", "text", "{\"leasefence\":2,\"starts\":[]}",
                                          "{\"leasefence\":1,\"starts\":[{}]}"};
    take_lock();
    for (size_t i = 0; i < sizeof damaged / sizeof *damaged; i++) {
        ck_assert_ok(lf_kv_put(client, "job", token, RECORD, damaged[i], strlen(damaged[i])));
        ck_assert_code(lf_once_begin(client, "job", token, DAY, NOON), LF_ECORRUPT);
        ck_assert_ok(lf_once_clear(client, "job", token));
        ck_assert(runs(DAY, NOON));
    }
}
END_TEST

START_TEST(a_start_whose_write_is_in_doubt_runs_once)
{
    const struct remote remote = open_remote(NULL);
    client = remote.client;
    token = lf_lock_token(hold(client, "job"));
    proxy_set_trap(remote.link,
                   (struct proxy_trap){_i ? PROXY_CUT_REPLY : PROXY_STEAL_REQUEST, PROXY_RPC_TXN,
                                       "{\"leasefence\":1,\"starts", 1});
    ck_assert(runs(DAY, NOON));
    ck_assert_int_eq(proxy_counts(remote.link).trapped, 1);
    proxy_heal(remote.link);
    ck_assert(!runs(DAY, NOON));
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("once");
    tcase_add_test(tests, ten_ticks_with_jitter_run_once_each);
    tcase_add_test(tests, a_short_day_runs_and_a_repeated_hour_does_not);
    tcase_add_loop_test(tests, a_wrong_clock_adds_its_own_runs_and_silences_none, 0,
                        sizeof clock_errors / sizeof *clock_errors);
    tcase_add_test(tests, a_wrong_clock_displaces_no_other_start_and_the_record_stays_small);
    tcase_add_test(tests, a_late_host_does_not_repeat_an_earlier_tick);
    tcase_add_test(tests, the_last_start_tells_its_host_and_outcome);
    tcase_add_test(tests, a_stale_token_or_a_bad_argument_changes_nothing);
    tcase_add_test(tests, a_damaged_record_is_refused_until_it_is_cleared);
    tcase_add_loop_test(tests, a_start_whose_write_is_in_doubt_runs_once, 0, 2);
    return test_run();
}

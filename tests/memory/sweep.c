#include "sweep.h"

#include "guard/common.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Processes that run a scenario side by side. A run mostly waits out the client's retry delay. */
#define WORKERS 12

/* Fewer than this in a run would mean that the wrapping does not work. */
#define ALLOCATIONS_MIN 4

/* One failure finds most faults. Several in a row also reach what the error handling allocates. */
static const int failures_in_a_row[] = {1, 4};

static struct {
    const char *name;
    int successes;
    int failures;
    int excused;
} current;

void sweep_fail(const char *file, int line, const char *what, const char *error)
{
    allocator_set_armed(false);
    harness_fail("%s:%d: %s, with %d allocations failing after %d: %s %s", file, line, current.name,
                 current.failures, current.successes, what, error);
}

void sweep_excuse(const char *file, int line, const char *what, int code, const char *error)
{
    const bool clear = strstr(error, "memory") || strstr(error, "out of file descriptors");
    if (code >= 0 || !clear || ++current.excused > allocator_failures()) {
        sweep_fail(file, line, what, code == 0 ? "gave 0" : error);
    }
}

void note_event(const lf_event *event, void *inbox)
{
    struct inbox *to = inbox;
    const char *value = lf_event_value(event, NULL);
    to->seen[lf_event_get_type(event)] = true;
    to->token = lf_event_token(event);
    snprintf(to->value, sizeof to->value, "%s", value ? value : "");
    if (lf_event_code(event) != 0) {
        to->code = lf_event_code(event);
        snprintf(to->error, sizeof to->error, "%s", lf_last_error());
    }
}

static bool take(struct inbox *inbox, lf_event_type type)
{
    const bool seen = inbox->seen[type];
    inbox->seen[type] = false;
    return seen;
}

static bool has_failed(struct inbox *inbox)
{
    const bool failed = take(inbox, LF_EVENT_FAILED);
    if (failed) {
        sweep_excuse(__FILE__, __LINE__, "LF_EVENT_FAILED", inbox->code, inbox->error);
    }
    return failed;
}

bool await_event(lf_client *client, struct inbox *inbox, lf_event_type type)
{
    for (const int64_t began = now_ms(); !take(inbox, type);) {
        if (has_failed(inbox)) {
            return false;
        }
        EXPECT(now_ms() - began < PATIENCE_MS);
        EXPECT(lf_client_dispatch(client, 100) == 0);
    }
    return true;
}

bool await_queue(const struct sweep_fixture *fixture, lf_client *client, struct inbox *inbox,
                 int length)
{
    for (const int64_t began = now_ms(); !has_failed(inbox);) {
        allocator_spare_this_thread(true);
        const int count = cluster_count(fixture->cluster, format_text("%s/", fixture->name));
        allocator_spare_this_thread(false);
        if (count == length) {
            return true;
        }
        EXPECT(now_ms() - began < PATIENCE_MS);
        EXPECT(lf_client_dispatch(client, 2) == 0);
    }
    return false;
}

lf_lock *new_lock(lf_client *client, const char *name)
{
    lf_lock *lock = NULL;
    PERSIST(lf_lock_new(client, name, &lock));
    return lock;
}

lf_lock *hold_lock(lf_client *client, const char *name)
{
    lf_lock *lock = new_lock(client, name);
    PERSIST(lf_lock_acquire(lock, PATIENCE_MS));
    return lock;
}

static void begin_run(const char *name, int successes, int failures)
{
    current.name = name;
    current.successes = successes;
    current.failures = failures;
    current.excused = 0;
    allocator_plan(successes, failures);
    allocator_set_armed(true);
}

static const struct cluster *cluster;
static const struct cluster *secure_cluster;

static void start_clusters(void)
{
    cluster = cluster_start(NULL);
    secure_cluster =
        cluster_start(&(struct cluster_options){.tls = true, .auth = CLUSTER_AUTH_SIMPLE});
}

static struct sweep_fixture open_fixture(const char *name)
{
    current.name = name;
    struct sweep_fixture fixture = {.cluster = cluster,
                                    .secure_cluster = secure_cluster,
                                    .name = name,
                                    .second = format_text("%s-second", name),
                                    .key = format_text("%s-key", name)};
    EXPECT(lf_config_new(&fixture.config) == 0);
    EXPECT(lf_config_set(fixture.config, "endpoints", cluster->endpoints) == 0);
    EXPECT(lf_config_set(fixture.config, "transport", test_transport()) == 0);
    /* So long that only the client can have removed a key that is gone. */
    EXPECT(lf_config_set(fixture.config, "ttl", "10m") == 0);
    EXPECT(lf_client_open(fixture.config, &fixture.client) == 0);
    EXPECT(lf_client_open(fixture.config, &fixture.rival) == 0);
    return fixture;
}

static void close_fixture(const struct sweep_fixture *fixture)
{
    for (const int64_t began = now_ms(); cluster_count(cluster, fixture->name) != 0; sleep_ms(2)) {
        EXPECT(now_ms() - began < PATIENCE_MS);
    }
    lf_client_close(fixture->rival);
    lf_client_close(fixture->client);
    lf_config_free(fixture->config);
}

static const struct sweep_scenario {
    const char *name;
    void (*run)(struct sweep_fixture *fixture);
} scenarios[] = {
    {"open", scenario_open},
    {"exclusive", scenario_exclusive},
    {"handover", scenario_handover},
    {"giving-up", scenario_giving_up},
    {"shared", scenario_shared_and_counted},
    {"names", scenario_several_names_and_reentry},
    {"loss", scenario_renewal_and_loss},
    {"close", scenario_close},
    {"election", scenario_election},
    {"observer", scenario_observer},
    {"keys", scenario_fenced_keys},
    {"state", scenario_state},
    {"operator", scenario_operator},
    {"reap", scenario_reap},
};

/* Present if LeakSanitizer is, which _exit would pass by. */
void __lsan_do_leak_check(void) __attribute__((weak));

/* Takes every WORKERS-th allocation, until a run ends before its turn. */
static _Noreturn void work(const struct sweep_scenario *scenario, int failures, int first)
{
    int successes = first;
    do {
        struct sweep_fixture fixture =
            open_fixture(format_text("%s.%d.%d.", scenario->name, failures, successes));
        begin_run(scenario->name, successes, failures);
        scenario->run(&fixture);
        allocator_set_armed(false);
        close_fixture(&fixture);
        EXPECT(allocator_failures() > 0 || successes >= ALLOCATIONS_MIN);
        successes += WORKERS;
    } while (allocator_failures() > 0);
    if (__lsan_do_leak_check) {
        __lsan_do_leak_check();
    }
    _exit(0);
}

START_TEST(the_client_survives_each_failed_allocation)
{
    const struct sweep_scenario *scenario = &scenarios[_i / 2];
    pid_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = process_fork();
        if (workers[i] == 0) {
            work(scenario, failures_in_a_row[_i % 2], i);
        }
    }
    int failed = 0;
    for (int i = 0; i < WORKERS; i++) {
        failed += process_wait_long(workers[i]) != 0;
    }
    ck_assert_msg(failed == 0, "the scenario \"%s\" failed in %d workers", scenario->name, failed);
}
END_TEST

START_TEST(the_guards_survive_each_failed_allocation)
{
    int successes = 0;
    do {
        enter_new_directory();
        const int descriptors = count_descriptors();
        begin_run(_i / 2 ? "gate" : "file", successes++, failures_in_a_row[_i % 2]);
        (_i / 2 ? scenario_gate : scenario_file_guard)();
        allocator_set_armed(false);
        ck_assert_int_eq(count_descriptors(), descriptors);
        ck_assert_str_eq(tree(), _i / 2 ? "gate gate/marks " : "data ");
    } while (allocator_failures() > 0);
    ck_assert_int_gt(successes, ALLOCATIONS_MIN);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("client");
    tcase_add_unchecked_fixture(tests, start_clusters, NULL);
    tcase_add_loop_test(tests, the_client_survives_each_failed_allocation, 0,
                        2 * sizeof scenarios / sizeof *scenarios);
    tests = test_case("guards");
    tcase_add_loop_test(tests, the_guards_survive_each_failed_allocation, 0, 4);
    return test_run();
}

#include "testbed.h"

#include "harness/process.h"
#include "harness/support.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

static void start_stores(struct testbed *testbed)
{
    testbed->directory = scratch_dir();
    file_set_text(format_text("%s/" REGISTER_FILE, testbed->directory), "0");

    testbed->postgres = postgres_start();
    postgres_run(&testbed->postgres, "CREATE ROLE worker LOGIN;"
                                     "CREATE TABLE register AS SELECT 0::bigint AS value;"
                                     "GRANT SELECT, UPDATE ON register TO worker");
    if (testbed->variant != VARIANT_UNGUARDED) {
        postgres_install_guard(&testbed->postgres, "postgres");
        postgres_run(&testbed->postgres,
                     format_text("GRANT USAGE ON SCHEMA leasefence TO worker;"
                                 "UPDATE leasefence.settings SET bound = '300ms';"
                                 "SELECT leasefence.protect('register', '%s')",
                                 store_names[STORE_TABLE]));
    }
}

void testbed_start(struct testbed *testbed)
{
    start_stores(testbed);
    /* Compaction bounds etcd's size, and takes revisions away from under the clients. */
    const char *const *flags =
        argv_join(ARGV("--auto-compaction-mode=periodic", "--auto-compaction-retention=5s",
                       "--snapshot-count=2000"),
                  NULL);
    testbed->cluster = cluster_start(
        &(struct cluster_options){.members = MEMBERS, .peer_proxies = true, .flags = flags});
    for (int worker = 0; worker < WORKERS; worker++) {
        for (int member = 0; member < MEMBERS; member++) {
            testbed->links[worker][member] = proxy_start(testbed->cluster->members[member].port);
        }
        file_set_text(format_text("%s/%s.log", testbed->output, actor_names[worker]), "");
        testbed_start_worker(testbed, worker);
    }
}

void testbed_start_worker(struct testbed *testbed, int worker)
{
    const char *endpoints = "";
    for (int i = 0; i < MEMBERS; i++) {
        endpoints = format_text("%s%s%s", endpoints, i ? "," : "",
                                proxy_endpoint(testbed->links[worker][(worker + i) % MEMBERS]));
    }
    const char *const program = TEST_BUILD_DIR "/tests/faults/worker";
    const char *const argv[ARGUMENTS + 1] = {
        program,
        [ARGUMENT_ACTOR] = format_text("%d", worker),
        [ARGUMENT_SERIAL] = format_text("%d", ++testbed->workers_started),
        [ARGUMENT_SEED] = format_text("%" PRIu64, testbed->seed),
        [ARGUMENT_VARIANT] = format_text("%d", (int)testbed->variant),
        [ARGUMENT_HISTORY] = testbed->history,
        [ARGUMENT_DIRECTORY] = testbed->directory,
        [ARGUMENT_CONNINFO] = postgres_conninfo(&testbed->postgres, "worker")};
    /* A release need not have been built with gRPC. */
    const bool released = testbed->released && worker == WORKERS - 1;
    const struct process_options options = {
        .output = format_text("%s/%s.log", testbed->output, actor_names[worker]),
        .environment =
            ARGV(format_text("LEASEFENCE_ENDPOINTS=%s", endpoints),
                 format_text("LEASEFENCE_TTL=%" PRId64 "ms", TTL_MS),
                 format_text("LEASEFENCE_TRANSPORT=%s", released ? "gateway" : testbed->transport),
                 released ? format_text("LD_LIBRARY_PATH=%s", testbed->released) : NULL)};
    testbed->workers[worker] = process_start(argv, &options);
}

static void record_death(int worker, int status)
{
    history_note(worker, EVENT_ERROR,
                 format_text("ended with status %d; see %s.log", status, actor_names[worker]));
}

void testbed_replace_dead_workers(struct testbed *testbed)
{
    for (int worker = 0; worker < WORKERS; worker++) {
        if (!process_alive(testbed->workers[worker])) {
            record_death(worker, process_wait(testbed->workers[worker]));
            testbed_start_worker(testbed, worker);
        }
    }
}

static void stop_workers(const struct testbed *testbed)
{
    for (int worker = 0; worker < WORKERS; worker++) {
        kill(testbed->workers[worker], SIGTERM);
    }
    const int64_t limit = now_ms() + PATIENCE_MS;
    for (int worker = 0; worker < WORKERS; worker++) {
        const pid_t pid = testbed->workers[worker];
        while (process_alive(pid) && now_ms() < limit) {
            sleep_ms(20);
        }
        if (process_alive(pid)) {
            history_note(worker, EVENT_ERROR, "did not end when it was asked to");
            process_kill(pid);
            continue;
        }
        const int status = process_wait(pid);
        if (status != 0) {
            record_death(worker, status);
        }
    }
}

void testbed_finish(struct testbed *testbed)
{
    stop_workers(testbed);
    const char *const values[STORES] = {
        [STORE_FILE] = file_text(format_text("%s/" REGISTER_FILE, testbed->directory)),
        [STORE_TABLE] = postgres_run(&testbed->postgres, "SELECT value FROM register")};
    for (enum store_id store = 0; store < STORES; store++) {
        history_record((struct history_event){.actor = ACTOR_RUN,
                                              .kind = EVENT_FINAL,
                                              .store = store,
                                              .value = strtoll(values[store], NULL, 10)});
    }
    cluster_stop(testbed->cluster);
    for (int member = 0; member < MEMBERS; member++) {
        process_run(ARGV("cp", "--", testbed->cluster->members[member].log, testbed->output), NULL);
    }
}

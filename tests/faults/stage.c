#include "stage.h"

#include "harness/process.h"
#include "harness/support.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

static void start_stores(struct stage *stage)
{
    stage->directory = scratch_dir();
    file_set_text(format_text("%s/" REGISTER_FILE, stage->directory), "0");

    stage->postgres = postgres_start();
    postgres_run(&stage->postgres, "CREATE ROLE worker LOGIN;"
                                   "CREATE TABLE register AS SELECT 0::bigint AS value;"
                                   "GRANT SELECT, UPDATE ON register TO worker");
    if (stage->variant != VARIANT_UNGUARDED) {
        postgres_install_guard(&stage->postgres, "postgres");
        postgres_run(&stage->postgres, format_text("GRANT USAGE ON SCHEMA leasefence TO worker;"
                                                   "UPDATE leasefence.settings SET bound = '300ms';"
                                                   "SELECT leasefence.protect('register', '%s')",
                                                   store_names[STORE_TABLE]));
    }
}

void stage_start(struct stage *stage)
{
    start_stores(stage);
    /* Compaction bounds etcd's size, and takes revisions away from under the clients. */
    const char *const *flags =
        argv_join(ARGV("--auto-compaction-mode=periodic", "--auto-compaction-retention=5s",
                       "--snapshot-count=2000"),
                  NULL);
    stage->cluster = cluster_start(
        &(struct cluster_options){.members = MEMBERS, .peer_proxies = true, .flags = flags});
    for (int worker = 0; worker < WORKERS; worker++) {
        for (int member = 0; member < MEMBERS; member++) {
            stage->links[worker][member] = proxy_start(stage->cluster->members[member].port);
        }
        file_set_text(format_text("%s/%s.log", stage->output, actor_names[worker]), "");
        stage_start_worker(stage, worker);
    }
}

void stage_start_worker(struct stage *stage, int worker)
{
    const char *endpoints = "";
    for (int i = 0; i < MEMBERS; i++) {
        endpoints = format_text("%s%s%s", endpoints, i ? "," : "",
                                proxy_endpoint(stage->links[worker][(worker + i) % MEMBERS]));
    }
    const char *const program = TEST_BUILD_DIR "/tests/faults/worker";
    const char *const argv[ARGUMENTS + 1] = {
        program,
        [ARGUMENT_ACTOR] = format_text("%d", worker),
        [ARGUMENT_SERIAL] = format_text("%d", ++stage->workers_started),
        [ARGUMENT_SEED] = format_text("%" PRIu64, stage->seed),
        [ARGUMENT_VARIANT] = format_text("%d", (int)stage->variant),
        [ARGUMENT_HISTORY] = stage->history,
        [ARGUMENT_DIRECTORY] = stage->directory,
        [ARGUMENT_CONNINFO] = postgres_conninfo(&stage->postgres, "worker")};
    const struct process_options options = {
        .output = format_text("%s/%s.log", stage->output, actor_names[worker]),
        .environment = ARGV(format_text("LEASEFENCE_ENDPOINTS=%s", endpoints),
                            format_text("LEASEFENCE_TTL=%" PRId64 "ms", TTL_MS),
                            format_text("LEASEFENCE_TRANSPORT=%s", stage->transport))};
    stage->workers[worker] = process_start(argv, &options);
}

static void record_death(int worker, int status)
{
    history_note(worker, EVENT_ERROR,
                 format_text("ended with status %d; see %s.log", status, actor_names[worker]));
}

void stage_replace_dead_workers(struct stage *stage)
{
    for (int worker = 0; worker < WORKERS; worker++) {
        if (!process_alive(stage->workers[worker])) {
            record_death(worker, process_wait(stage->workers[worker]));
            stage_start_worker(stage, worker);
        }
    }
}

static void stop_workers(const struct stage *stage)
{
    for (int worker = 0; worker < WORKERS; worker++) {
        kill(stage->workers[worker], SIGTERM);
    }
    const int64_t limit = now_ms() + PATIENCE_MS;
    for (int worker = 0; worker < WORKERS; worker++) {
        const pid_t pid = stage->workers[worker];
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

void stage_finish(struct stage *stage)
{
    stop_workers(stage);
    const char *const values[STORES] = {
        [STORE_FILE] = file_text(format_text("%s/" REGISTER_FILE, stage->directory)),
        [STORE_TABLE] = postgres_run(&stage->postgres, "SELECT value FROM register")};
    for (enum store store = 0; store < STORES; store++) {
        history_record((struct event){.actor = ACTOR_RUN,
                                      .kind = EVENT_FINAL,
                                      .store = store,
                                      .value = strtoll(values[store], NULL, 10)});
    }
    cluster_stop(stage->cluster);
    for (int member = 0; member < MEMBERS; member++) {
        process_run(ARGV("cp", "--", stage->cluster->members[member].log, stage->output), NULL);
    }
}

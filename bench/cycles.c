#include "cycles.h"

#include "common.h"
#include "entrant.h"
#include "harness/support.h"
#include "history.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define WARM_UP_MS 300

/* Once, so that the JVMs of Curator and ZooKeeper have compiled their hot paths. */
#define JVM_WARM_UP_MS 20000

struct shape {
    int clients;
    int threads;
    int locks;
    bool async;
};

static const struct shape shapes[CYCLE_WORKLOADS] = {
    [ONE_THREAD] = {.clients = 1, .threads = 1, .locks = 1},
    [ASYNC_RELEASE] = {.clients = 1, .threads = 1, .locks = 1, .async = true},
    [OWN_LOCKS] = {.clients = 1, .threads = 64, .locks = 64},
    [FEW_CLIENTS] = {.clients = 8, .threads = 8, .locks = 1},
    [MANY_CLIENTS] = {.clients = 64, .threads = 64, .locks = 1},
    [MANY_THREADS] = {.clients = 1, .threads = 64, .locks = 1},
};

static struct history read_history(struct child *worker, struct shape shape)
{
    struct history history = {0};
    for (const char *line; strcmp(line = child_expect(worker, ""), "done") != 0;) {
        struct hold hold = {.thread = take_number(&line)};
        hold.lock = hold.thread % shape.locks;
        hold.token = take_number(&line);
        hold.began_ns = take_number(&line);
        hold.ended_ns = take_number(&line);
        history_add(&history, hold);
    }
    return history;
}

static size_t fewest_turns(const struct history *history, struct window window, int threads)
{
    size_t fewest = SIZE_MAX;
    for (int thread = 0; thread < threads; thread++) {
        const size_t turns = history_turns(history, window, thread);
        fewest = turns < fewest ? turns : fewest;
    }
    return fewest;
}

static void run(struct entrant entrant, int contender, int workload, int64_t measured_ms,
                struct result *result)
{
    static int runs;
    const struct shape shape = shapes[workload];
    const char *what =
        format_text("%s: %s", workloads[workload].title, contenders[contender].title);
    child_send(entrant.worker,
               format_text("run%d %d %d %d %d %d %" PRId64, ++runs, shape.clients, shape.threads,
                           shape.locks, shape.async, WARM_UP_MS, measured_ms));
    child_expect(entrant.worker, "started");
    sleep_ms(WARM_UP_MS);
    double client_us = -processor_us_of(entrant.worker->pid);
    double server_us = -processor_us_of(entrant.server);
    sleep_ms(measured_ms);
    client_us += processor_us_of(entrant.worker->pid);
    server_us += processor_us_of(entrant.server);

    struct history history = read_history(entrant.worker, shape);
    const struct window window = {WARM_UP_MS * NS_PER_MS, (WARM_UP_MS + measured_ms) * NS_PER_MS};
    const char *fault = history_check(&history, contender != REDIS);
    const double cycles = (double)history_turns(&history, window, -1);
    if (fault || cycles == 0) {
        errx(EXIT_FAILURE, "%s: %s", what, fault ? fault : "no cycle in the measured time");
    }
    const double rate = cycles * 1e3 / (double)measured_ms;
    fprintf(stderr, "%s: %s cycles/s\n", what, number_text(rate));
    if (result) {
        series_add(&result->rates, rate);
        series_add(&result->client_us, client_us / cycles);
        series_add(&result->server_us, server_us / cycles);
    }
    if (result && shape.threads > shape.locks) {
        const double fewest = (double)fewest_turns(&history, window, shape.threads);
        series_add(&result->least_shares, 100 * fewest * shape.threads / cycles);
        history_gaps(&history, window, &result->gaps_ms);
    }
    history_free(&history);
}

/* A workload's target may be set against the row above it, which Go then has to run. */
static bool is_planned(const struct plan *plan, int workload, int contender)
{
    if (!plan->contenders[contender]) {
        return false;
    }
    if (contender < TRANSPORTS) {
        return plan->workloads[workload];
    }
    const bool needed_below = contender == GO && workload + 1 < CYCLE_WORKLOADS &&
                              plan->workloads[workload + 1] &&
                              baseline_of(workload + 1) == workload;
    return !shapes[workload].async && (plan->workloads[workload] || needed_below);
}

void measure_cycles(const struct plan *plan, const struct cluster *etcd)
{
    static struct results results;
    struct entrant entrants[CONTENDERS] = {0};
    for (int contender = 0; contender < CONTENDERS; contender++) {
        if (plan->contenders[contender]) {
            entrants[contender] = entrant_start((enum contender)contender, etcd);
        }
    }
    if (plan->contenders[CURATOR]) {
        fputs("Warming up Curator and ZooKeeper\n", stderr);
        run(entrants[CURATOR], CURATOR, OWN_LOCKS, JVM_WARM_UP_MS / 2, NULL);
        run(entrants[CURATOR], CURATOR, FEW_CLIENTS, JVM_WARM_UP_MS / 2, NULL);
    }
    for (int round = 0; round < plan->rounds; round++) {
        fprintf(stderr, "Round %d of %d\n", round + 1, plan->rounds);
        for (int workload = 0; workload < CYCLE_WORKLOADS; workload++) {
            for (int turn = 0; turn < CONTENDERS; turn++) {
                const int contender = (turn + round) % CONTENDERS;
                if (is_planned(plan, workload, contender)) {
                    run(entrants[contender], contender, workload, plan->measured_ms,
                        &results.of[workload][contender]);
                }
            }
        }
    }
    for (int contender = 0; contender < CONTENDERS; contender++) {
        if (plan->contenders[contender]) {
            entrant_stop(entrants[contender], etcd);
        }
    }
    cycles_report(plan, &results);
}

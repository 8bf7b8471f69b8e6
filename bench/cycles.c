#include "cycles.h"

#include "common.h"
#include "harness/keys.h"
#include "harness/support.h"
#include "hold-log.h"
#include "worker-process.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Once, so that the JVMs of Curator and ZooKeeper have compiled their hot paths. */
#define JVM_WARM_UP_MS 20000

/* Workloads with the same setup share a cluster, and take turns in each round. */
enum setup_id {
    LOCAL, /* the only one that Curator and Redis run in */
    NEAR,
    FAR,
    SALE,
    LONG_QUEUE,
    SETUPS
};

static const struct etcd_setup {
    int members;
    int round_trip_ms; /* between a client and each member */
    int warm_up_ms;    /* long enough for a queue to form */
    int length;        /* of the measured time, as a multiple of --seconds */
    bool at_once;      /* the libraries run at the same time, as they do little but wait */
} setups[SETUPS] = {
    [LOCAL] = {.members = 1, .warm_up_ms = 300, .length = 1},
    [NEAR] = {.members = 3, .round_trip_ms = 2, .warm_up_ms = 300, .length = 1},
    [FAR] = {.members = 3, .round_trip_ms = 50, .warm_up_ms = 500, .length = 2, .at_once = true},
    [SALE] = {.members = 1, .round_trip_ms = 50, .warm_up_ms = 800, .length = 3, .at_once = true},
    [LONG_QUEUE] = {.members = 1, .warm_up_ms = 500, .length = 1},
};

static const struct cycle_shape {
    enum setup_id setup;
    int clients;
    int threads;
    int locks;
    int wait_ms; /* 0 is no limit */
    bool async;
} shapes[CYCLE_WORKLOADS] = {
    [ONE_THREAD] = {LOCAL, .clients = 1, .threads = 1, .locks = 1},
    [ASYNC_RELEASE] = {LOCAL, .clients = 1, .threads = 1, .locks = 1, .async = true},
    [OWN_LOCKS] = {LOCAL, .clients = 1, .threads = 64, .locks = 64},
    [CLIENTS_8] = {LOCAL, .clients = 8, .threads = 8, .locks = 1},
    [CLIENTS_64] = {LOCAL, .clients = 64, .threads = 64, .locks = 1},
    [THREADS_64] = {LOCAL, .clients = 1, .threads = 64, .locks = 1},
    [NEAR_ONE_THREAD] = {NEAR, .clients = 1, .threads = 1, .locks = 1},
    [NEAR_CLIENTS_8] = {NEAR, .clients = 8, .threads = 8, .locks = 1},
    [FAR_ONE_THREAD] = {FAR, .clients = 1, .threads = 1, .locks = 1},
    [FAR_CLIENTS_8] = {FAR, .clients = 8, .threads = 8, .locks = 1},
    [SALE_LONG] = {SALE, .clients = 1, .threads = 24, .locks = 1, .wait_ms = 3000},
    [SALE_SHORT] = {SALE, .clients = 1, .threads = 24, .locks = 1, .wait_ms = 300},
    [SALE_CLIENTS_LONG] = {SALE, .clients = 4, .threads = 24, .locks = 1, .wait_ms = 3000},
    [SALE_CLIENTS_SHORT] = {SALE, .clients = 4, .threads = 24, .locks = 1, .wait_ms = 300},
    [CLIENTS_1000] = {LONG_QUEUE, .clients = 1000, .threads = 1000, .locks = 1},
};

/* One workload on one library, once. */
struct cycle_run {
    enum workload workload;
    enum library library;
    struct worker_process worker;
    int64_t measured_ms;
    double client_us; /* processor time in the measured part; 0 if it is not known */
    double server_us;
};

static struct cycle_results results;

static const struct etcd_setup *setup_of(const struct cycle_run *run)
{
    return &setups[shapes[run->workload].setup];
}

static const char *fresh_name(void)
{
    static int names;
    return format_text("run%d", ++names);
}

static void start_run(const struct cycle_run *run, const char *name)
{
    const struct cycle_shape *shape = &shapes[run->workload];
    child_send(run->worker.child,
               format_text("%s %d %d %d %d %d %d %" PRId64, name, shape->clients, shape->threads,
                           shape->locks, shape->async, shape->wait_ms, setup_of(run)->warm_up_ms,
                           run->measured_ms));
}

/* Until etcd uses less than 40% of a core, or for eight seconds. */
static void await_quiet(const struct cluster *etcd)
{
    const int64_t limit = now_ms() + 8000;
    double before_us;
    do {
        before_us = processor_us_of(etcd->members[0].pid);
        sleep_ms(250);
    } while (processor_us_of(etcd->members[0].pid) - before_us > 100000 && now_ms() < limit);
}

/* A long queue takes seconds to form, which is no part of a hand-over. So a key of the benchmark's
 * own holds the lock until every thread waits, and etcd has answered their reads. */
static void start_run_with_full_queue(const struct cycle_run *run, const struct cluster *etcd)
{
    const char *name = fresh_name();
    const char *queue = format_text("%s-0/", name);
    const int64_t lease = cluster_grant(etcd, 0, 600);
    cluster_put(etcd, format_text("%s%" PRIx64, queue, lease), "", lease);
    start_run(run, name);
    child_expect(run->worker.child, "started");
    WAIT_FOR_COUNT(cluster_count(etcd, queue), shapes[run->workload].threads + 1);
    await_quiet(etcd);
    cluster_revoke(etcd, lease);
}

static double server_us(const struct cycle_run *run, const struct cluster *etcd)
{
    if (run->worker.server) {
        return processor_us_of(run->worker.server);
    }
    double sum = 0;
    for (int i = 0; i < etcd->size; i++) {
        sum += processor_us_of(etcd->members[i].pid);
    }
    return sum;
}

/* Call it as the warm-up begins. */
static void time_processors(struct cycle_run *run, const struct cluster *etcd)
{
    sleep_ms(setup_of(run)->warm_up_ms);
    const double client_before = processor_us_of(run->worker.child->pid);
    const double server_before = server_us(run, etcd);
    sleep_ms(run->measured_ms);
    run->client_us = processor_us_of(run->worker.child->pid) - client_before;
    run->server_us = server_us(run, etcd) - server_before;
}

static struct hold_log read_log(const struct cycle_run *run, struct series *timeouts_ms)
{
    static const char timeout[] = "timeout";
    struct hold_log log = {0};
    for (const char *line; strcmp(line = child_expect(run->worker.child, ""), "done") != 0;) {
        if (strncmp(line, timeout, strlen(timeout)) == 0) {
            line += strlen(timeout);
            series_add(timeouts_ms, (double)take_number(&line) / (double)NS_PER_MS);
            continue;
        }
        struct timed_hold hold = {.thread = take_number(&line)};
        hold.lock = hold.thread % shapes[run->workload].locks;
        hold.token = take_number(&line);
        hold.asked_ns = take_number(&line);
        hold.began_ns = take_number(&line);
        hold.ended_ns = take_number(&line);
        hold_log_add(&log, hold);
    }
    return log;
}

static size_t fewest_turns(const struct hold_log *log, struct time_window window, int threads)
{
    size_t fewest = SIZE_MAX;
    for (int thread = 0; thread < threads; thread++) {
        const size_t turns = hold_log_turns(log, window, thread);
        fewest = turns < fewest ? turns : fewest;
    }
    return fewest;
}

/* Waits for the worker's log, checks it, and adds to the figures. */
static void finish_run(const struct cycle_run *run, struct cycle_figures *figures)
{
    const struct cycle_shape *shape = &shapes[run->workload];
    const char *what =
        format_text("%s: %s", workloads[run->workload].title, libraries[run->library].title);
    struct hold_log log = read_log(run, &figures->timeouts_ms);
    const char *breach = hold_log_check(&log, run->library != REDIS);
    if (breach) {
        errx(EXIT_FAILURE, "%s: %s", what, breach);
    }
    const int64_t from_ns = hold_log_first_ns(&log) + setup_of(run)->warm_up_ms * NS_PER_MS;
    const struct time_window window = {from_ns, from_ns + run->measured_ms * NS_PER_MS};
    const double cycles = (double)hold_log_turns(&log, window, -1);
    const double rate = cycles * 1e3 / (double)run->measured_ms;
    fprintf(stderr, "%s: %s cycles/s\n", what, number_text(rate));
    series_add(&figures->rates, rate);
    hold_log_times(&log, window, &figures->acquires_ms, &figures->gaps_ms);
    if (cycles > 0 && run->client_us > 0) {
        series_add(&figures->client_us, run->client_us / cycles);
        series_add(&figures->server_us, run->server_us / cycles);
    }
    if (shape->threads == shape->locks) {
        series_free(&figures->gaps_ms);               /* nobody was waiting */
    } else if (shape->setup == LOCAL && cycles > 0) { /* elsewhere a thread has too few turns */
        const double fewest = (double)fewest_turns(&log, window, shape->threads);
        series_add(&figures->least_shares, 100 * fewest * shape->threads / cycles);
    }
    hold_log_free(&log);
}

static bool is_planned(const struct bench_plan *plan, int workload, int library)
{
    if (!plan->libraries[library] || (library > GO && shapes[workload].setup != LOCAL)) {
        return false;
    }
    if (workload == CLIENTS_1000 && !plan_runs_largest(plan, (enum library)library)) {
        return false;
    }
    if (library < LEASEFENCE_LIBRARIES) {
        return plan->workloads[workload];
    }
    const bool for_async = plan->workloads[ASYNC_RELEASE] && library == GO &&
                           workload == peers_workload(ASYNC_RELEASE);
    return for_async || (plan->workloads[workload] && !shapes[workload].async);
}

static bool needs_worker(const struct bench_plan *plan, enum setup_id setup, int library)
{
    for (int workload = 0; workload < CYCLE_WORKLOADS; workload++) {
        if (shapes[workload].setup == setup && is_planned(plan, workload, library)) {
            return true;
        }
    }
    return false;
}

/* Each round starts with another library. */
static void run_workload(const struct bench_plan *plan, enum workload workload, int round,
                         const struct worker_process *workers, const struct cluster *etcd)
{
    const struct etcd_setup *setup = &setups[shapes[workload].setup];
    struct cycle_run runs[LIBRARIES];
    int count = 0;
    for (enum library library = 0; library < LIBRARIES; library++) {
        if (is_planned(plan, (int)workload, (int)library)) {
            runs[count++] = (struct cycle_run){workload, library, workers[library],
                                               .measured_ms = plan->measured_ms * setup->length};
        }
    }
    for (int i = 0; setup->at_once && i < count; i++) {
        start_run(&runs[i], fresh_name());
    }
    for (int i = 0; i < count; i++) {
        struct cycle_run *run = &runs[(i + round) % count];
        if (setup->at_once) {
            child_expect(run->worker.child, "started");
        } else if (shapes[workload].setup == LONG_QUEUE) {
            start_run_with_full_queue(run, etcd);
        } else {
            start_run(run, fresh_name());
            child_expect(run->worker.child, "started");
        }
        if (!setup->at_once) {
            time_processors(run, etcd);
        }
        finish_run(run, &results.of[workload][run->library]);
    }
}

static void warm_up_curator(const struct bench_plan *plan, struct worker_process worker)
{
    static struct cycle_figures unused;
    static const enum workload warm_ups[] = {OWN_LOCKS, CLIENTS_8};
    fputs("Warming up Curator and ZooKeeper\n", stderr);
    for (size_t i = 0; i < COUNT_OF(warm_ups); i++) {
        const struct cycle_run run = {warm_ups[i], CURATOR, worker,
                                      .measured_ms = plan_scale(plan, JVM_WARM_UP_MS / 2)};
        start_run(&run, fresh_name());
        child_expect(worker.child, "started");
        finish_run(&run, &unused);
    }
}

static const char *endpoints_behind_delay(const struct cluster *etcd, int round_trip_ms)
{
    const char *endpoints = "";
    for (int i = 0; i < etcd->size; i++) {
        struct proxy *link = proxy_start(etcd->members[i].port);
        proxy_delay(link, PROXY_BOTH, round_trip_ms / 2);
        endpoints = format_text("%s%s%s", endpoints, i > 0 ? "," : "", proxy_endpoint(link));
    }
    return endpoints;
}

static void run_setup(const struct bench_plan *plan, enum setup_id id)
{
    const struct etcd_setup *setup = &setups[id];
    struct cluster *etcd = NULL;
    const char *endpoints = NULL;
    struct worker_process workers[LIBRARIES] = {0};
    for (enum library library = 0; library < LIBRARIES; library++) {
        if (!needs_worker(plan, id, (int)library)) {
            continue;
        }
        if (!etcd) {
            etcd = start_etcd(setup->members);
            endpoints = setup->round_trip_ms ? endpoints_behind_delay(etcd, setup->round_trip_ms)
                                             : etcd->endpoints;
        }
        workers[library] = worker_start(plan, library, etcd, endpoints);
    }
    if (!etcd) {
        return;
    }
    if (workers[CURATOR].child) {
        warm_up_curator(plan, workers[CURATOR]);
    }
    for (int round = 0; round < plan->rounds; round++) {
        fprintf(stderr, "Round %d of %d\n", round + 1, plan->rounds);
        for (enum workload workload = 0; workload < CYCLE_WORKLOADS; workload++) {
            if (shapes[workload].setup == id) {
                run_workload(plan, workload, round, workers, etcd);
            }
        }
    }
    for (int library = 0; library < LIBRARIES; library++) {
        if (workers[library].child) {
            worker_stop(workers[library]);
        }
    }
    cluster_stop(etcd);
}

void measure_cycles(const struct bench_plan *plan)
{
    for (enum setup_id setup = 0; setup < LONG_QUEUE; setup++) {
        run_setup(plan, setup);
    }
    /* So many clients can overload a small machine, which must not cost the figures so far. */
    cycles_report(&results, 0, CLIENTS_1000);
    run_setup(plan, LONG_QUEUE);
    cycles_report(&results, CLIENTS_1000, CYCLE_WORKLOADS);
}

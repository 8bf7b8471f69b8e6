/* Three tracks of faults run side by side, a thread each: on workers, on members and on links. A
 * track has one fault at a time, and its own random numbers, so the seed fixes its sequence. */
#include "nemesis.h"

#include "prng.h"

#include "harness/process.h"
#include "harness/support.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAULT_PHASE_MS 45000
#define PAUSE_PATIENCE_MS 20000
#define NOBODY (-1)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static struct testbed *testbed;

/* Some faults end before a lease would, and some after. */
static int64_t fault_ms(struct prng *prng)
{
    return prng_between(prng, TTL_MS / 4, TTL_MS * 9 / 4);
}

/* ---- Workers ---- */

static int newly_stopped_worker(void)
{
    for (int worker = 0; worker < WORKERS; worker++) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)testbed->workers[worker], &info, WSTOPPED | WNOHANG) == 0 &&
            info.si_pid != 0) {
            return worker;
        }
    }
    return NOBODY;
}

static const char *request_pause(enum store_id store, enum pause_point point)
{
    const char *path =
        format_text("%s/" PAUSE_FILE, testbed->directory, store_names[store], (int)point);
    file_set_text(path, "");
    return path;
}

/* Gives the worker that has paused. If none does in time, it withdraws the request. */
static int await_pause(const char *pause_file)
{
    for (const int64_t limit = now_ms() + PAUSE_PATIENCE_MS; access(pause_file, F_OK) == 0;) {
        if (now_ms() > limit && unlink(pause_file) == 0) {
            return NOBODY;
        }
        sleep_ms(10);
    }
    int worker;
    WAIT_UNTIL((worker = newly_stopped_worker()) != NOBODY);
    return worker;
}

static int pause_holder(enum store_id store, enum pause_point point)
{
    const int worker = await_pause(request_pause(store, point));
    if (worker != NOBODY) {
        history_note(worker, EVENT_FAULT, point == PAUSE_BEFORE_COMMIT ? "in txn" : "stalled");
    }
    return worker;
}

static void thaw_worker(int worker)
{
    if (worker != NOBODY) {
        history_note(worker, EVENT_HEAL, NULL);
        process_thaw(testbed->workers[worker]);
    }
}

/* The worst moment to wake: between the successor's first read and its write. */
static void wake_stale_holder(enum store_id store)
{
    const int stale = pause_holder(store, PAUSE_BEFORE_WRITE);
    if (stale == NOBODY) {
        return;
    }
    const int successor = pause_holder(store, PAUSE_BEFORE_WRITE);
    const char *pause_file = request_pause(store, PAUSE_AFTER_WRITE);
    thaw_worker(stale);
    const int finished = await_pause(pause_file);
    if (finished != NOBODY) {
        process_thaw(testbed->workers[finished]);
    }
    thaw_worker(successor);
}

static void stall_holder(enum store_id store, enum pause_point point, int64_t duration_ms)
{
    const int worker = pause_holder(store, point);
    sleep_ms(duration_ms);
    thaw_worker(worker);
}

static void freeze_worker(int worker, int64_t duration_ms)
{
    history_note(worker, EVENT_FAULT, "frozen");
    process_freeze(testbed->workers[worker]);
    sleep_ms(duration_ms);
    thaw_worker(worker);
}

static void kill_worker(int worker, int64_t duration_ms)
{
    history_note(worker, EVENT_FAULT, "killed");
    process_kill(testbed->workers[worker]);
    sleep_ms(duration_ms);
    history_note(worker, EVENT_HEAL, NULL);
    testbed_start_worker(testbed, worker);
}

static void inject_worker_fault(struct prng *prng)
{
    testbed_replace_dead_workers(testbed);
    const enum store_id store = (enum store_id)prng_below(prng, STORES);
    const int64_t duration_ms = fault_ms(prng);
    switch (prng_below(prng, 6)) {
    case 0:
        wake_stale_holder(store);
        break;
    case 1:
        stall_holder(store, PAUSE_BEFORE_WRITE, duration_ms);
        break;
    case 2:
        stall_holder(STORE_TABLE, PAUSE_BEFORE_COMMIT, duration_ms);
        break;
    case 3:
        kill_worker((int)prng_between(prng, LONG_LIVED_WORKERS, WORKERS - 1), duration_ms / 2);
        break;
    default:
        freeze_worker(prng_below(prng, WORKERS), duration_ms);
    }
}

/* ---- Members ---- */

static void stall_disk(struct cluster *cluster, int member)
{
    if (!cluster_delay_disk(cluster, member, (int)(2 * TTL_MS))) {
        harness_fail("strace cannot attach to etcd, which a stalled disk needs");
    }
}

static void mend_disk(struct cluster *cluster, int member)
{
    cluster_delay_disk(cluster, member, 0);
}

static void inject_member_fault(struct prng *prng)
{
    static const struct {
        const char *name;
        void (*begin)(struct cluster *cluster, int member);
        void (*end)(struct cluster *cluster, int member);
        int victims;
    } faults[] = {{"frozen", cluster_freeze, cluster_thaw, 1},
                  {"frozen", cluster_freeze, cluster_thaw, 1},
                  {"isolated", cluster_isolate, cluster_rejoin, 1},
                  {"isolated", cluster_isolate, cluster_rejoin, 1},
                  {"disk stalled", stall_disk, mend_disk, 1},
                  {"disk stalled", stall_disk, mend_disk, 1},
                  {"killed", cluster_kill, cluster_restart, 1},
                  {"killed", cluster_kill, cluster_restart, 1},
                  {"killed", cluster_kill, cluster_restart, MEMBERS}};
    const int kind = prng_below(prng, COUNT(faults));
    /* The leader, half of the time. */
    const int first = cluster_leader(testbed->cluster) + prng_below(prng, MEMBERS + 1);
    for (int i = first; i < first + faults[kind].victims; i++) {
        history_note(ACTOR_MEMBER(i % MEMBERS), EVENT_FAULT, faults[kind].name);
        faults[kind].begin(testbed->cluster, i % MEMBERS);
    }
    sleep_ms(fault_ms(prng));
    for (int i = first; i < first + faults[kind].victims; i++) {
        faults[kind].end(testbed->cluster, i % MEMBERS);
        history_note(ACTOR_MEMBER(i % MEMBERS), EVENT_HEAL, NULL);
    }
}

/* ---- Client links ---- */

static void hold_requests(struct proxy *link)
{
    proxy_hold(link, PROXY_REQUESTS);
}

static void hold_replies(struct proxy *link)
{
    proxy_hold(link, PROXY_REPLIES);
}

static void slow_replies(struct proxy *link)
{
    proxy_delay(link, PROXY_REPLIES, TTL_MS / 6);
}

static void lose_a_reply(struct proxy *link)
{
    proxy_set_trap(link, (struct proxy_trap){.action = PROXY_CUT_REPLY, .rpc = PROXY_RPC_TXN});
}

static void land_a_txn_late(struct proxy *link)
{
    proxy_set_trap(link, (struct proxy_trap){.action = PROXY_STEAL_REQUEST, .rpc = PROXY_RPC_TXN});
}

static void on_links_of(int actor, void (*change)(struct proxy *link))
{
    for (int worker = 0; worker < WORKERS; worker++) {
        for (int member = 0; member < MEMBERS; member++) {
            if (actor == worker || actor == ACTOR_MEMBER(member)) {
                change(testbed->links[worker][member]);
            }
        }
    }
}

static void inject_link_fault(struct prng *prng)
{
    static const struct {
        const char *name;
        void (*begin)(struct proxy *link);
    } faults[] = {{"cut", proxy_cut},
                  {"black hole", proxy_black_hole},
                  {"requests held", hold_requests},
                  {"replies held", hold_replies},
                  {"slow", slow_replies},
                  {"reply lost", lose_a_reply},
                  {"late txn", land_a_txn_late}};
    const int kind = prng_below(prng, COUNT(faults));
    const int actor = prng_below(prng, WORKERS + MEMBERS);
    history_note(actor, EVENT_LINK_FAULT, faults[kind].name);
    on_links_of(actor, faults[kind].begin);
    sleep_ms(fault_ms(prng));
    on_links_of(actor, proxy_heal);
    history_note(actor, EVENT_LINK_HEAL, NULL);
}

/* ---- Fault phases and recoveries ---- */

static struct fault_track {
    void (*inject)(struct prng *prng);
    int64_t mean_gap_ms;
} tracks[] = {{inject_worker_fault, 2500}, {inject_member_fault, 5000}, {inject_link_fault, 2000}};

/* The main thread sets these between fault phases. */
static pthread_barrier_t barrier;
static int phase;
static int64_t phase_end_ms;

static void run_fault_phase(const struct fault_track *track)
{
    pthread_barrier_wait(&barrier);
    const int stream = phase * COUNT(tracks) + (int)(track - tracks);
    struct prng prng = prng_seeded(testbed->seed, (uint64_t)stream);
    for (;;) {
        const int64_t gap_ms = prng_between(&prng, 0, 2 * track->mean_gap_ms);
        if (now_ms() + gap_ms >= phase_end_ms) {
            break;
        }
        sleep_ms(gap_ms);
        track->inject(&prng);
    }
    sleep_ms(phase_end_ms - now_ms());
    pthread_barrier_wait(&barrier);
}

/* It never ends, because the members that it has restarted would end with it. */
static void *follow_track(void *track)
{
    for (;;) {
        run_fault_phase(track);
    }
    return NULL;
}

static bool all_have_written_since(long offset)
{
    bool written[WORKERS][STORES] = {{false}};
    int missing = WORKERS * STORES;
    struct fault_history recent = history_read(testbed->history, offset);
    for (size_t i = 0; i < recent.count; i++) {
        const struct history_event *event = &recent.events[i];
        if (event->kind == EVENT_WRITTEN && !written[event->actor][event->store]) {
            written[event->actor][event->store] = true;
            missing--;
        }
    }
    history_free(&recent);
    return missing == 0;
}

/* Lasts until every worker has had its turn at each store. Without recoveries, the next fault would
 * free a queue that is stuck, and hide it. The checker does the judging. */
static void await_recovery(void)
{
    testbed_replace_dead_workers(testbed);
    history_note(ACTOR_RUN, EVENT_RECOVERY, NULL);
    const long offset = history_offset();
    const int64_t limit = now_ms() + PATIENCE_MS;
    while (!all_have_written_since(offset) && now_ms() < limit) {
        sleep_ms(200);
    }
}

void nemesis_run(struct testbed *chosen, int64_t duration_ms)
{
    testbed = chosen;
    const int64_t end_ms = now_ms() + duration_ms;
    pthread_barrier_init(&barrier, NULL, COUNT(tracks));
    for (int i = 1; i < COUNT(tracks); i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, follow_track, &tracks[i]) != 0) {
            harness_fail("cannot start a thread");
        }
    }
    await_recovery();
    do {
        history_note(ACTOR_RUN, EVENT_FAULT_PHASE, NULL);
        /* Whatever the seed, even the shortest run meets a stale write to each store. */
        for (enum store_id store = 0; phase == 0 && store < STORES; store++) {
            wake_stale_holder(store);
        }
        phase++;
        phase_end_ms = now_ms() + FAULT_PHASE_MS < end_ms ? now_ms() + FAULT_PHASE_MS : end_ms;
        run_fault_phase(&tracks[0]);
        await_recovery();
    } while (now_ms() < end_ms);
}

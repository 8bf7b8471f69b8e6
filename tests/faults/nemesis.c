/* Three tracks of faults run side by side, a thread each: on workers, on members and on links. A
 * track has one fault at a time, and dice of its own, so the seed fixes its sequence. */
#include "nemesis.h"

#include "dice.h"

#include "harness/process.h"
#include "harness/support.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define STORM_MS 45000
#define SNARE_PATIENCE_MS 20000
#define NOBODY (-1)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static struct stage *stage;

/* Some faults end before a lease would, and some after. */
static int64_t fault_ms(struct dice *dice)
{
    return dice_between(dice, TTL_MS / 4, TTL_MS * 9 / 4);
}

/* ---- Workers ---- */

static int newly_stopped_worker(void)
{
    for (int worker = 0; worker < WORKERS; worker++) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)stage->workers[worker], &info, WSTOPPED | WNOHANG) == 0 &&
            info.si_pid != 0) {
            return worker;
        }
    }
    return NOBODY;
}

static const char *set_snare(enum store store, enum snare snare)
{
    const char *path =
        format_text("%s/" SNARE_FILE, stage->directory, store_names[store], (int)snare);
    file_set_text(path, "");
    return path;
}

/* Gives the worker that the snare has frozen, or takes the snare away again. */
static int await_catch(const char *snare)
{
    for (const int64_t limit = now_ms() + SNARE_PATIENCE_MS; access(snare, F_OK) == 0;) {
        if (now_ms() > limit && unlink(snare) == 0) {
            return NOBODY;
        }
        sleep_ms(10);
    }
    int worker;
    WAIT_UNTIL((worker = newly_stopped_worker()) != NOBODY);
    return worker;
}

static int catch_holder(enum store store, enum snare snare)
{
    const int worker = await_catch(set_snare(store, snare));
    if (worker != NOBODY) {
        history_note(worker, EVENT_FAULT, snare == SNARE_BEFORE_COMMIT ? "in txn" : "stalled");
    }
    return worker;
}

static void thaw_worker(int worker)
{
    if (worker != NOBODY) {
        history_note(worker, EVENT_HEAL, NULL);
        process_thaw(stage->workers[worker]);
    }
}

/* The worst moment to wake: between the successor's first read and its write. */
static void ambush(enum store store)
{
    const int stale = catch_holder(store, SNARE_BEFORE_WRITE);
    if (stale == NOBODY) {
        return;
    }
    const int successor = catch_holder(store, SNARE_BEFORE_WRITE);
    const char *snare = set_snare(store, SNARE_AFTER_WRITE);
    thaw_worker(stale);
    const int finished = await_catch(snare);
    if (finished != NOBODY) {
        process_thaw(stage->workers[finished]);
    }
    thaw_worker(successor);
}

static void stall_holder(enum store store, enum snare snare, int64_t duration_ms)
{
    const int worker = catch_holder(store, snare);
    sleep_ms(duration_ms);
    thaw_worker(worker);
}

static void freeze_worker(int worker, int64_t duration_ms)
{
    history_note(worker, EVENT_FAULT, "frozen");
    process_freeze(stage->workers[worker]);
    sleep_ms(duration_ms);
    thaw_worker(worker);
}

static void kill_worker(int worker, int64_t duration_ms)
{
    history_note(worker, EVENT_FAULT, "killed");
    process_kill(stage->workers[worker]);
    sleep_ms(duration_ms);
    history_note(worker, EVENT_HEAL, NULL);
    stage_start_worker(stage, worker);
}

static void harm_a_worker(struct dice *dice)
{
    stage_replace_dead_workers(stage);
    const enum store store = (enum store)dice_below(dice, STORES);
    const int64_t duration_ms = fault_ms(dice);
    switch (dice_below(dice, 6)) {
    case 0:
        ambush(store);
        break;
    case 1:
        stall_holder(store, SNARE_BEFORE_WRITE, duration_ms);
        break;
    case 2:
        stall_holder(STORE_TABLE, SNARE_BEFORE_COMMIT, duration_ms);
        break;
    case 3:
        kill_worker((int)dice_between(dice, LONG_LIVED_WORKERS, WORKERS - 1), duration_ms / 2);
        break;
    default:
        freeze_worker(dice_below(dice, WORKERS), duration_ms);
    }
}

/* ---- Members ---- */

static void harm_a_member(struct dice *dice)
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
                  {"killed", cluster_kill, cluster_restart, 1},
                  {"killed", cluster_kill, cluster_restart, 1},
                  {"killed", cluster_kill, cluster_restart, MEMBERS}};
    const int kind = dice_below(dice, COUNT(faults));
    /* The leader, half of the time. */
    const int first = cluster_leader(stage->cluster) + dice_below(dice, MEMBERS + 1);
    for (int i = first; i < first + faults[kind].victims; i++) {
        history_note(ACTOR_MEMBER(i % MEMBERS), EVENT_FAULT, faults[kind].name);
        faults[kind].begin(stage->cluster, i % MEMBERS);
    }
    sleep_ms(fault_ms(dice));
    for (int i = first; i < first + faults[kind].victims; i++) {
        faults[kind].end(stage->cluster, i % MEMBERS);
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
                change(stage->links[worker][member]);
            }
        }
    }
}

static void harm_some_links(struct dice *dice)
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
    const int kind = dice_below(dice, COUNT(faults));
    const int actor = dice_below(dice, WORKERS + MEMBERS);
    history_note(actor, EVENT_LINK_FAULT, faults[kind].name);
    on_links_of(actor, faults[kind].begin);
    sleep_ms(fault_ms(dice));
    on_links_of(actor, proxy_heal);
    history_note(actor, EVENT_LINK_HEAL, NULL);
}

/* ---- Storms and calms ---- */

static struct track {
    void (*harm)(struct dice *dice);
    int64_t mean_rest_ms;
} tracks[] = {{harm_a_worker, 2500}, {harm_a_member, 5000}, {harm_some_links, 2000}};

/* The main thread sets these between storms. */
static pthread_barrier_t barrier;
static int storm;
static int64_t storm_end_ms;

static void join_storm(const struct track *track)
{
    pthread_barrier_wait(&barrier);
    const int stream = storm * COUNT(tracks) + (int)(track - tracks);
    struct dice dice = dice_for(stage->seed, (uint64_t)stream);
    for (;;) {
        const int64_t rest_ms = dice_between(&dice, 0, 2 * track->mean_rest_ms);
        if (now_ms() + rest_ms >= storm_end_ms) {
            break;
        }
        sleep_ms(rest_ms);
        track->harm(&dice);
    }
    sleep_ms(storm_end_ms - now_ms());
    pthread_barrier_wait(&barrier);
}

/* It never ends, because the members that it has restarted would end with it. */
static void *follow_track(void *track)
{
    for (;;) {
        join_storm(track);
    }
    return NULL;
}

static bool all_have_written_since(long offset)
{
    bool written[WORKERS][STORES] = {{false}};
    int missing = WORKERS * STORES;
    struct history recent = history_read(stage->history, offset);
    for (size_t i = 0; i < recent.count; i++) {
        const struct event *event = &recent.events[i];
        if (event->kind == EVENT_WRITTEN && !written[event->actor][event->store]) {
            written[event->actor][event->store] = true;
            missing--;
        }
    }
    history_free(&recent);
    return missing == 0;
}

/* Lasts until every worker has had its turn at each store. Without calms, the next fault would
 * free a queue that is stuck, and hide it. The checker does the judging. */
static void calm(void)
{
    stage_replace_dead_workers(stage);
    history_note(ACTOR_RUN, EVENT_CALM, NULL);
    const long offset = history_offset();
    const int64_t limit = now_ms() + PATIENCE_MS;
    while (!all_have_written_since(offset) && now_ms() < limit) {
        sleep_ms(200);
    }
}

void nemesis_run(struct stage *chosen, int64_t duration_ms)
{
    stage = chosen;
    const int64_t end_ms = now_ms() + duration_ms;
    pthread_barrier_init(&barrier, NULL, COUNT(tracks));
    for (int i = 1; i < COUNT(tracks); i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, follow_track, &tracks[i]) != 0) {
            harness_fail("cannot start a thread");
        }
    }
    calm();
    do {
        history_note(ACTOR_RUN, EVENT_STORM, NULL);
        /* Whatever the seed, even the shortest run meets a stale write to each store. */
        for (enum store store = 0; storm == 0 && store < STORES; store++) {
            ambush(store);
        }
        storm++;
        storm_end_ms = now_ms() + STORM_MS < end_ms ? now_ms() + STORM_MS : end_ms;
        join_storm(&tracks[0]);
        calm();
    } while (now_ms() < end_ms);
}

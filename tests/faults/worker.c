/* A worker of the fault run: takes locks, reads, thinks and writes back, until SIGTERM. It uses
 * none of the harness's memory, which is never freed, because its own growth is judged. */
#include "history.h"
#include "prng.h"
#include "register.h"

#include "harness/support.h"

#include <leasefence.h>

#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VALUES_PER_WORKER INT64_C(1000000000)
#define SAMPLE_EVERY_MS 500

/* A handle for each store, and one for both. */
#define HANDLES (STORES + 1)
#define HANDLE_BOTH STORES

static volatile sig_atomic_t stopping;
static int actor;
static struct prng prng;
static int64_t last_value;

static void record(enum history_event_kind kind, enum store_id store, int64_t token, int64_t value,
                   int64_t previous)
{
    history_record((struct history_event){.actor = actor,
                                          .kind = kind,
                                          .store = store,
                                          .token = token,
                                          .value = value,
                                          .previous = previous});
}

/* The clock is read first, so a freeze in between only shortens the promise on record. */
static bool still_holds(const lf_lock *lock, enum store_id store, int64_t token)
{
    const int64_t now = now_ms();
    history_record((struct history_event){.at_ms = now,
                                          .actor = actor,
                                          .kind = EVENT_HOLDS,
                                          .store = store,
                                          .token = token,
                                          .until_ms = now + lf_lock_remaining_ms(lock)});
    return lf_lock_holds(lock, token);
}

/* Whether the work may go on. */
static bool prepared(enum store_outcome outcome, enum store_id store, int64_t token)
{
    if (outcome == OUTCOME_REFUSED) {
        record(EVENT_REFUSED, store, token, 0, 0);
    }
    return outcome == OUTCOME_DONE;
}

static bool update(const lf_lock *lock, enum store_id store, int64_t token)
{
    int64_t previous = 0;
    if (!prepared(register_read(store, token, &previous), store, token)) {
        return false;
    }
    sleep_ms(prng_between(&prng, 20, 80));
    if (!still_holds(lock, store, token)) {
        return false;
    }
    static const enum history_event_kind results[] = {[OUTCOME_DONE] = EVENT_WRITTEN,
                                                      [OUTCOME_REFUSED] = EVENT_REFUSED,
                                                      [OUTCOME_UNKNOWN] = EVENT_UNKNOWN};
    record(EVENT_TRY, store, token, ++last_value, previous);
    const enum store_outcome outcome = register_write(store, token, last_value);
    record(results[outcome], store, token, last_value, 0);
    return outcome == OUTCOME_DONE;
}

static void work(const lf_lock *lock, int handle)
{
    const int64_t token = lf_lock_token(lock);
    const enum store_id first = handle == HANDLE_BOTH ? STORE_FILE : (enum store_id)handle;
    const enum store_id last = handle == HANDLE_BOTH ? STORE_TABLE : first;
    /* A few holds outlast the TTL, so that they depend on renewals. */
    const int64_t end_ms =
        now_ms() + (prng_below(&prng, 100) ? prng_between(&prng, 0, 120) : TTL_MS * 3 / 2);

    bool going = true;
    for (enum store_id store = first; going && store <= last; store++) {
        going =
            still_holds(lock, store, token) && prepared(register_claim(store, token), store, token);
    }
    while (going) {
        for (enum store_id store = first; going && store <= last; store++) {
            going = update(lock, store, token);
        }
        going = going && now_ms() < end_ms;
    }
    for (enum store_id store = first; store <= last; store++) {
        record(EVENT_RELEASE, store, token, 0, 0);
    }
}

static void take_a_turn(lf_lock *const *locks)
{
    static const int timeouts_ms[] = {-1, -1, -1, -1, -1, 0, 50, 1000};
    const int handle = prng_below(&prng, 8) ? prng_below(&prng, STORES) : HANDLE_BOTH;
    const int timeout_ms = timeouts_ms[prng_below(&prng, sizeof timeouts_ms / sizeof *timeouts_ms)];
    int code = lf_lock_acquire(locks[handle], timeout_ms);
    bool expected =
        timeout_ms >= 0 && (code == LF_EBUSY || code == LF_ETIMEDOUT || code == LF_EUNAVAILABLE);
    if (code == 0) {
        work(locks[handle], handle);
        code = lf_lock_release(locks[handle]);
        expected = code == 0 || code == LF_ELOST || code == LF_EUNAVAILABLE;
    }
    if (!expected) {
        history_note(actor, EVENT_ERROR, lf_last_error());
    }
}

static void sample(void)
{
    char text[256];
    FILE *memory = fopen("/proc/self/statm", "re");
    DIR *descriptors = opendir("/proc/self/fd");
    if (!memory || !descriptors || !fgets(text, sizeof text, memory)) {
        harness_fail("cannot read /proc/self");
    }
    struct history_event event = {.actor = actor, .kind = EVENT_SAMPLE, .store = STORE_NONE};
    const int64_t pages = strtoll(text + strcspn(text, " "), NULL, 10);
    const struct mallinfo2 heap = mallinfo2();
    event.gauges[GAUGE_RESIDENT_KB] = pages * sysconf(_SC_PAGESIZE) / 1024;
    event.gauges[GAUGE_HEAP_KB] = (int64_t)((heap.uordblks + heap.hblkhd) / 1024);
    fclose(memory);
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        event.gauges[GAUGE_DESCRIPTORS] += entry->d_name[0] != '.';
    }
    closedir(descriptors);
    history_record(event);
}

static void print_log(const lf_log_record *entry, void *user)
{
    (void)user;
    fprintf(stderr, "%" PRId64 " %s\n", now_ms(), lf_log_record_message(entry));
}

static void must(int code)
{
    if (code != 0) {
        harness_fail("%s", lf_last_error());
    }
}

static lf_client *open_client(void)
{
    lf_config *config = NULL;
    must(lf_config_new(&config));
    must(lf_config_load_env(config));
    must(lf_config_set_log(config, LF_LOG_INFO, print_log, NULL));
    lf_client *client = NULL;
    int code;
    while ((code = lf_client_open(config, &client)) == LF_EUNAVAILABLE) {
        sleep_ms(100);
    }
    must(code);
    lf_config_free(config);
    return client;
}

static void stop(int signal_number)
{
    (void)signal_number;
    stopping = 1;
}

int main(int argc, char **argv)
{
    if (argc != ARGUMENTS) {
        harness_fail("this program is for tests/faults/run to start");
    }
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = stop, .sa_flags = SA_RESTART}, NULL);
    actor = (int)strtol(argv[ARGUMENT_ACTOR], NULL, 10);
    const int64_t serial = strtoll(argv[ARGUMENT_SERIAL], NULL, 10);
    prng = prng_seeded(~strtoull(argv[ARGUMENT_SEED], NULL, 10), (uint64_t)serial);
    last_value = serial * VALUES_PER_WORKER;
    history_open(argv[ARGUMENT_HISTORY]);
    if (chdir(argv[ARGUMENT_DIRECTORY]) != 0) {
        harness_fail("cannot enter %s", argv[ARGUMENT_DIRECTORY]);
    }
    registers_open(argv[ARGUMENT_CONNINFO], (enum variant)strtol(argv[ARGUMENT_VARIANT], NULL, 10));

    lf_client *client = open_client();
    lf_lock *locks[HANDLES] = {NULL};
    for (int i = 0; i < HANDLES; i++) {
        must(lf_lock_new(client, store_names[i % STORES], &locks[i]));
    }
    must(lf_lock_add_name(locks[HANDLE_BOTH], store_names[STORE_TABLE]));

    for (int64_t sample_due = 0; !stopping; sleep_ms(prng_between(&prng, 0, 400))) {
        take_a_turn(locks);
        if (now_ms() >= sample_due) {
            sample();
            sample_due = now_ms() + SAMPLE_EVERY_MS;
        }
    }
    for (int i = 0; i < HANDLES; i++) {
        lf_lock_free(locks[i]);
    }
    lf_client_close(client);
    registers_close();
    return EXIT_SUCCESS;
}

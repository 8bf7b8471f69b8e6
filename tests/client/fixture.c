#include "fixture.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>

#define HANDLES_MAX 256

struct cluster *etcd;

static struct owned_handle {
    lf_client *client;
    lf_lock *lock;
    lf_election *election;
    lf_observer *observer;
} handles[HANDLES_MAX];
static size_t handle_count;

static struct owned_handle *add_handle(void)
{
    ck_assert_uint_lt(handle_count, HANDLES_MAX);
    return &handles[handle_count++];
}

void assert_code_at(int code, int expected, const char *call, const char *file, int line)
{
    if (code != expected) {
        harness_fail("%s:%d: %s gave %d (%s), not %d (%s); the last error is: %s", file, line, call,
                     code, lf_strerror(code), expected, lf_strerror(expected), lf_last_error());
    }
}

static void start_etcd(void)
{
    etcd = cluster_start(NULL);
}

static void delete_all_keys(void)
{
    cluster_post(etcd, "/v3/kv/deleterange", "{\"key\":\"AA==\",\"range_end\":\"AA==\"}");
}

TCase *test_case_on_etcd(const char *name)
{
    TCase *tests = test_case(name);
    tcase_add_unchecked_fixture(tests, start_etcd, NULL);
    tcase_add_checked_fixture(tests, delete_all_keys, close_all);
    return tests;
}

lf_config *make_config(const char *endpoints, const char *const *settings)
{
    lf_config *config = NULL;
    ck_assert_ok(lf_config_new(&config));
    const char *const *all = argv_join(ARGV("endpoints", endpoints, "transport", test_transport(),
                                            "ttl", "60s", "connect-timeout", "20s"),
                                       settings);
    for (; *all; all += 2) {
        ck_assert_ok(lf_config_set(config, all[0], all[1]));
    }
    return config;
}

lf_client *open_config(lf_config *config)
{
    struct owned_handle *handle = add_handle();
    ck_assert_ok(lf_client_open(config, &handle->client));
    lf_config_free(config);
    return handle->client;
}

lf_client *open_client_at(const char *endpoints, const char *const *settings)
{
    return open_config(make_config(endpoints, settings));
}

lf_client *open_client(void)
{
    return open_client_at(etcd->endpoints, NULL);
}

struct remote open_remote(const char *const *settings)
{
    struct proxy *link = proxy_start(etcd->members[0].port);
    return (struct remote){link, open_client_at(proxy_endpoint(link), settings)};
}

const char *open_failure(const char *endpoints, const char *const *settings, int code)
{
    lf_config *config = make_config(endpoints, settings);
    lf_client *client = NULL;
    ck_assert_code(lf_client_open(config, &client), code);
    ck_assert_ptr_null(client);
    lf_config_free(config);
    return format_text("%s", lf_last_error());
}

lf_lock *new_lock(lf_client *client, const char *name)
{
    struct owned_handle *handle = add_handle();
    ck_assert_ok(lf_lock_new(client, name, &handle->lock));
    return handle->lock;
}

lf_lock *hold(lf_client *client, const char *name)
{
    lf_lock *lock = new_lock(client, name);
    ck_assert_ok(lf_lock_acquire(lock, PATIENCE_MS));
    return lock;
}

void close_client(lf_client *client)
{
    for (size_t i = 0; i < handle_count; i++) {
        if (handles[i].client == client) {
            handles[i].client = NULL;
        }
    }
    lf_client_close(client);
}

void close_all(void)
{
    while (handle_count > 0) {
        struct owned_handle *handle = &handles[--handle_count];
        lf_lock_free(handle->lock);
        lf_election_free(handle->election);
        lf_observer_free(handle->observer);
        lf_client_close(handle->client);
        *handle = (struct owned_handle){0};
    }
}

struct stored_keys queue_of(const char *name)
{
    return cluster_list(etcd, format_text("%s/", name));
}

void put_large_values(lf_client *client, const char *name, int64_t token, const char *prefix)
{
    const size_t size = 1000000;
    const char *value = harness_alloc(size);
    for (int i = 0; i < 36; i++) {
        const char *key = format_text("%s%02d", prefix, i);
        int code;
        /* A busy etcd may answer too late, and the same write can safely be made again. */
        WAIT_UNTIL((code = lf_kv_put(client, name, token, key, value, size)) != LF_EUNKNOWN);
        ck_assert_ok(code);
    }
}

void assert_usable(lf_client *client, const char *name)
{
    lf_lock *lock = hold(client, name);
    ck_assert(lf_lock_held(lock));
    ck_assert_ok(lf_lock_release(lock));
}

int64_t statistic(lf_client *client, lf_stat which)
{
    int64_t value = 0;
    ck_assert_ok(lf_client_stat(client, which, &value));
    return value;
}

void await_renewals(lf_client *client, int count)
{
    const int64_t goal = statistic(client, LF_STAT_RENEWALS) + count;
    WAIT_UNTIL(statistic(client, LF_STAT_RENEWALS) >= goal);
}

void await_end_by(const lf_lock *lock, int64_t limit)
{
    for (;; sleep_ms(5)) {
        const int64_t asked_at = now_ms();
        const int64_t remaining_ms = lf_lock_remaining_ms(lock);
        if (!lf_lock_held(lock)) {
            return;
        }
        ck_assert_int_le(asked_at + remaining_ms, limit);
    }
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

int count_entries(const char *directory)
{
    DIR *listing = opendir(directory);
    if (!listing) {
        harness_fail("cannot list %s", directory);
    }
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        count += entry->d_name[0] != '.';
    }
    closedir(listing);
    return count;
}

struct event_journal *new_journal(lf_client *client)
{
    struct event_journal *journal = harness_alloc(sizeof *journal);
    journal->client = client;
    return journal;
}

void journal_add(const lf_event *event, void *journal)
{
    struct event_journal *self = journal;
    ck_assert_uint_lt(self->count, JOURNAL_MAX);
    size_t size = 0;
    const char *value = lf_event_value(event, &size);
    self->records[self->count++] = (struct journal_record){
        .type = lf_event_get_type(event),
        .token = lf_event_token(event),
        .code = lf_event_code(event),
        .loss = lf_event_loss(event),
        .remaining_ms = lf_event_remaining_ms(event),
        .value = value ? memcpy(harness_alloc(size + 1), value, size + 1) : NULL,
        .value_size = size,
        .error = format_text("%s", lf_last_error()),
    };
}

static const struct journal_record *next_record(struct event_journal *journal, const char *file,
                                                int line)
{
    const int64_t began = now_ms();
    while (journal->read == journal->count) {
        if (now_ms() - began > PATIENCE_MS) {
            harness_fail("%s:%d: no event came after %zu others", file, line, journal->count);
        }
        ck_assert_ok(lf_client_dispatch(journal->client, 1000));
    }
    return &journal->records[journal->read++];
}

static bool is_incidental(lf_event_type type)
{
    return type == LF_EVENT_WAITING || type == LF_EVENT_AT_RISK || type == LF_EVENT_SAFE;
}

const struct journal_record *expect_at(struct event_journal *journal, lf_event_type type,
                                       const char *file, int line)
{
    for (;;) {
        const struct journal_record *record = next_record(journal, file, line);
        if (record->type == type) {
            return record;
        }
        if (!is_incidental(record->type)) {
            harness_fail("%s:%d: event %d came, not %d (code %d, loss %d, last error: %s)", file,
                         line, record->type, type, record->code, record->loss, record->error);
        }
    }
}

size_t journal_count(struct event_journal *journal, lf_event_type type)
{
    ck_assert_ok(lf_client_dispatch(journal->client, 0));
    size_t count = 0;
    for (size_t i = 0; i < journal->count; i++) {
        count += journal->records[i].type == type;
    }
    return count;
}

struct journaled_candidate stand(lf_client *client, const char *name, const char *value)
{
    struct owned_handle *handle = add_handle();
    struct event_journal *journal = new_journal(client);
    ck_assert_ok(lf_election_new(client, name, &handle->election));
    ck_assert_ok(lf_election_set_callback(handle->election, journal_add, journal));
    ck_assert_ok(lf_election_campaign(handle->election, value, strlen(value)));
    return (struct journaled_candidate){handle->election, journal};
}

struct event_journal *observe(lf_client *client, const char *name)
{
    struct event_journal *journal = new_journal(client);
    ck_assert_ok(lf_observer_new(client, name, journal_add, journal, &add_handle()->observer));
    return journal;
}

struct contender *contender_on(lf_client *client, const char *name)
{
    struct contender *contender = harness_alloc(sizeof *contender);
    contender->async = true;
    contender->client = client;
    contender->lock = new_lock(client, name);
    contender->journal = new_journal(client);
    ck_assert_ok(lf_lock_set_callback(contender->lock, journal_add, contender->journal));
    return contender;
}

struct contender *holder_on(lf_client *client, const char *name)
{
    struct contender *holder = contender_on(client, name);
    ck_assert_ok(lf_lock_acquire(holder->lock, PATIENCE_MS));
    return holder;
}

struct contender *waiter_on(lf_client *client, const char *name)
{
    struct contender *waiter = contender_on(client, name);
    start_acquire(waiter, -1);
    expect(waiter->journal, LF_EVENT_WAITING);
    return waiter;
}

struct contender *new_contender(int style, const char *name)
{
    const bool shares_client = (style & STYLE_SAME_CLIENT) && handle_count > 0 && handles[0].client;
    struct contender *contender =
        contender_on(shares_client ? handles[0].client : open_client(), name);
    contender->async = style & STYLE_ASYNC;
    return contender;
}

static void *acquire_in_thread(void *argument)
{
    struct contender *contender = argument;
    contender->code = lf_lock_acquire(contender->lock, contender->timeout_ms);
    contender->error = format_text("%s", lf_last_error());
    contender->done = true;
    return NULL;
}

void start_acquire(struct contender *contender, int timeout_ms)
{
    contender->timeout_ms = timeout_ms;
    contender->done = false;
    if (contender->async) {
        ck_assert_ok(lf_lock_acquire_async_timed(contender->lock, timeout_ms));
    } else {
        contender->thread = start_thread(acquire_in_thread, contender);
    }
}

static int64_t newest_key(void)
{
    const struct stored_keys keys = cluster_list(etcd, "");
    return keys.count > 0 ? keys.at[keys.count - 1].create_revision : 0;
}

void join_queue(struct contender *contender)
{
    const int64_t before = cluster_revision(etcd);
    start_acquire(contender, -1);
    WAIT_UNTIL(newest_key() > before);
}

static bool has_outcome(struct contender *contender)
{
    struct event_journal *journal = contender->journal;
    ck_assert_ok(lf_client_dispatch(contender->client, 0));
    while (contender->async && !contender->done && journal->read < journal->count) {
        const struct journal_record *record = &journal->records[journal->read++];
        if (!is_incidental(record->type)) {
            ck_assert_int_eq(record->type, record->code == 0 ? LF_EVENT_ACQUIRED : LF_EVENT_FAILED);
            contender->code = record->code;
            contender->error = record->error;
            contender->done = true;
        }
    }
    return contender->done;
}

int outcome(struct contender *contender)
{
    WAIT_UNTIL(has_outcome(contender));
    if (!contender->async) {
        pthread_join(contender->thread, NULL);
    }
    return contender->code;
}

int try_acquire(struct contender *contender)
{
    start_acquire(contender, 0);
    return outcome(contender);
}

int release(struct contender *contender)
{
    if (!contender->async) {
        return lf_lock_release(contender->lock);
    }
    const int code = lf_lock_release_async(contender->lock);
    return code != 0 ? code : expect(contender->journal, LF_EVENT_RELEASED)->code;
}

void expect_loss(struct contender *holder, lf_loss reason)
{
    const int64_t token = lf_lock_token(holder->lock);
    const struct journal_record *lost = expect(holder->journal, LF_EVENT_LOST);
    ck_assert_str_eq(lf_loss_text(lost->loss), lf_loss_text(reason));
    ck_assert_int_eq(lost->token, token);
    ck_assert(!lf_lock_held(holder->lock));
    ck_assert(!lf_lock_holds(holder->lock, token));
    ck_assert_int_eq(lf_lock_remaining_ms(holder->lock), 0);
    ck_assert_int_eq(lf_lock_loss(holder->lock), reason);
    ck_assert_code(lf_lock_release(holder->lock), LF_ELOST);
    ck_assert_int_eq(lf_lock_token(holder->lock), token);
    ck_assert_uint_eq(journal_count(holder->journal, LF_EVENT_LOST), 1);
}

#define MARKER "catch-up"

static void await_marker(struct event_journal *journal, int64_t token)
{
    ck_assert_int_eq(expect(journal, LF_EVENT_LEADER)->token, token);
}

/* The client observes a name of the fixture's own. It may learn of the marker's creation by a read,
 * while its watch is starting. The deletion comes by the watch, after all earlier changes. */
void catch_up(lf_client *client)
{
    struct event_journal *journal = new_journal(client);
    lf_observer *observer = NULL;
    ck_assert_ok(lf_observer_new(client, MARKER, journal_add, journal, &observer));
    await_marker(journal, 0);
    const int64_t lease = cluster_grant(etcd, 0, 600);
    await_marker(journal, cluster_put(etcd, format_text(MARKER "/%" PRIx64, lease), "", lease));
    ck_assert(cluster_revoke(etcd, lease));
    await_marker(journal, 0);
    lf_observer_free(observer);
    /* This read follows any that the earlier changes have set off. */
    ck_assert_code(lf_leader_get(client, MARKER, NULL, NULL, NULL), LF_ENOTFOUND);
}

bool is_waiting(struct contender *contender)
{
    return !has_outcome(contender) && !lf_lock_held(contender->lock);
}

bool still_waits(struct contender *contender)
{
    catch_up(contender->client);
    return is_waiting(contender);
}

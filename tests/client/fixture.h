/* What the tests of this directory share: a cluster, clients, and records of their events. */
#ifndef CLIENT_FIXTURE_H
#define CLIENT_FIXTURE_H

#include "harness/harness.h"
#include "leasefence.h"

#include <pthread.h>
#include <stdatomic.h>

#define ck_assert_code(call, expected) assert_code_at((call), (expected), #call, __FILE__, __LINE__)
#define ck_assert_ok(call) ck_assert_code(call, 0)
void assert_code_at(int code, int expected, const char *call, const char *file, int line);

/* Short enough to wait out, and long enough to be kept on a busy machine. */
#define SHORT_TTL "3s"
#define SHORT_TTL_MS INT64_C(3000)

/* Far below the first renewal of the fixture's TTL, so that no timer can be the cause. */
#define PROMPT_MS 10000

/* ---- The cluster, clients and locks ---- */

/* One member for all tests of a case. Each test starts with no keys. */
extern struct cluster *etcd;
TCase *test_case_on_etcd(const char *name);

/* `settings` is NULL or ARGV(key, value, ...). The TTL is too long to matter unless it is set. */
lf_config *make_config(const char *endpoints, const char *const *settings);
lf_client *open_config(lf_config *config); /* frees the config */
lf_client *open_client_at(const char *endpoints, const char *const *settings);
lf_client *open_client(void);

/* A client that reaches the fixture's etcd only through a proxy. */
struct remote {
    struct proxy *link;
    lf_client *client;
};
struct remote open_remote(const char *const *settings);

/* Asserts that the open fails with that code, and gives the message. */
const char *open_failure(const char *endpoints, const char *const *settings, int code);

/* The fixture closes its clients and frees its locks when the test ends. To close a client earlier,
 * use close_client. */
lf_lock *new_lock(lf_client *client, const char *name);
lf_lock *hold(lf_client *client, const char *name);
void close_client(lf_client *client);
void close_all(void);

/* The keys under "<name>/", oldest first. */
struct stored_keys queue_of(const char *name);

/* Writes more than one reply can carry, to keys that are the prefix and two digits. */
void put_large_values(lf_client *client, const char *name, int64_t token, const char *prefix);

/* Asserts that the client can take and release a lock of that name. */
void assert_usable(lf_client *client, const char *name);

int64_t statistic(lf_client *client, lf_stat which);

/* Returns once that many further renewals are confirmed. */
void await_renewals(lf_client *client, int count);

/* Returns once the hold has ended. Its deadline must never pass `limit`, a time of now_ms. */
void await_end_by(const lf_lock *lock, int64_t limit);

pthread_t start_thread(void *(*run)(void *), void *argument);

/* The entries of a directory, such as /proc/self/task. */
int count_entries(const char *directory);

/* ---- Events ---- */

#define JOURNAL_MAX 512

struct journal_record {
    lf_event_type type;
    int64_t token;
    int code;
    lf_loss loss;
    int64_t remaining_ms;
    const char *value; /* NULL if the event has none */
    size_t value_size;
    const char *error; /* lf_last_error() during the callback */
};

struct event_journal {
    lf_client *client;
    struct journal_record records[JOURNAL_MAX];
    size_t count;
    size_t read;
};

struct event_journal *new_journal(lf_client *client);
void journal_add(const lf_event *event, void *journal); /* an lf_event_fn */

/* Dispatches until the next event of that type. It steps over waiting, at risk and safe, which
 * depend on timing; any other event fails the test. */
#define expect(journal, type) expect_at((journal), (type), __FILE__, __LINE__)
const struct journal_record *expect_at(struct event_journal *journal, lf_event_type type,
                                       const char *file, int line);

/* Dispatches what is due, and counts all records of that type. */
size_t journal_count(struct event_journal *journal, lf_event_type type);

/* ---- Elections ---- */

struct journaled_candidate {
    lf_election *election;
    struct event_journal *journal;
};

/* Campaigns, and returns at once. */
struct journaled_candidate stand(lf_client *client, const char *name, const char *value);
struct event_journal *observe(lf_client *client, const char *name);

/* ---- Contenders: locks with a journal, taken through either API ---- */

/* Bits that say how a contender acquires. A loop test from 0 to STYLE_COUNT tries all. */
enum {
    STYLE_BLOCKING = 0, /* on a thread and a client of its own */
    STYLE_ASYNC = 1,
    STYLE_SAME_CLIENT = 2, /* on the test's first client */
    STYLE_COUNT = 4
};

struct contender {
    lf_client *client;
    lf_lock *lock;
    struct event_journal *journal;
    bool async;
    int timeout_ms;
    pthread_t thread;
    atomic_bool done;
    int code;
    const char *error;
};

struct contender *new_contender(int style, const char *name);

/* Async contenders on that client: one that has not asked yet, one that holds, and one that has
 * found others ahead of it. */
struct contender *contender_on(lf_client *client, const char *name);
struct contender *holder_on(lf_client *client, const char *name);
struct contender *waiter_on(lf_client *client, const char *name);

/* Both start an acquire. That of join_queue has no timeout, and it returns once the request is in
 * etcd. */
void start_acquire(struct contender *contender, int timeout_ms);
void join_queue(struct contender *contender);

/* Waits for the acquire's result. */
int outcome(struct contender *contender);
int try_acquire(struct contender *contender);
int release(struct contender *contender);

/* The hold ends with one event, for that reason, and every call agrees. */
void expect_loss(struct contender *holder, lf_loss reason);

/* ---- Checking that something does not happen ---- */

/* Returns once the client has heard of a change in `etcd` that is later than all so far, and has
 * had the reply to a later read. It dispatches, and raises etcd's revision. The client must be able
 * to reach etcd, and to read under "catch-up/". */
void catch_up(lf_client *client);

/* Whether the acquire is under way: after catch_up, or at once. The second is for an outage, where
 * the test needs a proof of its own that the client has had its chance to go wrong. */
bool still_waits(struct contender *contender);
bool is_waiting(struct contender *contender);

#endif

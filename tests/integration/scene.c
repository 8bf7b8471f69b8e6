#include "scene.h"

#include <dirent.h>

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

struct remote open_remote(const char *const *settings)
{
    struct proxy *link = proxy_start(etcd->members[0].port);
    return (struct remote){link, open_client_at(proxy_endpoint(link), settings)};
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

void expect_loss(struct contender *holder, lf_loss reason)
{
    const int64_t token = lf_lock_token(holder->lock);
    const struct record *lost = expect(holder->journal, LF_EVENT_LOST);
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

const char *open_failure(const char *endpoints, const char *const *settings, int code)
{
    lf_config *config = make_config(endpoints, settings);
    lf_client *client = NULL;
    ck_assert_code(lf_client_open(config, &client), code);
    ck_assert_ptr_null(client);
    lf_config_free(config);
    return format_text("%s", lf_last_error());
}

void assert_usable(lf_client *client, const char *name)
{
    lf_lock *lock = hold(client, name);
    ck_assert(lf_lock_held(lock));
    ck_assert_ok(lf_lock_release(lock));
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

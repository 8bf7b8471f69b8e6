/* Scenarios for locks. */
#include "sweep.h"

static lf_lock *new_lock_with_inbox(lf_client *client, const char *name, struct inbox *inbox)
{
    lf_lock *lock = new_lock(client, name);
    PERSIST(lf_lock_set_callback(lock, note_event, inbox));
    return lock;
}

/* The release must not fail for want of memory: its caller has no way to try again. */
static void release_and_free(lf_lock *lock)
{
    EXPECT(lf_lock_held(lock) && lf_lock_release(lock) == 0 && !lf_lock_held(lock));
    lf_lock_free(lock);
}

void scenario_exclusive(struct sweep_fixture *fixture)
{
    lf_lock *lock = hold_lock(fixture->client, fixture->name);
    lf_lock *other = new_lock(fixture->rival, fixture->name);
    PERSIST_UNTIL(LF_EBUSY, lf_lock_acquire(other, 0));
    lf_lock_free(other);
    release_and_free(lock);
}

void scenario_handover(struct sweep_fixture *fixture)
{
    struct inbox first_inbox = {0};
    struct inbox inbox = {0};
    lf_lock *first = new_lock_with_inbox(fixture->rival, fixture->name, &first_inbox);
    lf_lock *next = new_lock_with_inbox(fixture->client, fixture->name, &inbox);
    PERSIST(lf_lock_acquire(first, PATIENCE_MS));
    do {
        PERSIST(lf_lock_acquire_async(next));
    } while (!await_queue(fixture, fixture->client, &inbox, 2));
    EXPECT(!lf_lock_held(next) && lf_lock_release_async(first) == 0);
    EXPECT(await_event(fixture->rival, &first_inbox, LF_EVENT_RELEASED) && first_inbox.code == 0);
    while (!await_event(fixture->client, &inbox, LF_EVENT_ACQUIRED)) {
        PERSIST(lf_lock_acquire_async(next));
    }
    EXPECT(lf_lock_holds(next, inbox.token) && inbox.token > lf_lock_token(first));
    lf_lock_free(first);
    release_and_free(next);
}

void scenario_giving_up(struct sweep_fixture *fixture)
{
    struct inbox inbox = {0};
    lf_lock *holder = hold_lock(fixture->rival, fixture->name);
    lf_lock *waiter = new_lock_with_inbox(fixture->client, fixture->name, &inbox);
    PERSIST_UNTIL(LF_ETIMEDOUT, lf_lock_acquire(waiter, 10));
    do {
        PERSIST(lf_lock_acquire_async(waiter));
    } while (!await_queue(fixture, fixture->client, &inbox, 2));
    EXPECT(lf_lock_cancel(waiter) == 0);
    EXPECT(await_event(fixture->client, &inbox, LF_EVENT_FAILED));
    if (inbox.code != LF_ECANCELED) {
        sweep_excuse(__FILE__, __LINE__, "the cancelled wait", inbox.code, inbox.error);
    }
    PERSIST(lf_lock_acquire_async(waiter));
    lf_lock_free(waiter);
    lf_lock_free(holder);
}

void scenario_shared_and_counted(struct sweep_fixture *fixture)
{
    lf_lock *locks[5];
    for (int i = 0; i < 5; i++) {
        locks[i] = new_lock(fixture->client, i < 2 ? fixture->name : fixture->second);
        PERSIST(i < 2 ? lf_lock_set_shared(locks[i], true) : lf_lock_set_permits(locks[i], 2));
        PERSIST_UNTIL(i < 4 ? 0 : LF_EBUSY, lf_lock_acquire(locks[i], i < 4 ? PATIENCE_MS : 0));
    }
    for (int i = 0; i < 4; i++) {
        release_and_free(locks[i]);
    }
    lf_lock_free(locks[4]);
}

void scenario_several_names_and_reentry(struct sweep_fixture *fixture)
{
    lf_lock *both = new_lock(fixture->client, fixture->name);
    lf_lock *again = new_lock(fixture->client, fixture->second);
    PERSIST(lf_lock_add_name(both, fixture->second));
    PERSIST(lf_lock_set_reentrant(both, true));
    PERSIST(lf_lock_set_reentrant(again, true));
    PERSIST(lf_lock_set_max_hold(both, 2 * (int64_t)PATIENCE_MS));
    PERSIST(lf_lock_acquire(both, PATIENCE_MS));
    PERSIST(lf_lock_acquire(again, 0));
    PERSIST(lf_lock_extend(both, 3 * (int64_t)PATIENCE_MS));
    EXPECT(lf_lock_holds(again, lf_lock_token(both)));
    release_and_free(again);
    release_and_free(both);
}

static int64_t renewals(lf_client *client)
{
    int64_t count = 0;
    EXPECT(lf_client_stat(client, LF_STAT_RENEWALS, &count) == 0);
    return count;
}

void scenario_renewal_and_loss(struct sweep_fixture *fixture)
{
    struct inbox inbox = {0};
    lf_client *client = NULL;
    allocator_set_armed(false);
    EXPECT(lf_config_set(fixture->config, "ttl", "3s") == 0);
    EXPECT(lf_client_open(fixture->config, &client) == 0);
    lf_lock *lock = new_lock_with_inbox(client, fixture->name, &inbox);
    PERSIST(lf_lock_acquire(lock, PATIENCE_MS));
    allocator_set_armed(true);

    while (renewals(client) == 0) {
        EXPECT(lf_lock_held(lock));
        sleep_ms(2);
    }
    allocator_spare_this_thread(true);
    EXPECT(cluster_delete(fixture->cluster, cluster_list(fixture->cluster, fixture->name).at->key));
    allocator_spare_this_thread(false);
    EXPECT(await_event(client, &inbox, LF_EVENT_LOST));
    EXPECT(!lf_lock_held(lock) && lf_lock_release(lock) == LF_ELOST);
    lf_lock_free(lock);
    lf_client_close(client);
}

void scenario_close(struct sweep_fixture *fixture)
{
    lf_lock *holder = hold_lock(fixture->client, fixture->name);
    lf_lock *waiter = new_lock(fixture->client, fixture->name);
    PERSIST(lf_lock_acquire_async(waiter));
    lf_client_close(fixture->client);
    fixture->client = NULL;
    EXPECT(!lf_lock_held(holder) && !lf_lock_held(waiter));
    lf_lock_free(waiter);
    lf_lock_free(holder);
}

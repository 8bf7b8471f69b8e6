/* What the integration tests add to the fixture: locks with a journal, and clients behind a proxy.
 */
#ifndef INTEGRATION_SCENE_H
#define INTEGRATION_SCENE_H

#include "features/fixture.h"

/* Short enough to wait out, and long enough to be kept on a busy machine. */
#define SHORT_TTL "3s"
#define SHORT_TTL_MS INT64_C(3000)

/* Far below the first renewal of the fixture's TTL, so that no timer can be the cause. */
#define PROMPT_MS 10000

/* A lock with a journal, which start_acquire takes through the async calls. */
struct contender *contender_on(lf_client *client, const char *name);
struct contender *holder_on(lf_client *client, const char *name);

/* Returns once the request has found others ahead of it. */
struct contender *waiter_on(lf_client *client, const char *name);

/* A client that reaches the fixture's etcd only through a proxy. */
struct remote {
    struct proxy *link;
    lf_client *client;
};
struct remote open_remote(const char *const *settings);

int64_t statistic(lf_client *client, lf_stat which);

/* Returns once that many further renewals are confirmed. */
void await_renewals(lf_client *client, int count);

/* The hold ends with one event, for that reason, and every call agrees. */
void expect_loss(struct contender *holder, lf_loss reason);

/* Returns once the hold has ended. Its deadline never passes `limit`, a time of now_ms. */
void await_end_by(const lf_lock *lock, int64_t limit);

/* The open fails with that code. Gives the message. */
const char *open_failure(const char *endpoints, const char *const *settings, int code);

/* The client can take and release a lock of that name. */
void assert_usable(lf_client *client, const char *name);

pthread_t start_thread(void *(*run)(void *), void *argument);

/* The entries of a directory, such as /proc/self/task. */
int count_entries(const char *directory);

#endif

/* What the handles of one client share. */
#ifndef LF_API_CLIENT_H
#define LF_API_CLIENT_H

#include "api/config.h"
#include "api/mirror.h"
#include "runtime/commands.h"
#include "runtime/event_queue.h"
#include "util/tree.h"

#include <stdatomic.h>

struct lf_client {
    struct runtime runtime; /* its mutex guards every handle, too */
    struct settings settings;
    struct event_queue events;
    struct owner owner; /* this and the listener are for outages */
    struct listener listener;
    struct logger *logger;
    struct reloader *reloader;
    struct lease_file *lease_file; /* or NULL */
    char *holder_info;             /* prepared */
    struct tree reentries;
    int64_t timeout; /* of a call that has none of its own */

    /* From their start until their event is dispatched. */
    struct {
        struct list all;
        size_t count;
        size_t bytes;
    } async_commits;
    struct mirror_pool mirrors;

    /* The caller's until the close, each handle's, and that of each call in progress. */
    atomic_size_t references;
};

/* It borrows the strings. */
static inline struct conn_settings conn_settings_of(const struct settings *settings)
{
    struct conn_settings conn = {
        .endpoint_count = settings->endpoint_count,
        .cacert = settings->cacert,
        .cert = settings->cert,
        .key = settings->key,
        .user = settings->user,
        .password = settings->password,
        .password_from_file = settings->password_from_file,
        .discover = settings->discover,
    };
    memcpy(conn.endpoints, settings->endpoints, settings->endpoint_count * sizeof *conn.endpoints);
    return conn;
}

static inline bool client_forked(const lf_client *client)
{
    return runtime_forked(&client->runtime);
}

/* As lf_client_open, whatever the config's lease-file is. */
int lfi_client_open_without_lease_file(const lf_config *config, lf_client **out);

/* Keeps the client's memory until lfi_client_drop, also across a close on another thread. Or gives
 * LF_EINVAL or LF_EFORKED, with the cause recorded. */
int lfi_client_retain(lf_client *client);

/* While unlocked. It does nothing in a forked child. */
void lfi_client_drop(lf_client *client);

/* Retains and locks the client. One of the next two calls undoes that. */
int lfi_client_enter(lf_client *client);

/* Gives `code`. */
int lfi_client_leave(lf_client *client, int code);

/* Waits for the completion, and gives its result with the cause recorded. */
int lfi_client_leave_and_wait(lf_client *client, struct completion *completion);

/* While locked: 0, or LF_ECANCELED with the cause recorded. */
int lfi_client_check_open(const lf_client *client);

/* Submits the operation, which has its kind set, leaves the client, and waits for up to its
 * timeout, or if that is 0 the client's. A failure has its cause recorded. */
int lfi_client_submit_and_wait(lf_client *client, struct operation *operation);

/* The same for a client that is not yet entered. */
int lfi_client_perform(lf_client *client, struct operation *operation);

/* Gives the caller a copy of the entry's value, if it wants one, and frees the entry. */
static inline int hand_out_value(struct queue_entry *entry, char **value, size_t *size)
{
    char *copy = value ? bytes_duplicate(entry->value) : NULL;
    const size_t copied = entry->value.size;
    free(entry);
    if (value && !copy) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    if (value) {
        *value = copy;
    }
    if (size) {
        *size = copied;
    }
    return 0;
}

#endif

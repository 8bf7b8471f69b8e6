/* What the handles of one client share. */
#ifndef LF_API_CLIENT_H
#define LF_API_CLIENT_H

#include "api/config.h"
#include "api/mailbox.h"
#include "util/tree.h"

#include <stdatomic.h>

/* Receives the core's notices about one request or observer. */
struct owner {
    void (*notify)(struct owner *owner, const struct notice *notice);
    bool (*move_deadline)(struct owner *owner, int64_t deadline);
};

struct lf_client {
    struct runtime runtime; /* its mutex guards every handle, too */
    struct settings settings;
    struct mailbox mailbox;
    struct logger *logger;
    char *requester;
    struct tree reentries;
    atomic_size_t references; /* the caller's until the close, and each handle's */
};

static inline bool client_forked(const lf_client *client)
{
    return runtime_forked(&client->runtime);
}

/* Locks the client; or gives LF_EINVAL or LF_EFORKED, with the cause recorded. */
int lfi_client_enter(lf_client *client);

static inline int client_leave(lf_client *client, int code)
{
    lfi_runtime_unlock(&client->runtime);
    return code;
}

/* While locked: 0, or LF_ECANCELED with the cause recorded. */
int lfi_client_check_open(const lf_client *client);

static inline void client_retain(lf_client *client)
{
    atomic_fetch_add(&client->references, 1);
}

/* While unlocked. */
void lfi_client_drop(lf_client *client);

#endif

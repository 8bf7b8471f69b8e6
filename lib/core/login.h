/* Greets the members until one answers: to open the client, and to replace a stale auth token. */
#ifndef LF_CORE_LOGIN_H
#define LF_CORE_LOGIN_H

#include "core/call.h"

struct login {
    char *token;     /* NULL without auth */
    uint64_t serial; /* counts logins, so that a late refusal spares a newer token */
    bool usable;
    bool greeting;
    size_t next_member;
    size_t attempts;
    struct call calls[GREETINGS_MAX];
    struct timer next;
};

void lfi_login_init(struct core *core);

/* Greets, unless it is at that already. The present token stays in use meanwhile. */
void lfi_login_refresh(struct core *core);

/* etcd refused the token of that login. */
void lfi_login_expired(struct core *core, uint64_t serial);

void lfi_login_stop(struct core *core);

#endif

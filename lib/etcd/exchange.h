/* The first member of each transport's calls and watches. */
#ifndef LF_ETCD_EXCHANGE_H
#define LF_ETCD_EXCHANGE_H

#include "etcd/transport.h"
#include "util/list.h"

struct exchange {
    struct list link;
    void *tag;
    bool is_watch;
};

/* NULL, for no login, equals only NULL. */
static inline bool same_auth_token(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

/* Copies a text that may be NULL. False without memory. */
static inline bool copy_optional(char **copy, const char *text)
{
    *copy = text ? strdup(text) : NULL;
    return *copy || !text;
}

#endif

/* A background read that asks for a few keys of queues. */
#ifndef LF_CORE_LOCK_KEY_CHECK_H
#define LF_CORE_LOCK_KEY_CHECK_H

#include "core/conn/retry.h"
#include "core/lock/queue_entry.h"

struct key_check;

/* `reply` has a result for each key, or is NULL if etcd refused. It frees the check. */
typedef void (*key_check_done)(void *context, const struct etcd_reply *reply);

/* Copies what it needs of the entries. NULL without memory. */
struct key_check *lfi_key_check_start(struct conn *conn, const struct queue_entry *const *entries,
                                      size_t count, key_check_done done, void *context);

/* Also cancels it. Accepts NULL. */
void lfi_key_check_free(struct key_check *check);

#endif

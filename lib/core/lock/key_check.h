/* A background read that asks whether a few keys are still as they were. */
#ifndef LF_CORE_LOCK_KEY_CHECK_H
#define LF_CORE_LOCK_KEY_CHECK_H

#include "core/conn/retry.h"
#include "core/lock/queue_entry.h"

#define KEY_CHECK_MAX 2

struct key_check;

/* `reply` is NULL unless each key stands with its create revision. It frees the check. */
typedef void (*key_check_done)(void *context, const struct etcd_reply *reply);

/* Copies what it needs of the entries. NULL without memory. */
struct key_check *lfi_key_check_start(struct conn *conn, const struct queue_entry *const *entries,
                                      size_t count, key_check_done done, void *context);

/* Also cancels it. Accepts NULL. */
void lfi_key_check_free(struct key_check *check);

#endif

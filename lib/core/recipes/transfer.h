/* The asker's side of a transfer: it takes the candidates through the steps of transfer_state.h.
 *
 * It deletes no key but its own, and a term ends only by its leader's own release. So whatever
 * becomes of the asker, the queue alone decides who leads. */
#ifndef LF_CORE_RECIPES_TRANSFER_H
#define LF_CORE_RECIPES_TRANSFER_H

#include "core/conn/watch.h"
#include "core/ops/operation.h"
#include "core/recipes/candidate.h"
#include "core/recipes/transfer_state.h"
#include "util/error.h"

/* The caller zeroes it and sets the first group of fields. The end may follow the operation's
 * timeout by as long as a release takes. */
struct transfer {
    struct operation operation;
    const char *name;
    struct bytes to; /* the target's value; without data, the next in line that shows life */

    int64_t token; /* the result: that of the target's term */

    /* Private. */
    struct elections *elections;
    struct owner owner;
    struct request *request; /* NULL once it is over */
    int64_t own_rev;         /* the create revision of its key; 0 until it begins */
    struct timer timer;
    struct watch watch;
    struct transfer_read read;
    bool read_due;
    struct list roster; /* the queue at the first read, with the candidates' values */
    int64_t leader;

    struct transfer_state state;
    int64_t answer_by;
    int64_t call_at; /* when to repeat the call */
    int64_t call_interval;
    struct retried_call call;
    struct etcd_compare compares[2];
    struct etcd_op puts[2];
    char text[TRANSFER_STATE_MAX];

    bool decided;
    int code;
    char error[ERROR_TEXT_MAX];
};

/* The operation has begun. */
void lfi_transfer_start(struct elections *elections, struct transfer *transfer);

#endif

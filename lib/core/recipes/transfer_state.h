/* The state of a transfer, which is the value of the asker's key, and how both sides read it.
 *
 *   transfer <step> <called> <target> <answer>
 *
 * The asker stands in the election's queue as a shared request, and only the oldest such key
 * counts. <called> and <target> are the create revisions of candidates' keys. */
#ifndef LF_CORE_RECIPES_TRANSFER_STATE_H
#define LF_CORE_RECIPES_TRANSFER_STATE_H

#include "core/conn/retry.h"
#include "core/lock/scan.h"

#define TRANSFER_STATE_MAX 80
#define TRANSFER_VALUES_PER_READ 16

/* In their order. */
enum transfer_step {
    STEP_NONE,      /* the value is no transfer's, or the transfer has yet to begin */
    STEP_CHECK,     /* the target shows life */
    STEP_CONSENT,   /* the leader says whether it takes part */
    STEP_MAKE_ROOM, /* each candidate between the two joins again at the back */
    STEP_DRAIN,     /* the leader answers once its work has stopped */
    STEP_RECHECK,   /* the target shows life again */
    STEP_YIELD,     /* the leader ends its term, and joins again */
    STEP_CONFIRM,   /* the target answers once it leads */
};

enum transfer_answer {
    ANSWER_NONE,
    ANSWER_YES,
    ANSWER_NO,
};

struct transfer_state {
    enum transfer_step step;
    int64_t called;
    int64_t target;
    enum transfer_answer answer;
};

struct bytes lfi_transfer_state_format(char text[TRANSFER_STATE_MAX], struct transfer_state state);

/* Reads a queue and the transfer in it, at one revision. */
struct transfer_read {
    /* The owner sets these. There is an error if the code is not 0. */
    void (*done)(struct transfer_read *read, int code, const char *error);
    bool wants_values; /* of the candidates, too */

    /* The result, which lasts until the next start. */
    struct scan scan;
    const struct queue_entry *asker; /* the oldest shared request, or NULL */
    struct transfer_state state;

    /* Private. */
    struct conn *conn;
    struct retried_call call;
    struct list *unvalued;
    struct etcd_op ranges[TRANSFER_VALUES_PER_READ];
};

/* For a zeroed struct. Gives 0 or LF_ENOMEM. */
int lfi_transfer_read_init(struct transfer_read *read, struct conn *conn, struct bytes name);
void lfi_transfer_read_start(struct transfer_read *read);
void lfi_transfer_read_clear(struct transfer_read *read);

#endif

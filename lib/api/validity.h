/* Whether a handle holds, readable from any thread without a mutex.
 *
 * A reader that sees the deadline pass zeroes it, and a writer moves it only if nobody has. So a
 * renewal that is confirmed at the last moment cannot revive a hold that someone has seen end. */
#ifndef LF_API_VALIDITY_H
#define LF_API_VALIDITY_H

#include "api/mirror.h"
#include "runtime/clock.h"

#include <stdatomic.h>

struct validity {
    _Atomic int64_t token;
    _Atomic int64_t deadline; /* 0 unless held */
    struct mirror mirror;     /* for forked children */
};

/* The last hold must have ended: then no reader pairs its deadline with the new token. */
static inline void validity_begin(struct validity *validity, int64_t token, int64_t deadline)
{
    mirror_begin(&validity->mirror, token, deadline);
    atomic_store(&validity->token, token);
    atomic_store(&validity->deadline, deadline);
}

/* 0 ends the hold. False if it had ended already. */
static inline bool validity_move(struct validity *validity, int64_t deadline)
{
    int64_t old = atomic_load(&validity->deadline);
    const bool moved =
        old != 0 && atomic_compare_exchange_strong(&validity->deadline, &old, deadline);
    mirror_move(&validity->mirror, moved ? deadline : 0);
    return moved;
}

/* Nanoseconds; 0 unless held. */
static inline int64_t validity_left(struct validity *validity)
{
    int64_t deadline = atomic_load(&validity->deadline);
    while (deadline != 0) {
        const int64_t left = deadline - clock_now();
        if (left > 0) {
            return left;
        }
        if (atomic_compare_exchange_strong(&validity->deadline, &deadline, 0)) {
            break;
        }
    }
    return 0;
}

static inline int64_t validity_left_under(struct validity *validity, int64_t token)
{
    if (atomic_load(&validity->token) != token) {
        return 0;
    }
    const int64_t left = validity_left(validity);
    return atomic_load(&validity->token) == token ? left : 0;
}

#endif

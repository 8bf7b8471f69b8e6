/* A candidate's part in transfers. It watches its own key, which an asker touches to call it, and
 * until then it sends nothing. */
#ifndef LF_CORE_RECIPES_CANDIDATE_H
#define LF_CORE_RECIPES_CANDIDATE_H

#include "core/lock/locks.h"
#include "util/list.h"

/* What candidates and askers use of their client. The wiring fills it in. */
struct elections {
    struct conn *conn;
    struct locks *locks;
    struct timers *timers;
    int64_t answer_timeout; /* how long a candidate that is called may stay silent */
    struct list candidates;
};

/* As lfi_request_start, for a candidate. If the spec says `transferable`, a leader's owner may get
 * LF_EVENT_DRAIN. */
int lfi_candidate_start(struct elections *elections, const struct request_spec *spec,
                        struct request **out);

/* Answers LF_EVENT_DRAIN. The end of the term, or LF_EVENT_RESUME, follows. False if this term owes
 * no answer. */
bool lfi_candidate_drained(struct request *request);

/* Once their requests have ended. */
void lfi_candidates_close(struct elections *elections);

#endif

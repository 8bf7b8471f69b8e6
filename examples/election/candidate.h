/* The part of a daemon that does not depend on its event loop: it stands for election, and while it
 * leads it counts up the etcd key NAME/data/count. */
#ifndef CANDIDATE_H
#define CANDIDATE_H

#include <leasefence.h>

#define WORK_INTERVAL_MS 250

struct candidate {
    const char *name;
    lf_client *client;
    lf_election *election;
    int64_t token; /* of the running term, or 0 */
    bool at_risk;
    bool failed; /* the campaign has ended: the loop should too */
};

/* Takes NAME and VALUE from the arguments, and the settings from LEASEFENCE_*. On failure it has
 * said why, and there is nothing to stop. */
bool candidate_start(struct candidate *candidate, int argc, char **argv);

/* Call it when lf_client_fd(candidate->client) is readable. */
void candidate_dispatch(struct candidate *candidate);

/* Call it every WORK_INTERVAL_MS. */
void candidate_work(struct candidate *candidate);

/* Resigns, so that the successor need not wait for the TTL. Gives the exit status. */
int candidate_stop(struct candidate *candidate);

#endif

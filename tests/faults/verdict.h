#ifndef FAULTS_VERDICT_H
#define FAULTS_VERDICT_H

#include "story.h"

struct verdict {
    int lost[STORES];    /* acknowledged writes */
    int refused[STORES]; /* writes */
    int violations;      /* of every rule but the one against lost writes */
};

/* Checks the rules in README.md, and prints what breaks them and a summary. */
struct verdict verdict_reach(const struct story *story);

bool verdict_is_clean(const struct verdict *verdict);

#endif

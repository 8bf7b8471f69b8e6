#ifndef FAULTS_RULES_H
#define FAULTS_RULES_H

#include "analysis.h"

struct findings {
    int lost[STORES];    /* acknowledged writes */
    int refused[STORES]; /* writes */
    int violations;      /* of every rule but the one against lost writes */
};

/* Checks the rules in README.md, and prints what breaks them and a summary. */
struct findings rules_check(const struct analysis *analysis);

bool findings_are_empty(const struct findings *findings);

#endif

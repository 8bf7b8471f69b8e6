/* A worker's access to the two stores, each of which holds one number. */
#ifndef FAULTS_REGISTER_H
#define FAULTS_REGISTER_H

#include "history.h"
#include "workload.h"

#include <stdint.h>

enum outcome {
    OUTCOME_DONE,
    OUTCOME_REFUSED,
    OUTCOME_UNKNOWN
};

/* The file and the snares are in the working directory. Any failure that is no outcome ends the
 * process. */
void registers_open(const char *conninfo, enum variant chosen);
void registers_close(void);

/* These use the guard as far as the variant does. */
enum outcome register_claim(enum store store, int64_t token);
enum outcome register_read(enum store store, int64_t token, int64_t *value);
enum outcome register_write(enum store store, int64_t token, int64_t value);

#endif

/* A worker's access to the two stores, each of which holds one number. */
#ifndef FAULTS_REGISTER_H
#define FAULTS_REGISTER_H

#include "history.h"
#include "workload.h"

#include <stdint.h>

enum store_outcome {
    OUTCOME_DONE,
    OUTCOME_REFUSED,
    OUTCOME_UNKNOWN
};

/* The file and the pause files are in the working directory. Any failure that is no outcome ends
 * the process. */
void registers_open(const char *conninfo, enum variant chosen);
void registers_close(void);

/* These use the guard as far as the variant does. */
enum store_outcome register_claim(enum store_id store, int64_t token);
enum store_outcome register_read(enum store_id store, int64_t token, int64_t *value);
enum store_outcome register_write(enum store_id store, int64_t token, int64_t value);

#endif

/* What the run and its workers agree on. */
#ifndef FAULTS_WORKLOAD_H
#define FAULTS_WORKLOAD_H

enum variant {
    VARIANT_GUARDED,
    VARIANT_UNGUARDED,
    VARIANT_UNCLAIMED, /* writes are guarded, but a holder reads before it has claimed */
    VARIANTS
};

/* A worker's arguments; etcd's settings are in its environment. */
enum {
    ARGUMENT_ACTOR = 1,
    ARGUMENT_SERIAL, /* counts the workers that the run has started */
    ARGUMENT_SEED,
    ARGUMENT_VARIANT,
    ARGUMENT_HISTORY,
    ARGUMENT_DIRECTORY, /* which has the file and the pause files */
    ARGUMENT_CONNINFO,
    ARGUMENTS
};

#define REGISTER_FILE "register"

/* An empty file asks for a pause. The worker that comes to that point of an update, and succeeds in
 * removing the file, freezes itself. Random freezes would rarely hit these points. */
enum pause_point {
    PAUSE_BEFORE_WRITE,  /* it has read, and has checked that it holds */
    PAUSE_BEFORE_COMMIT, /* in the table's transaction */
    PAUSE_AFTER_WRITE
};
#define PAUSE_FILE "pause-%s-%d" /* the store's name and the point */

#endif

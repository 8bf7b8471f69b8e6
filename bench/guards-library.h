/* The guards that are calls of a library: a file, the gate, etcd's keys and S3. */
#ifndef BENCH_GUARDS_LIBRARY_H
#define BENCH_GUARDS_LIBRARY_H

#include <stdbool.h>

enum {
    LIBRARY_GUARDS = 4
};

struct library_guard {
    const char *name;
    int rounds;
    bool (*start)(void); /* false if this machine lacks the store */
    void (*plain)(void); /* the unguarded write */
    void (*fenced)(void);
};

extern const struct library_guard library_guards[LIBRARY_GUARDS];

#endif

/* A program that is driven through its standard input and output, and measured from outside. */
#ifndef BENCH_CHILD_H
#define BENCH_CHILD_H

#include <stdbool.h>

#include <sys/types.h>

struct piped_child {
    const char *program;
    pid_t pid;
    int input;
    int output;
    int silence_max_ms; /* a minute, unless the caller changes it; -1 is no limit */
    char buffer[4096];
    size_t first; /* of the bytes that are not taken yet */
    size_t end;
};

struct process_usage {
    double resident_mb;
    double threads;
    double connections;
};

/* A program that does not start, ends early or stays silent too long ends the benchmark. */
struct piped_child *child_start(const char *const *argv);
void child_send(const struct piped_child *child, const char *line);

/* The next line, without its end and valid until the next read; NULL once the output has ended. */
const char *child_read(struct piped_child *child);

/* Reads a line that must start with that word, and gives the rest of it. */
const char *child_expect(struct piped_child *child, const char *word);

/* Whether a read would find something within the time. */
bool child_speaks(const struct piped_child *child, int within_ms);

void child_end_input(struct piped_child *child);

/* Ends its input, if it has not ended, and waits for it to succeed. */
void child_finish(struct piped_child *child);
void child_kill(struct piped_child *child);

struct process_usage usage_of(pid_t pid);
double processor_us_of(pid_t pid);

#endif

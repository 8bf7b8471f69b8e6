/*
 * What the gate costs: bench-gate DIRECTORY, where the directory does not exist yet. It is left
 * behind. Each figure for checks is the median of several runs of lf_gate_enter plus lf_gate_leave.
 */
#include "leasefence-guard.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum {
    NAMES = 1000000,
    NAME_SIZE = 16,
    CHECKS = 2000000,
    RUNS = 7,
    SINGLE_RISES = 500,
    LOADERS = 250
};

static lf_gate *gate;
static char names[NAMES][NAME_SIZE];

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void must(int status)
{
    if (status != 0) {
        fprintf(stderr, "bench-gate: %s\n", lf_guard_last_error());
        exit(EXIT_FAILURE);
    }
}

static void check(const char *name)
{
    lf_gate_pass *pass = NULL;
    must(lf_gate_enter(gate, name, 5, -1, &pass));
    lf_gate_leave(pass);
}

/* A thread's work: `calls` checks, spread over `count` names from `first` on. */
struct share {
    size_t first;
    size_t count;
    size_t calls;
};

static void *check_share(void *argument)
{
    const struct share *share = argument;
    for (size_t call = 0, index = 0; call < share->calls; call++) {
        check(names[share->first + index]);
        index = index + 1 == share->count ? 0 : index + 1;
    }
    return NULL;
}

/* Gives the seconds that it takes. Each thread's names start `step` after those of the last. */
static double run(size_t threads, struct share share, size_t step)
{
    pthread_t ids[LOADERS];
    struct share shares[LOADERS];
    const double began = now_s();
    for (size_t i = 0; i < threads; i++) {
        shares[i] = share;
        shares[i].first += i * step;
        if (pthread_create(&ids[i], NULL, check_share, &shares[i]) != 0) {
            fputs("bench-gate: cannot start a thread\n", stderr);
            exit(EXIT_FAILURE);
        }
    }
    for (size_t i = 0; i < threads; i++) {
        pthread_join(ids[i], NULL);
    }
    return now_s() - began;
}

static int ascending(const void *left, const void *right)
{
    const double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static void report_checks(const char *what, size_t threads, size_t count, size_t step)
{
    double ns[RUNS];
    for (int i = 0; i < RUNS; i++) {
        ns[i] = run(threads, (struct share){0, count, CHECKS}, step) * 1e9 / CHECKS;
    }
    qsort(ns, RUNS, sizeof *ns, ascending);
    printf("check, %-32s %6.1f ns (%.1f to %.1f)\n", what, ns[RUNS / 2], ns[0], ns[RUNS - 1]);
}

/* A prime stride lists every name, in an order that the processor's prefetcher cannot follow. */
static void list_names(size_t stride)
{
    for (size_t i = 0, number = 0; i < NAMES; i++, number = (number + stride) % NAMES) {
        snprintf(names[i], NAME_SIZE, "volume/%07zu", number);
    }
}

static long peak_mib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

int main(int argc, char **argv)
{
    if (argc != 2 || access(argv[1], F_OK) == 0) {
        fputs("usage: bench-gate NEW-DIRECTORY\n", stderr);
        return EXIT_FAILURE;
    }
    list_names(1);
    const long memory_before = peak_mib();
    must(lf_gate_open(argv[1], &gate));
    printf("rise, one thread: %.0f us\n",
           run(1, (struct share){0, SINGLE_RISES, SINGLE_RISES}, 0) * 1e6 / SINGLE_RISES);
    const size_t each = NAMES / LOADERS;
    printf("rises, %d threads: %.0f a second\n", LOADERS,
           (NAMES - SINGLE_RISES) / run(LOADERS, (struct share){0, each, each}, each));
    printf("memory for %d names: %ld MiB\n", NAMES, peak_mib() - memory_before);
    lf_gate_close(gate);
    const double began = now_s();
    must(lf_gate_open(argv[1], &gate));
    printf("loading them: %.2f s\n", now_s() - began);

    list_names(611953);
    report_checks("one name", 1, 1, 0);
    report_checks("1,000 names in turn", 1, 1000, 0);
    report_checks("all names, scattered", 1, NAMES, 0);
    report_checks("two threads, a name each", 2, 1, NAMES / 2);
    report_checks("two threads, the same name", 2, 1, 0);
    lf_gate_close(gate);
    return EXIT_SUCCESS;
}

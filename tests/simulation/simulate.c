/* Runs the core under random faults, for a range of seeds. docs/guarantees.md explains it. */
#include "tally.h"
#include "timeline.h"
#include "trial.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#define JOBS_MAX 256
#define FAILURES_SHOWN 10 /* by each job, which then stops */
#define TAIL_LINES 150
#define HANG_S 60

/* From this many seeds on, everything that is tallied must have occurred. */
#define SEEDS_FOR_COVERAGE 2000

static const char usage[] = "usage: simulate [--first SEED] [--count N] [--jobs N]\n"
                            "       simulate --seed SEED      prints that run's whole timeline\n";

struct options {
    uint64_t first;
    uint64_t count;
    uint64_t jobs;
    bool replay;
};

/* In memory that a job shares with its parent, which so learns the seed of a crash. */
struct progress {
    pid_t pid;
    uint64_t seed;
    uint64_t done;
    uint64_t failures;
    uint64_t first_failure;
    uint64_t tallies[TALLY_KINDS];
};

static bool parse_number(const char *text, uint64_t *out)
{
    char *end = NULL;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && *end == '\0' && errno == 0;
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"first", required_argument, NULL, 'f'},
        {"count", required_argument, NULL, 'c'},
        {"jobs", required_argument, NULL, 'j'},
        {"seed", required_argument, NULL, 's'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        uint64_t *number = option == 'c'   ? &options->count
                           : option == 'j' ? &options->jobs
                                           : &options->first;
        options->replay |= option == 's';
        if (option == '?' || !parse_number(optarg, number)) {
            return false;
        }
    }
    return optind == argc && options->count > 0 && options->jobs > 0 && options->jobs <= JOBS_MAX;
}

static void run_share(const struct options *options, uint64_t job, struct progress *progress)
{
    for (uint64_t i = job; i < options->count && progress->failures < FAILURES_SHOWN;
         i += options->jobs) {
        progress->seed = options->first + i;
        alarm(HANG_S);
        const char *violation = trial_run(progress->seed);
        if (violation) {
            printf("seed %" PRIu64 ": %s\n", progress->seed, violation);
            if (progress->failures++ == 0) {
                progress->first_failure = progress->seed;
            }
        }
        progress->done++;
    }
    memcpy(progress->tallies, tallies, sizeof tallies);
}

static void print_tail(uint64_t seed)
{
    char *text = NULL;
    size_t size = 0;
    timeline = open_memstream(&text, &size);
    if (!timeline) {
        return;
    }
    trial_run(seed);
    fclose(timeline);
    size_t start = size;
    for (size_t lines = 0; start > 0 && (text[start - 1] != '\n' || lines++ < TAIL_LINES);) {
        start--;
    }
    printf("\nThe end of seed %" PRIu64 "; --seed %" PRIu64 " prints all of it:\n%s", seed, seed,
           text + start);
    free(text);
}

/* Adds the job's results to `total`. False if it crashed or hung. */
static bool collect(const struct progress *job, struct progress *total)
{
    int status = 0;
    const bool ended = waitpid(job->pid, &status, 0) == job->pid && status == 0;
    if (!ended) {
        printf("seed %" PRIu64 ": the run crashed or hung; --seed prints its timeline\n",
               job->seed);
    }
    if (total->failures == 0) {
        total->first_failure = job->first_failure;
    }
    total->failures += job->failures;
    total->done += job->done;
    for (size_t kind = 0; kind < TALLY_KINDS; kind++) {
        total->tallies[kind] += job->tallies[kind];
    }
    return ended;
}

/* False if something never occurred. */
static bool print_tallies(const struct progress *total)
{
    bool covered = true;
    for (size_t kind = 0; kind < TALLY_KINDS; kind++) {
        const bool missing = total->tallies[kind] == 0 && total->done >= SEEDS_FOR_COVERAGE;
        printf("%12" PRIu64 " %s%s\n", total->tallies[kind], tally_text((enum tally)kind),
               missing ? ": NEVER EXERCISED" : "");
        covered &= !missing;
    }
    return covered;
}

static int run_range(const struct options *options)
{
    struct progress *jobs = mmap(NULL, options->jobs * sizeof *jobs, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (jobs == MAP_FAILED) {
        perror("simulate: mmap");
        return EX_OSERR;
    }
    for (uint64_t job = 0; job < options->jobs; job++) {
        const pid_t pid = fork();
        if (pid < 0) {
            perror("simulate: fork");
            return EX_OSERR;
        }
        if (pid == 0) {
            run_share(options, job, &jobs[job]);
            return EXIT_SUCCESS;
        }
        jobs[job].pid = pid;
    }
    struct progress total = {0};
    bool clean = true;
    for (uint64_t job = 0; job < options->jobs; job++) {
        clean &= collect(&jobs[job], &total);
    }
    if (total.failures > 0) {
        print_tail(total.first_failure);
    }
    if (!clean || total.failures > 0 || !print_tallies(&total)) {
        return EXIT_FAILURE;
    }
    printf("%" PRIu64 " seeds from %" PRIu64 " broke no rule\n", total.done, options->first);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct options options = {.first = 1, .count = SEEDS_FOR_COVERAGE, .jobs = 1};
    if (!parse_options(argc, argv, &options)) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!options.replay) {
        return run_range(&options);
    }
    timeline = stdout;
    return trial_run(options.first) ? EXIT_FAILURE : EXIT_SUCCESS;
}

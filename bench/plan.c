#include "plan.h"

#include "common.h"
#include "harness/process.h"
#include "harness/support.h"

#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#define DEFAULT_ROUNDS 5
#define DEFAULT_LIBRARIES "default,gateway,go,curator"

const struct plan_choice libraries[LIBRARIES] = {
    [DEFAULT] = {"default", "leasefence"},
    [GATEWAY] = {"gateway", "leasefence, gateway"},
    [GRPC] = {"grpc", "leasefence, gRPC"},
    [BASELINE] = {"baseline", "leasefence, baseline"},
    [GO] = {"go", "Go"},
    [CURATOR] = {"curator", "Curator"},
    [REDIS] = {"redis", "Redis"},
};

const struct plan_choice workloads[WORKLOADS] = {
    [ONE_THREAD] = {"single", "1 thread"},
    [ASYNC_RELEASE] = {"async", "1 thread, async release"},
    [OWN_LOCKS] = {"parallel", "64 threads, a lock each"},
    [CLIENTS_8] = {"clients8", "8 clients, one lock"},
    [CLIENTS_64] = {"clients64", "64 clients, one lock"},
    [THREADS_64] = {"threads64", "64 threads, one lock"},
    [NEAR_ONE_THREAD] = {"2ms-single", "3 members 2 ms away: 1 thread"},
    [NEAR_CLIENTS_8] = {"2ms-clients8", "3 members 2 ms away: 8 clients, one lock"},
    [FAR_ONE_THREAD] = {"50ms-single", "3 members 50 ms away: 1 thread"},
    [FAR_CLIENTS_8] = {"50ms-clients8", "3 members 50 ms away: 8 clients, one lock"},
    [SALE_LONG] = {"sale1-long", "Flash sale, one client, waits of 3 s"},
    [SALE_SHORT] = {"sale1-short", "Flash sale, one client, waits of 300 ms"},
    [SALE_CLIENTS_LONG] = {"sale4-long", "Flash sale, 4 clients, waits of 3 s"},
    [SALE_CLIENTS_SHORT] = {"sale4-short", "Flash sale, 4 clients, waits of 300 ms"},
    [CLIENTS_1000] = {"clients1000", "1,000 clients, one lock"},
    [SCALE] = {"scale", "One client with thousands of holds or waits"},
    [IDLE_WAITERS] = {"idle-waiters", "100 idle waiters"},
    [IDLE_HOLDER] = {"idle-holder", "An idle holder"},
    [COMMAND] = {"command", "Running `true` under a lock"},
    [CHECKS] = {"checks", "Checks of a hold and of a token"},
    [TRANSFER] = {"transfer", "A transfer of the lead"},
};

static void list_choices(const char *title, const struct plan_choice *choices, size_t count)
{
    printf("\n%s:\n", title);
    for (size_t i = 0; i < count; i++) {
        printf("  %-14s %s\n", choices[i].key, choices[i].title);
    }
}

static void help(void)
{
    printf("usage: bench [OPTION]...\n"
           "  -w, --workloads LIST  with commas; a * matches any text (all)\n"
           "  -l, --libraries LIST  likewise (" DEFAULT_LIBRARIES ")\n"
           "  -b, --baseline DIR    adds the library of another build directory\n"
           "  -a, --largest-on-all  1,000 clients and 10,000 locks on gateway and baseline too\n"
           "  -s, --seconds NUMBER  measured in a run; slow workloads take a multiple (%g)\n"
           "  -r, --rounds NUMBER   runs behind each figure (%d)\n",
           DEFAULT_MEASURED_MS / 1e3, DEFAULT_ROUNDS);
    list_choices("Workloads", workloads, WORKLOADS);
    list_choices("Libraries", libraries, LIBRARIES);
}

static void choose(const char *list, const struct plan_choice *choices, size_t count, bool *chosen)
{
    do {
        const char *pattern = format_text("%.*s", (int)strcspn(list, ","), list);
        bool known = false;
        for (size_t i = 0; i < count; i++) {
            if (fnmatch(pattern, choices[i].key, 0) == 0) {
                chosen[i] = known = true;
            }
        }
        if (!known) {
            errx(EX_USAGE, "\"%s\" is not among the choices that --help lists", pattern);
        }
        list += strlen(pattern);
    } while (*list++);
}

/* Without this check, the loader would quietly use this build's library in the baseline's place. */
static const char *checked_baseline(const char *directory)
{
    const char *library = format_text("%s/lib/.libs/libleasefence.so.0", directory);
    if (access(library, R_OK) != 0) {
        err(EX_USAGE, "--baseline takes a build directory, but %s", library);
    }
    return directory;
}

static double number_within(const char *option, const char *text, double lowest, double highest)
{
    char *end = NULL;
    const double number = strtod(text, &end);
    if (*end || !(number >= lowest && number <= highest)) {
        errx(EX_USAGE, "%s takes a number from %g to %g, not \"%s\"", option, lowest, highest,
             text);
    }
    return number;
}

struct bench_plan plan_parse(int argc, char **argv)
{
    static const struct option options[] = {
        {"workloads", required_argument, NULL, 'w'},
        {"libraries", required_argument, NULL, 'l'},
        {"baseline", required_argument, NULL, 'b'},
        {"largest-on-all", no_argument, NULL, 'a'},
        {"seconds", required_argument, NULL, 's'},
        {"rounds", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct bench_plan plan = {.measured_ms = DEFAULT_MEASURED_MS, .rounds = DEFAULT_ROUNDS};
    const char *workload_list = "*";
    const char *library_list = DEFAULT_LIBRARIES;
    for (int option; (option = getopt_long(argc, argv, "w:l:b:as:r:h", options, NULL)) != -1;) {
        switch (option) {
        case 'w':
            workload_list = optarg;
            break;
        case 'l':
            library_list = optarg;
            break;
        case 'b':
            plan.baseline = checked_baseline(optarg);
            break;
        case 'a':
            plan.largest_on_all = true;
            break;
        case 's':
            plan.measured_ms = (int64_t)(number_within("--seconds", optarg, 0.2, 300) * 1000);
            break;
        case 'r':
            plan.rounds = (int)number_within("--rounds", optarg, 1, 1000);
            break;
        case 'h':
            help();
            exit(EXIT_SUCCESS);
        default:
            errx(EX_USAGE, "see --help");
        }
    }
    if (optind < argc) {
        errx(EX_USAGE, "\"%s\" is no option; see --help", argv[optind]);
    }
    choose(workload_list, workloads, WORKLOADS, plan.workloads);
    choose(library_list, libraries, LIBRARIES, plan.libraries);
    if (plan.libraries[BASELINE] && !plan.baseline) {
        errx(EX_USAGE, "the library \"baseline\" needs --baseline");
    }
    plan.libraries[BASELINE] = plan.baseline != NULL;
    return plan;
}

bool plan_runs_largest(const struct bench_plan *plan, enum library library)
{
    return plan->largest_on_all || (library != GATEWAY && library != BASELINE);
}

int64_t plan_scale(const struct bench_plan *plan, int64_t duration_ms)
{
    return duration_ms * plan->measured_ms / DEFAULT_MEASURED_MS;
}

const char *const *plan_launcher(const struct bench_plan *plan, enum library library)
{
    if (library == DEFAULT) {
        return NULL;
    }
    const char *variable = library == BASELINE
                               ? format_text("LD_LIBRARY_PATH=%s/lib/.libs", plan->baseline)
                               : format_text("LEASEFENCE_TRANSPORT=%s", libraries[library].key);
    return argv_join(ARGV("env", variable), NULL);
}

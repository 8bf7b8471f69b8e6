#include "plan.h"

#include "common.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>

#define DEFAULT_MEASURED_MS 1500
#define DEFAULT_ROUNDS 5

const struct choice contenders[CONTENDERS] = {
    [GRPC] = {"grpc", "leasefence, gRPC"},
    [GATEWAY] = {"gateway", "leasefence, gateway"},
    [GO] = {"go", "Go"},
    [CURATOR] = {"curator", "Curator"},
    [REDIS] = {"redis", "Redis"},
};

const struct choice workloads[WORKLOADS] = {
    [ONE_THREAD] = {"single", "1 thread, blocking release"},
    [ASYNC_RELEASE] = {"async", "1 thread, async release"},
    [OWN_LOCKS] = {"parallel", "64 threads, one client, a lock each"},
    [FEW_CLIENTS] = {"clients8", "8 clients, one lock"},
    [MANY_CLIENTS] = {"clients64", "64 clients, one lock"},
    [MANY_THREADS] = {"threads64", "64 threads, one client, one lock"},
    [SCALE] = {"scale", "one client with thousands of holds or waits"},
    [FOOTPRINT] = {"footprint", "an idle holder, and the command against etcdctl lock"},
    [CHECKS] = {"checks", "lf_lock_held and the guard's gate"},
};

static void list_choices(const char *title, const struct choice *choices, size_t count)
{
    printf("\n%s:\n", title);
    for (size_t i = 0; i < count; i++) {
        printf("  %-10s %s\n", choices[i].key, choices[i].title);
    }
}

static void help(void)
{
    printf("usage: bench [OPTION]...\n"
           "  -w, --workloads LIST   with commas (all)\n"
           "  -c, --contenders LIST  with commas (all)\n"
           "  -s, --seconds NUMBER   measured in each run (%g)\n"
           "  -r, --rounds NUMBER    runs behind each figure (%d)\n",
           DEFAULT_MEASURED_MS / 1e3, DEFAULT_ROUNDS);
    list_choices("Workloads", workloads, WORKLOADS);
    list_choices("Contenders", contenders, CONTENDERS);
}

/* Chooses all without a list. */
static void choose(char *list, const struct choice *choices, size_t count, bool *chosen)
{
    for (size_t i = 0; i < count; i++) {
        chosen[i] = !list;
    }
    while (list) {
        const char *key = strsep(&list, ",");
        size_t i = 0;
        while (i < count && strcmp(key, choices[i].key) != 0) {
            i++;
        }
        if (i == count) {
            errx(EX_USAGE, "\"%s\" is not among the choices that --help lists", key);
        }
        chosen[i] = true;
    }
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

struct plan plan_parse(int argc, char **argv)
{
    static const struct option options[] = {
        {"workloads", required_argument, NULL, 'w'},
        {"contenders", required_argument, NULL, 'c'},
        {"seconds", required_argument, NULL, 's'},
        {"rounds", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct plan plan = {.measured_ms = DEFAULT_MEASURED_MS, .rounds = DEFAULT_ROUNDS};
    char *workload_list = NULL;
    char *contender_list = NULL;
    for (int option; (option = getopt_long(argc, argv, "w:c:s:r:h", options, NULL)) != -1;) {
        switch (option) {
        case 'w':
            workload_list = optarg;
            break;
        case 'c':
            contender_list = optarg;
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
    choose(contender_list, contenders, CONTENDERS, plan.contenders);
#ifndef HAVE_GRPC
    if (plan.contenders[GRPC]) {
        warnx("this build has no gRPC, so that contender is left out");
        plan.contenders[GRPC] = false;
    }
#endif
    return plan;
}

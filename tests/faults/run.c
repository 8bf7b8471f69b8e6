/* The fault run. README.md says what it does and how to read it. */
#include "nemesis.h"
#include "rules.h"
#include "timeline.h"

#include "harness/process.h"
#include "harness/support.h"

#include <leasefence.h>

#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "usage: run [OPTION...]\n"
    "  --duration TIME    of each variant (30s)\n"
    "  --variant NAME     guarded, unguarded or unclaimed (all three, in turn)\n"
    "  --seed NUMBER      from 0 to 4294967295 (a new one)\n"
    "  --transport NAME   auto, gateway or grpc ($LEASEFENCE_TRANSPORT, or auto)\n"
    "  --etcd PROGRAM     the server ($ETCD, or etcd)\n"
    "  --released FOLDER  libraries of a release, for the last worker (none)\n"
    "  --output FOLDER    for a folder of results for each variant (fault-runs)\n";

static const char *const variant_names[VARIANTS] = {"guarded", "unguarded", "unclaimed"};

struct fault_run_options {
    int64_t duration_ms;
    enum variant first;
    enum variant last;
    uint32_t seed;
    const char *transport;
    const char *released;
    const char *output;
};

static _Noreturn void refuse(const char *why)
{
    fprintf(stderr, "run: %s\n%s", why, usage);
    exit(EX_USAGE);
}

static enum variant parse_variant(const char *text)
{
    for (enum variant variant = 0; variant < VARIANTS; variant++) {
        if (strcmp(text, variant_names[variant]) == 0) {
            return variant;
        }
    }
    refuse(format_text("there is no variant \"%s\"", text));
}

static uint32_t parse_seed(const char *text)
{
    char *end;
    const long long seed = strtoll(text, &end, 10);
    if (end == text || *end || seed < 0 || seed > UINT32_MAX) {
        refuse(format_text("\"%s\" is no seed", text));
    }
    return (uint32_t)seed;
}

static void check_transport(const char *transport)
{
    lf_config *config = NULL;
    if (lf_config_new(&config) != 0 || lf_config_set(config, "transport", transport) != 0) {
        refuse(lf_last_error());
    }
    lf_config_free(config);
}

static struct fault_run_options parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"duration", required_argument, NULL, 'd'},
                                          {"variant", required_argument, NULL, 'v'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"transport", required_argument, NULL, 't'},
                                          {"etcd", required_argument, NULL, 'e'},
                                          {"output", required_argument, NULL, 'o'},
                                          {"released", required_argument, NULL, 'r'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct fault_run_options options = {
        .duration_ms = 30000,
        .last = VARIANTS - 1,
        .seed = (uint32_t)time(NULL) ^ ((uint32_t)getpid() << 16),
        .transport = getenv("LEASEFENCE_TRANSPORT") ? test_transport() : "auto",
        .output = "fault-runs"};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (option) {
        case 'd':
            if (lf_parse_duration(optarg, &options.duration_ms) != 0) {
                refuse(lf_last_error());
            }
            break;
        case 'v':
            options.first = options.last = parse_variant(optarg);
            break;
        case 's':
            options.seed = parse_seed(optarg);
            break;
        case 't':
            options.transport = optarg;
            break;
        case 'e':
            setenv("ETCD", optarg, 1);
            break;
        case 'r':
            if (access(format_text("%s/libleasefence.so.0", optarg), R_OK) != 0) {
                refuse(format_text("there is no libleasefence.so.0 in \"%s\"", optarg));
            }
            options.released = realpath(optarg, harness_alloc(PATH_MAX));
            break;
        case 'o':
            options.output = optarg;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            refuse("these are the options");
        }
    }
    if (optind < argc) {
        refuse(format_text("unexpected argument \"%s\"", argv[optind]));
    }
    check_transport(options.transport);
    return options;
}

static const char *etcd_version(void)
{
    const char *etcd = getenv("ETCD");
    const char *text = process_run(ARGV(etcd && *etcd ? etcd : "etcd", "--version"), NULL);
    text += strcspn(text, "0123456789");
    return format_text("%.*s", (int)strcspn(text, "\n"), text);
}

/* NULL if the variant showed what it is there to show. */
static const char *failure_reason(enum variant variant, const struct findings *findings)
{
    if (variant == VARIANT_GUARDED) {
        if (!findings_are_empty(findings)) {
            return "a rule was broken";
        }
        return findings->refused[STORE_FILE] && findings->refused[STORE_TABLE]
                   ? NULL
                   : "a guard met no stale write, so the run shows nothing";
    }
    if (findings->violations) {
        return "a rule was broken that needs no guard";
    }
    return findings->lost[STORE_FILE] && findings->lost[STORE_TABLE]
               ? NULL
               : "a store lost no write, so the faults or the checker are too weak";
}

static int run_variant(const struct fault_run_options *options, enum variant variant)
{
    static struct testbed testbed; /* the threads of the nemesis outlive this call */
    testbed.seed = options->seed;
    testbed.variant = variant;
    testbed.transport = options->transport;
    testbed.released = options->released;
    testbed.output = format_text("%s/%s", options->output, variant_names[variant]);
    testbed.history = format_text("%s/history", testbed.output);
    const char *title = format_text(
        "%s, seed %" PRIu32 ", transport %s, etcd %s%s", variant_names[variant], options->seed,
        options->transport, etcd_version(), options->released ? ", with a released worker" : "");
    printf("%s, in %s\n", title, testbed.output);

    process_run(ARGV("mkdir", "-p", "--", testbed.output), NULL);
    file_set_text(testbed.history, "");
    history_open(testbed.history);
    history_note(ACTOR_RUN, EVENT_BEGIN, title);
    testbed_start(&testbed);
    nemesis_run(&testbed, options->duration_ms);
    testbed_finish(&testbed);

    const struct analysis *analysis = analysis_read(testbed.history);
    timeline_draw(analysis, format_text("%s/timeline.svg", testbed.output));
    const struct findings findings = rules_check(analysis);
    const char *why = failure_reason(variant, &findings);
    if (why) {
        printf("FAIL: %s: %s\n", title, why);
        return EXIT_FAILURE;
    }
    printf("PASS: %s\n", variant == VARIANT_GUARDED ? "nothing was lost"
                                                    : "writes were lost, as they must be here");
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const struct fault_run_options options = parse_options(argc, argv);
    environment_scrub();
    setvbuf(stdout, NULL, _IOLBF, 0);
    bool passed = true;
    for (enum variant variant = options.first; variant <= options.last; variant++) {
        /* A process each, because servers and proxies end with theirs. */
        const pid_t pid = process_fork();
        if (pid == 0) {
            _exit(run_variant(&options, variant));
        }
        int status = 0;
        passed = waitpid(pid, &status, 0) == pid && status == 0 && passed;
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

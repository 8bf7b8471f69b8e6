/* A scheduler on poll(2) that never blocks. Run it on several hosts: the leader takes the jobs
 * under work/jobs/, and records one result for each under work/results/. SIGTERM makes it resign.
 *
 *   cc scheduler.c $(pkg-config --cflags --libs leasefence) -o scheduler
 *   LEASEFENCE_ENDPOINTS=etcd1:2379 ./scheduler "$(hostname)" &
 *   etcdctl --endpoints=etcd1:2379 put work/jobs/1 hello */
#include <errno.h>
#include <inttypes.h>
#include <leasefence.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/signalfd.h>

#define ELECTION "scheduler"
#define JOBS "work/jobs/"
#define RESULTS "work/results/"
#define JOB_NAME_MAX 200
#define COMMITS_MAX 256 /* in flight */

struct job {
    STAILQ_ENTRY(job) link;
    struct scheduler *scheduler;
    int64_t token;    /* of the term that has found it */
    int64_t revision; /* of its key */
    size_t size;      /* of its value */
    char key[];
};

struct scheduler {
    lf_client *client;
    lf_election *election;
    lf_watch *watch;
    STAILQ_HEAD(, job) waiting;
    int commits;
    bool standing;
    bool failed;
};

static void give_up(struct scheduler *scheduler, const char *cause)
{
    fprintf(stderr, "giving up: %s\n", cause);
    scheduler->failed = true;
}

static void on_commit_done(const lf_event *event, void *user)
{
    struct job *job = user;
    struct scheduler *scheduler = job->scheduler;
    scheduler->commits--;
    switch (lf_event_code(event)) {
    case 0:
        printf("recorded %s\n", job->key);
        break;
    case LF_EUNKNOWN:
    case LF_EUNAVAILABLE:
        /* Another try is safe: of all that expect the job's revision, only one can take effect. */
        STAILQ_INSERT_TAIL(&scheduler->waiting, job, link);
        return;
    case LF_ECONFLICT: /* an earlier try has recorded it, or someone has changed the job */
    case LF_ESTALE:    /* the next leader will find it */
        break;
    default:
        give_up(scheduler, lf_last_error());
    }
    free(job);
}

/* The job leaves the list in the same step in which its result appears. */
static int record(struct job *job, const char *result)
{
    char key[sizeof RESULTS + JOB_NAME_MAX];
    snprintf(key, sizeof key, RESULTS "%s", job->key + strlen(JOBS));
    lf_txn *txn = NULL;
    int code = lf_txn_new(&txn);
    code = code != 0 ? code : lf_txn_expect(txn, job->key, job->revision);
    code = code != 0 ? code : lf_txn_delete(txn, job->key);
    code = code != 0 ? code : lf_txn_put(txn, key, result, strlen(result));
    code = code != 0 ? code
                     : lf_txn_commit_async(txn, job->scheduler->client, ELECTION, job->token,
                                           on_commit_done, job);
    lf_txn_free(txn);
    return code;
}

/* The work here is to count a job's bytes. It may be done twice; only its record happens once. */
static void run_jobs(struct scheduler *scheduler)
{
    while (!STAILQ_EMPTY(&scheduler->waiting) && scheduler->commits < COMMITS_MAX) {
        struct job *job = STAILQ_FIRST(&scheduler->waiting);
        STAILQ_REMOVE_HEAD(&scheduler->waiting, link);
        char result[32];
        snprintf(result, sizeof result, "%zu bytes", job->size);
        if (!lf_election_leads(scheduler->election, job->token)) {
            free(job);
        } else if (record(job, result) == 0) {
            scheduler->commits++;
        } else {
            give_up(scheduler, lf_last_error());
            free(job);
        }
    }
}

static void add_job(struct scheduler *scheduler, int64_t token, const lf_result *keys, size_t index)
{
    size_t key_size = 0;
    size_t size = 0;
    const char *key = lf_result_key(keys, index, &key_size);
    if (!lf_result_value(keys, index, &size)) {
        return; /* it was deleted */
    }
    if (key_size > strlen(JOBS) + JOB_NAME_MAX) {
        fprintf(stderr, "skipping a job whose name is over %d bytes\n", JOB_NAME_MAX);
        return;
    }
    struct job *job = malloc(sizeof *job + key_size + 1);
    if (!job) {
        give_up(scheduler, "out of memory");
        return;
    }
    *job = (struct job){.scheduler = scheduler,
                        .token = token,
                        .revision = lf_result_key_revision(keys, index),
                        .size = size};
    memcpy(job->key, key, key_size + 1);
    STAILQ_INSERT_TAIL(&scheduler->waiting, job, link);
}

static void forget_jobs(struct scheduler *scheduler)
{
    while (!STAILQ_EMPTY(&scheduler->waiting)) {
        struct job *job = STAILQ_FIRST(&scheduler->waiting);
        STAILQ_REMOVE_HEAD(&scheduler->waiting, link);
        free(job);
    }
}

/* The jobs that there are come first, and then new ones, in the same way. */
static void on_jobs_event(const lf_event *event, void *user)
{
    struct scheduler *scheduler = user;
    const lf_result *keys = lf_event_result(event);
    switch (lf_event_get_type(event)) {
    case LF_EVENT_RESET:
        forget_jobs(scheduler);
        break;
    case LF_EVENT_KEYS:
        for (size_t i = 0; i < lf_result_count(keys); i++) {
            add_job(scheduler, lf_event_token(event), keys, i);
        }
        break;
    case LF_EVENT_FAILED:
        if (lf_event_code(event) != LF_ESTALE) { /* which only says that the term is over */
            give_up(scheduler, lf_last_error());
        }
        break;
    default:
        break;
    }
}

static void on_election_event(const lf_event *event, void *user)
{
    struct scheduler *scheduler = user;
    switch (lf_event_get_type(event)) {
    case LF_EVENT_WAITING:
        puts("standing by");
        break;
    case LF_EVENT_ELECTED:
        printf("elected with token %" PRId64 "\n", lf_event_token(event));
        lf_watch_free(scheduler->watch);
        scheduler->watch = NULL;
        if (lf_watch_new(scheduler->client, ELECTION, lf_event_token(event), JOBS, on_jobs_event,
                         scheduler, &scheduler->watch) != 0) {
            give_up(scheduler, lf_last_error());
        }
        break;
    case LF_EVENT_LOST: /* the library stands again by itself */
        printf("lost: %s\n", lf_loss_text(lf_event_loss(event)));
        break;
    case LF_EVENT_RELEASED:
        puts("resigned");
        scheduler->standing = false;
        break;
    case LF_EVENT_FAILED:
        give_up(scheduler, lf_last_error());
        break;
    default:
        break;
    }
}

/* It does not wait for etcd, which need not be up yet. */
static bool stand(struct scheduler *scheduler, const char *host)
{
    lf_config *config = NULL;
    scheduler->standing =
        lf_config_new(&config) == 0 && lf_config_load_env(config) == 0 &&
        lf_client_start(config, &scheduler->client) == 0 &&
        lf_election_new(scheduler->client, ELECTION, &scheduler->election) == 0 &&
        lf_election_set_callback(scheduler->election, on_election_event, scheduler) == 0 &&
        lf_election_campaign(scheduler->election, host, strlen(host)) == 0;
    lf_config_free(config);
    return scheduler->standing;
}

static void serve(struct scheduler *scheduler, int signals)
{
    struct pollfd sources[] = {{.fd = lf_client_fd(scheduler->client), .events = POLLIN},
                               {.fd = signals, .events = POLLIN}};
    while (!scheduler->failed && (scheduler->standing || scheduler->commits > 0)) {
        if (poll(sources, 2, -1) < 0 && errno != EINTR) {
            give_up(scheduler, strerror(errno));
        } else if (lf_client_dispatch(scheduler->client, 0) != 0) {
            give_up(scheduler, lf_last_error());
        }
        if (sources[1].revents) {
            sources[1] = (struct pollfd){.fd = -1};
            scheduler->standing = lf_election_resign_async(scheduler->election) == 0;
        }
        run_jobs(scheduler);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s HOST\n", argv[0]);
        return EXIT_FAILURE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    const int signals = signalfd(-1, &ending, SFD_CLOEXEC);

    struct scheduler scheduler = {.waiting = STAILQ_HEAD_INITIALIZER(scheduler.waiting)};
    if (signals < 0) {
        give_up(&scheduler, strerror(errno));
    } else if (!stand(&scheduler, argv[1])) {
        give_up(&scheduler, lf_last_error());
    } else {
        serve(&scheduler, signals);
    }
    forget_jobs(&scheduler);
    lf_watch_free(scheduler.watch);
    lf_election_free(scheduler.election);
    lf_client_close(scheduler.client);
    return scheduler.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* jobd: a classic forking daemon. Its master stands for election, and its workers do the jobs.
 *
 *     jobd [-p PID-FILE] [-u USER] CONFIG NAME
 *
 * With -p it goes into the background. HUP reads CONFIG again, and TERM ends it. */
#include "startup.h"
#include "worker.h"

#include <err.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct master {
    const char *name;
    char config_path[PATH_MAX];
    lf_client *client;
    lf_election *election;
    int channels[WORKER_COUNT];
    bool stopping;
    bool failed;
};

static void tell_workers(struct master *master, int64_t message)
{
    for (int i = 0; i < WORKER_COUNT; i++) {
        if (send(master->channels[i], &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
            warn("cannot reach worker %d", i);
            master->failed = true;
        }
    }
}

static void on_event(const lf_event *event, void *user)
{
    struct master *master = user;
    switch (lf_event_get_type(event)) {
    case LF_EVENT_WAITING:
        warnx("standing by");
        break;
    case LF_EVENT_ELECTED:
        warnx("elected with token %" PRId64, lf_event_token(event));
        tell_workers(master, lf_event_token(event));
        break;
    case LF_EVENT_LOST:
        /* The workers have seen it for themselves, and the library stands again. */
        warnx("lost: %s", lf_loss_text(lf_event_loss(event)));
        break;
    case LF_EVENT_FAILED:
        warnx("cannot stand: %s", lf_last_error());
        master->failed = true;
        break;
    default:
        break;
    }
}

static void campaign(struct master *master)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    if (lf_election_campaign(master->election, host, strlen(host)) != 0) {
        warnx("cannot stand: %s", lf_last_error());
        master->failed = true;
    }
}

/* A client does not survive a fork, so this comes after daemonize. */
static void open_client(struct master *master)
{
    lf_config *config = read_config(master->config_path);
    if (!config) {
        exit(EXIT_FAILURE);
    }
    if (lf_client_open(config, &master->client) != 0 ||
        lf_election_new(master->client, master->name, &master->election) != 0 ||
        lf_election_set_callback(master->election, on_event, master) != 0) {
        errx(EXIT_FAILURE, "cannot start: %s", lf_last_error());
    }
    lf_config_free(config);
}

/* The election's handle exists by now, so the workers can ask about all its terms. */
static void start_workers(struct master *master)
{
    for (int i = 0; i < WORKER_COUNT; i++) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) {
            err(EXIT_FAILURE, "cannot start a worker");
        }
        const int pid = lf_client_fork(master->client);
        if (pid < 0) {
            errx(EXIT_FAILURE, "cannot start a worker: %s", lf_last_error());
        }
        master->channels[i] = ends[0];
        if (pid == 0) {
            for (int k = 0; k <= i; k++) {
                close(master->channels[k]);
            }
            _exit(worker_run(
                &(struct worker){master->election, master->name, master->config_path, i, ends[1]}));
        }
        close(ends[1]);
    }
}

/* The lease and the term go on. After a mistake in the file, so do the old settings. */
static void reload(struct master *master)
{
    lf_config *config = read_config(master->config_path);
    if (config && lf_client_reconfigure(master->client, config) == 0) {
        tell_workers(master, MESSAGE_RELOAD);
        warnx("reloaded");
    } else if (config) {
        warnx("cannot reload: %s", lf_last_error());
    }
    lf_config_free(config);
}

static void take_signal(struct master *master, int signals)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) == sizeof info && info.ssi_signo == SIGHUP) {
        reload(master);
    } else {
        master->stopping = true;
    }
}

static void take_message(struct master *master, int worker)
{
    int64_t token = 0;
    if (recv(master->channels[worker], &token, sizeof token, 0) != sizeof token) {
        /* Its last write may still land, so no other worker may go on under this token. */
        warnx("worker %d has died", worker);
        master->failed = true;
    } else if (lf_election_leads(master->election, token)) {
        warnx("a write is in doubt: standing again");
        lf_election_resign_async(master->election);
        campaign(master);
    }
}

static void serve(struct master *master, int signals)
{
    struct pollfd fds[2 + WORKER_COUNT] = {{.fd = signals, .events = POLLIN},
                                           {.fd = lf_client_fd(master->client), .events = POLLIN}};
    for (int i = 0; i < WORKER_COUNT; i++) {
        fds[2 + i] = (struct pollfd){.fd = master->channels[i], .events = POLLIN};
    }
    while (!master->stopping && !master->failed) {
        if (poll(fds, 2 + WORKER_COUNT, -1) < 0) {
            continue;
        }
        if (fds[0].revents) {
            take_signal(master, signals);
        }
        lf_client_dispatch(master->client, 0);
        for (int i = 0; i < WORKER_COUNT; i++) {
            if (fds[2 + i].revents) {
                take_message(master, i);
            }
        }
    }
}

/* The workers finish their jobs first. The close then hands the lead on. */
static void stop(const struct master *master)
{
    for (int i = 0; i < WORKER_COUNT; i++) {
        close(master->channels[i]);
    }
    while (wait(NULL) > 0) {
    }
    lf_election_free(master->election);
    lf_client_close(master->client);
}

/* Workers inherit the mask, and so leave these signals to the master. */
static int catch_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    const int fd = signalfd(-1, &set, SFD_CLOEXEC);
    if (fd < 0) {
        err(EXIT_FAILURE, "cannot catch signals");
    }
    return fd;
}

int main(int argc, char **argv)
{
    const char *pid_path = NULL;
    const char *user = NULL;
    int option = 0;
    while ((option = getopt(argc, argv, "p:u:")) == 'p' || option == 'u') {
        *(option == 'p' ? &pid_path : &user) = optarg;
    }
    if (option != -1 || argc != optind + 2) {
        errx(EXIT_FAILURE, "usage: jobd [-p PID-FILE] [-u USER] CONFIG NAME");
    }
    struct master master = {.name = argv[optind + 1]};
    if (!realpath(argv[optind], master.config_path)) {
        err(EXIT_FAILURE, "%s", argv[optind]);
    }
    const int ready_fd = pid_path ? daemonize(pid_path) : -1;
    const int signals = catch_signals();
    open_client(&master); /* while it may still create the lease file in /run */
    if (user) {
        become_user(user);
    }
    if (pid_path) {
        report_ready(ready_fd);
    }
    start_workers(&master);
    campaign(&master);
    serve(&master, signals);
    stop(&master);
    return master.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

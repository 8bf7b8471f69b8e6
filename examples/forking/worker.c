#include "worker.h"

#include "startup.h"

#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define IDLE_MS 100

struct key {
    char text[LF_NAME_MAX + 64];
};

static struct key key_of(const struct worker *worker, const char *kind, int64_t number)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%s/%s/%" PRId64, worker->name, kind, number);
    return key;
}

/* Gives this worker's next job. */
static int read_place(const struct worker *worker, lf_client *client, int64_t token, int64_t *job)
{
    const struct key key = key_of(worker, "next", worker->index);
    char *text = NULL;
    const int code = lf_kv_get(client, worker->name, token, key.text, &text, NULL);
    if (code != 0) {
        *job = worker->index;
        return code == LF_ENOTFOUND ? 0 : code;
    }
    char *end = NULL;
    *job = strtoll(text, &end, 10);
    if (end == text || *end || *job < 0 || *job > INT64_MAX - WORKER_COUNT ||
        *job % WORKER_COUNT != worker->index) {
        errx(EXIT_FAILURE, "%s holds no number of this worker's jobs", key.text);
    }
    free(text);
    return 0;
}

/* The result and the new place are one write, so no crash can part them. */
static int record_result(const struct worker *worker, lf_client *client, int64_t token, int64_t job,
                         const char *result)
{
    const struct key result_key = key_of(worker, "results", job);
    const struct key place_key = key_of(worker, "next", worker->index);
    char next[24];
    snprintf(next, sizeof next, "%" PRId64, job + WORKER_COUNT);
    lf_txn *txn = NULL;
    int code = lf_txn_new(&txn);
    code = code != 0 ? code : lf_txn_put(txn, result_key.text, result, strlen(result));
    code = code != 0 ? code : lf_txn_put(txn, place_key.text, next, strlen(next));
    code = code != 0 ? code : lf_txn_commit(txn, client, worker->name, token);
    lf_txn_free(txn);
    return code;
}

/* Every call carries the master's token. If the term ends half-way, etcd refuses the rest.
 * LF_ENOTFOUND if there is no job yet. */
static int do_next_job(const struct worker *worker, lf_client *client, int64_t token)
{
    int64_t job = 0;
    int code = read_place(worker, client, token, &job);
    const struct key key = key_of(worker, "jobs", job);
    char *input = NULL;
    size_t size = 0;
    code = code != 0 ? code : lf_kv_get(client, worker->name, token, key.text, &input, &size);
    if (code != 0) {
        return code;
    }
    char result[32];
    snprintf(result, sizeof result, "%zu bytes", size); /* the real work would be here */
    free(input);
    return record_result(worker, client, token, job, result);
}

/* The master's client does not work here, so a worker has its own. It takes no lease. */
static bool configure(const struct worker *worker, lf_client **client)
{
    lf_config *config = read_config(worker->config_path);
    if (!config) {
        return false;
    }
    int code = lf_config_set(config, "lease-file", "");
    if (code == 0) {
        code = *client ? lf_client_reconfigure(*client, config) : lf_client_start(config, client);
    }
    if (code != 0) {
        warnx("worker %d: %s", worker->index, lf_last_error());
    }
    lf_config_free(config);
    return code == 0;
}

int worker_run(const struct worker *worker)
{
    lf_client *client = NULL;
    if (!configure(worker, &client)) {
        return EXIT_FAILURE;
    }
    int64_t token = 0;
    for (int timeout_ms = -1;;) {
        if (poll(&(struct pollfd){.fd = worker->channel, .events = POLLIN}, 1, timeout_ms) > 0) {
            int64_t message = 0;
            if (recv(worker->channel, &message, sizeof message, 0) != sizeof message) {
                break;
            }
            if (message == MESSAGE_RELOAD) {
                configure(worker, &client);
            } else {
                token = message;
            }
        }
        /* This needs nothing of the master, which may be frozen or dead. */
        if (!lf_election_leads(worker->election, token)) {
            if (token != 0) {
                warnx("worker %d: the term is over", worker->index);
            }
            token = 0;
            timeout_ms = -1;
            continue;
        }
        const int code = do_next_job(worker, client, token);
        timeout_ms = code == 0 ? 0 : IDLE_MS;
        if (code != 0 && code != LF_ENOTFOUND) {
            warnx("worker %d: %s", worker->index, lf_last_error());
        }
        /* The write may still land, so doing the job again could record it twice. Under a new
         * token it cannot land any more, and the place in etcd tells whether it has. */
        if (code == LF_EUNKNOWN) {
            send(worker->channel, &token, sizeof token, MSG_NOSIGNAL);
            token = 0;
        }
    }
    lf_client_close(client);
    return EXIT_SUCCESS;
}

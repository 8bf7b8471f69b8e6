#include "arguments.h"
#include "report.h"
#include "settings.h"
#include "stop.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>

/* etcd commits the writes that arrive together with one sync of its disk, and a client has a few
 * calls in flight at most. So a large gap takes many writers, and several clients. */
#define WRITERS_MAX 128
#define WRITERS_PER_CLIENT 8
#define WRITES_PER_WRITER_MIN 200

/* A signal waits for the end of a step, which must be near even on a slow etcd. */
#define WRITES_PER_STEP 5

enum {
    FLAG_PAST,
    FLAG_PREFIX
};

struct advance_writer {
    pthread_t thread;
    lf_client *client;
    const char *prefix;
    int64_t past;
    int64_t step;
    int64_t revision;
};

/* Each step ends by deleting the key, so a signal that comes in between leaves nothing behind. */
static int write_in_steps(struct advance_writer *writer)
{
    int code = 0;
    while (code == 0 && writer->revision <= writer->past && !stop_requested()) {
        code = lf_server_advance(writer->client, writer->prefix,
                                 MIN(writer->past, writer->revision + writer->step),
                                 &writer->revision);
    }
    return code;
}

/* If it fails, the last writer in `advance` does the rest or tells why. */
static void *write_until_past(void *writer)
{
    write_in_steps(writer);
    return NULL;
}

/* Goes on with fewer writers if the system or etcd refuses more. */
static void write_in_parallel(const lf_config *config, struct advance_writer writer, size_t wanted)
{
    struct advance_writer writers[WRITERS_MAX];
    lf_client *clients[WRITERS_MAX / WRITERS_PER_CLIENT] = {0};
    size_t count = 0;
    writer.step *= (int64_t)wanted;
    for (; count < wanted && !stop_requested(); count++) {
        lf_client **client = &clients[count / WRITERS_PER_CLIENT];
        if (!*client && lf_client_open(config, client) != 0) {
            break;
        }
        writer.client = *client;
        writers[count] = writer;
        if (pthread_create(&writers[count].thread, NULL, write_until_past, &writers[count]) != 0) {
            break;
        }
    }
    for (size_t i = 0; i < count; i++) {
        pthread_join(writers[i].thread, NULL);
    }
    for (size_t i = 0; i < WRITERS_MAX / WRITERS_PER_CLIENT; i++) {
        lf_client_close(clients[i]);
    }
}

static int advance(const lf_config *config, lf_client *client, const char *prefix, int64_t past)
{
    struct advance_writer writer = {
        .client = client, .prefix = prefix, .past = past, .step = WRITES_PER_STEP};
    int code = lf_server_advance(client, prefix, 0, &writer.revision);
    if (code == LF_EAUTH) {
        return fail(STATUS_DENIED, "%s; give --prefix with one under which this user may write",
                    lf_last_error());
    }
    const int64_t gap = past - writer.revision;
    if (code == 0 && gap > LF_ADVANCE_MAX) {
        code = lf_server_advance(client, prefix, past, &writer.revision); /* it says why not */
    } else if (code == 0 && gap > 0) {
        write_in_parallel(config, writer, (size_t)MIN(gap / WRITES_PER_WRITER_MIN, WRITERS_MAX));
    }
    code = code != 0 ? code : write_in_steps(&writer);
    if (code == 0 && !stop_requested()) {
        printf("%" PRId64 "\n", writer.revision);
    }
    return checked(code);
}

static int run(const struct invocation *call)
{
    if (!call->flags[FLAG_PAST]) {
        return fail_usage(call->command, "--past is missing: give the highest mark of your stores");
    }
    int64_t past = 0;
    lf_config *config = NULL;
    lf_client *client = NULL;
    int status = flag_number(call, FLAG_PAST, 0, INT64_MAX, &past);
    if (status == 0) {
        status = settings_load(call, &config);
    }
    if (status == 0) {
        status = settings_share_pipes(config);
    }
    if (status == 0) {
        status = checked(lf_client_open(config, &client));
    }
    if (status == 0) {
        status = stop_defer();
    }
    if (status == 0) {
        status = advance(config, client, call->flags[FLAG_PREFIX], past);
    }
    lf_client_close(client);
    lf_config_free(config);
    stop_resume();
    return status;
}

const struct command command_advance = {
    .name = "advance",
    .synopsis = "--past N [--prefix PREFIX]",
    .summary = "raise etcd's revision after a restore",
    .description = "Writes to etcd until its revision, and so every new token, is above N. It\n"
                   "prints the revision. The one key that it writes, .leasefence/advance, is\n"
                   "deleted at the end. If it is interrupted, run it again.",
    .flags = {[FLAG_PAST] = {"past", 0, "N", "the highest token that was ever given out"},
              [FLAG_PREFIX] = {"prefix", 0, "PREFIX", "where this user may write that key"}},
    .uses_etcd = true,
    .run = run,
};

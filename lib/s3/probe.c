#include "s3/probe.h"

#include "runtime/thread.h"
#include "s3/http.h"
#include "util/error.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

#define PROBE_PREFIX "probe-"

/* A store may make the rival wait for the first write. That one goes on after this long, plus a
 * multiple of what a write has taken. */
#define HEAD_START_MS 100
#define HEAD_START_FACTOR 4

/* A write that is sent, from a thread of its own, while another is under way. */
struct rival {
    lf_s3 s3; /* with a connection of its own */
    struct s3_request request;
    long head_start_ms;
    pthread_t thread;
    bool started;
    bool joined;
    int status;
};

static struct s3_request put(const struct address *scratch, const char *match, const char *body)
{
    return (struct s3_request){.method = "PUT",
                               .address = scratch,
                               .match = match,
                               .body = body,
                               .body_size = strlen(body)};
}

static int refuse(const struct address *scratch, const char *fault)
{
    return FAIL(LF_EINVAL,
                "the store of bucket \"%s\" %s, so it cannot shut out a stale holder. Use a server "
                "that supports conditional writes, and no proxy that drops their headers",
                scratch->bucket, fault);
}

static int expect_refusal(lf_s3 *s3, const struct address *scratch, const char *match,
                          const char *fault)
{
    const struct s3_request request = put(scratch, match, "refused");
    struct reply reply;
    const int status = lfi_s3_send(s3, &request, &reply);
    if (status == 0 || reply.status == 501) {
        return refuse(scratch, fault);
    }
    return status == LF_EBUSY ? 0 : status;
}

static void *send_rival(void *user)
{
    struct rival *rival = user;
    struct reply reply;
    rival->status = lfi_s3_send(&rival->s3, &rival->request, &reply);
    return NULL;
}

static void start_rival(void *user)
{
    struct rival *rival = user;
    if (rival->started) {
        return;
    }
    lfi_s3_back_off(0); /* time for the server to check the first write's condition */
    rival->started = lfi_thread_start(&rival->thread, "leasefence-s3", send_rival, rival) == 0;

    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    const long milliseconds = limit.tv_nsec / 1000000 + rival->head_start_ms;
    limit.tv_sec += milliseconds / 1000;
    limit.tv_nsec = milliseconds % 1000 * 1000000;
    rival->joined = rival->started && pthread_timedjoin_np(rival->thread, NULL, &limit) == 0;
}

/* A store that checks the condition at the start of a write, and stores at its end, lets both
 * succeed. */
static int try_overlap(lf_s3 *s3, const struct address *scratch, const char *etag, long write_ms)
{
    struct rival rival = {.s3 = *s3,
                          .request = put(scratch, etag, "rival"),
                          .head_start_ms = HEAD_START_MS + HEAD_START_FACTOR * write_ms};
    int status = lfi_s3_connection_open(&rival.s3.connection);
    if (status != 0) {
        return status;
    }
    struct s3_request slow = put(scratch, etag, "slow");
    slow.interlude = start_rival;
    slow.user = &rival;
    struct reply reply;
    status = lfi_s3_send(s3, &slow, &reply);
    if (rival.started && !rival.joined) {
        pthread_join(rival.thread, NULL);
    }
    lfi_s3_connection_close(&rival.s3.connection);
    if (status != 0) {
        return status == LF_EBUSY ? 0 : status;
    }
    if (!rival.started) {
        return FAIL(LF_ENOMEM, "cannot start a thread to test the store");
    }
    if (rival.status == 0) {
        return refuse(scratch, "lets two overlapping writes pass one If-Match");
    }
    return rival.status == LF_EBUSY
               ? 0
               : FAIL(rival.status, "the store failed during a test of overlapping writes");
}

static int try_conditions(lf_s3 *s3, const struct address *scratch, bool overlap)
{
    const struct s3_request create = put(scratch, NULL, "first");
    struct reply reply;
    const int64_t began = lfi_s3_now_ms();
    int status = lfi_s3_send(s3, &create, &reply);
    const long write_ms = (long)(lfi_s3_now_ms() - began);
    if (status == 0 && !*reply.etag) {
        status = refuse(scratch, "gives no ETag");
    }
    if (status == 0) {
        status = expect_refusal(s3, scratch, "", "ignores If-None-Match");
    }
    if (status == 0) {
        status = expect_refusal(s3, scratch, WRONG_ETAG, "ignores If-Match");
    }
    return status == 0 && overlap ? try_overlap(s3, scratch, reply.etag, write_ms) : status;
}

int lfi_s3_probe(lf_s3 *s3, const struct address *guarded, bool overlap)
{
    if (strcmp(s3->probed_bucket, guarded->bucket) == 0 && (s3->probed_overlap || !overlap)) {
        return 0;
    }
    char name[sizeof PROBE_PREFIX + ID_LENGTH] = PROBE_PREFIX;
    int status = lfi_s3_new_id(name + strlen(PROBE_PREFIX));
    if (status != 0) {
        return status;
    }
    const struct address scratch = lfi_s3_data_address(guarded, name);
    status = try_conditions(s3, &scratch, overlap);
    lfi_s3_discard(s3, &scratch, NULL);
    if (status == 0) {
        memcpy(s3->probed_bucket, guarded->bucket, sizeof s3->probed_bucket);
        s3->probed_overlap = overlap;
    }
    return status == LF_EBUSY || status == LF_ENOTFOUND ? LF_EIO : status;
}

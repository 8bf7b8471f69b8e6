/* A client's statistics in Prometheus's text format. */
#include "api/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MICROSECONDS 1000000

#define FAMILY(name, type, help)                                                                   \
    "# HELP leasefence_" name " " help "\n# TYPE leasefence_" name " " type "\n"

static const struct sample {
    const char *family; /* set on a family's first sample */
    const char *name;
    lf_stat stat;
    bool in_seconds;
} samples[] = {
    {FAMILY("acquisitions_total", "counter", "Locks acquired and terms begun."),
     "acquisitions_total", LF_STAT_ACQUISITIONS, false},
    {FAMILY("waits_total", "counter", "Requests that found others ahead."), "waits_total",
     LF_STAT_WAITS, false},
    {FAMILY("acquire_seconds", "summary", "Time from request to grant."), "acquire_seconds_sum",
     LF_STAT_ACQUIRE_US, true},
    {NULL, "acquire_seconds_count", LF_STAT_ACQUISITIONS, false},
    {FAMILY("acquire_failures_total", "counter", "Requests that ended without a hold, by reason."),
     "acquire_failures_total{reason=\"busy\"}", LF_STAT_FAILURES_BUSY, false},
    {NULL, "acquire_failures_total{reason=\"timed_out\"}", LF_STAT_FAILURES_TIMED_OUT, false},
    {NULL, "acquire_failures_total{reason=\"unavailable\"}", LF_STAT_FAILURES_UNAVAILABLE, false},
    {NULL, "acquire_failures_total{reason=\"canceled\"}", LF_STAT_FAILURES_CANCELED, false},
    {NULL, "acquire_failures_total{reason=\"other\"}", LF_STAT_FAILURES_OTHER, false},
    {FAMILY("waiting", "gauge", "Requests that are not granted yet."), "waiting", LF_STAT_WAITING,
     false},
    {FAMILY("hold_seconds", "summary", "Length of the holds and terms that have ended."),
     "hold_seconds_sum", LF_STAT_HELD_US, true},
    {NULL, "hold_seconds_count", LF_STAT_HOLDS_ENDED, false},
    {FAMILY("held", "gauge", "Locks and terms held at present."), "held", LF_STAT_HELD, false},
    {FAMILY("losses_total", "counter", "Holds lost, by reason."),
     "losses_total{reason=\"deadline\"}", LF_STAT_LOSSES_DEADLINE, false},
    {NULL, "losses_total{reason=\"lease_gone\"}", LF_STAT_LOSSES_LEASE_GONE, false},
    {NULL, "losses_total{reason=\"key_deleted\"}", LF_STAT_LOSSES_KEY_DELETED, false},
    {NULL, "losses_total{reason=\"hold_limit\"}", LF_STAT_LOSSES_HOLD_LIMIT, false},
    {NULL, "losses_total{reason=\"cluster_changed\"}", LF_STAT_LOSSES_CLUSTER_CHANGED, false},
    {FAMILY("renewals_total", "counter", "Confirmed renewals of the lease."), "renewals_total",
     LF_STAT_RENEWALS, false},
    {FAMILY("renewal_failures_total", "counter", "Renewals that failed."), "renewal_failures_total",
     LF_STAT_RENEWAL_FAILURES, false},
    {FAMILY("renewal_seconds", "summary", "Round trips of the confirmed renewals."),
     "renewal_seconds_sum", LF_STAT_RENEWAL_US, true},
    {NULL, "renewal_seconds_count", LF_STAT_RENEWALS, false},
    {FAMILY("last_renewal_seconds", "gauge", "Round trip of the latest renewal."),
     "last_renewal_seconds", LF_STAT_RENEWAL_LAST_US, true},
    {FAMILY("member_changes_total", "counter", "Moves to another etcd member."),
     "member_changes_total", LF_STAT_MEMBER_CHANGES, false},
};

#define SAMPLE_COUNT (sizeof samples / sizeof *samples)

/* Not with %f, whose decimal point follows the host program's locale. */
static bool print_sample(FILE *stream, const struct sample *sample, int64_t value)
{
    const int64_t whole = sample->in_seconds ? value / MICROSECONDS : value;
    return fprintf(stream, "%sleasefence_%s %" PRId64, sample->family ? sample->family : "",
                   sample->name, whole) >= 0 &&
           (!sample->in_seconds || fprintf(stream, ".%06" PRId64, value % MICROSECONDS) >= 0) &&
           fputc('\n', stream) != EOF;
}

int lf_client_metrics(lf_client *client, char **text)
{
    if (!text) {
        return FAIL(LF_EINVAL, "lf_client_metrics needs a place for the text");
    }
    const int code = lfi_client_enter(client);
    if (code != 0) {
        return code;
    }
    int64_t stats[STAT_COUNT];
    memcpy(stats, lfi_runtime_facts(&client->runtime).stats, sizeof stats);
    lfi_client_leave(client, 0);
    char *buffer = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&buffer, &size);
    bool printed = stream != NULL;
    for (size_t i = 0; i < SAMPLE_COUNT && printed; i++) {
        printed = print_sample(stream, &samples[i], stats[samples[i].stat]);
    }
    if ((stream && fclose(stream) != 0) || !printed || !buffer) {
        free(buffer);
        return FAIL(LF_ENOMEM, "out of memory");
    }
    *text = buffer;
    return 0;
}

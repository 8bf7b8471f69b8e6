#include "holding.h"

#include "common.h"
#include "harness/process.h"
#include "harness/support.h"

#include <math.h>

#define SAMPLE_EVERY_MS 20

static void sample(struct holding *holding)
{
    const struct usage now = usage_of(holding->child->pid);
    holding->peak = (struct usage){
        .resident_mb = fmax(holding->peak.resident_mb, now.resident_mb),
        .threads = fmax(holding->peak.threads, now.threads),
        .connections = fmax(holding->peak.connections, now.connections),
    };
}

double holding_await(struct holding *holding, const char *word)
{
    const int64_t began = now_ns();
    while (!child_speaks(holding->child, SAMPLE_EVERY_MS)) {
        if (ms_since(began) > PATIENCE_MS) {
            errx(EXIT_FAILURE, "the holder did not say \"%s\" in %d ms", word, PATIENCE_MS);
        }
        sample(holding);
    }
    const double took_ms = ms_since(began);
    child_expect(holding->child, word);
    sample(holding);
    return took_ms;
}

void holding_observe(struct holding *holding, int duration_ms)
{
    for (const int64_t began = now_ns(); ms_since(began) < duration_ms; sample(holding)) {
        if (child_speaks(holding->child, SAMPLE_EVERY_MS)) {
            errx(EXIT_FAILURE, "the holder said \"%s\" unasked", child_expect(holding->child, ""));
        }
    }
}

struct holding holding_start(const char *build, const struct cluster *etcd,
                             enum contender transport, const char *name, int count,
                             const char *outcome)
{
    struct holding holding = {
        .child = child_start(ARGV(format_text("%s/bench/holder", build), etcd->endpoints,
                                  contenders[transport].key, name, format_text("%d", count)))};
    const char *ttl = child_expect(holding.child, "open");
    holding.ttl_ms = (double)take_number(&ttl);
    holding.resident_mb_before = usage_of(holding.child->pid).resident_mb;
    child_send(holding.child, "a");
    holding.settle_ms = holding_await(&holding, outcome);
    return holding;
}

#include "holder-process.h"

#include "common.h"
#include "harness/process.h"
#include "harness/support.h"

#include <math.h>

#define SAMPLE_EVERY_MS 20
#define ANSWER_WITHIN_MS 120000

static void sample(struct holder_process *holder)
{
    const struct process_usage now = usage_of(holder->child->pid);
    holder->peak = (struct process_usage){
        .resident_mb = fmax(holder->peak.resident_mb, now.resident_mb),
        .threads = fmax(holder->peak.threads, now.threads),
        .connections = fmax(holder->peak.connections, now.connections),
    };
}

double holder_await(struct holder_process *holder, const char *word)
{
    const int64_t began = now_ns();
    while (!child_speaks(holder->child, SAMPLE_EVERY_MS)) {
        if (ms_since(began) > ANSWER_WITHIN_MS) {
            errx(EXIT_FAILURE, "the holder did not say \"%s\" in %d ms", word, ANSWER_WITHIN_MS);
        }
        sample(holder);
    }
    const double took_ms = ms_since(began);
    child_expect(holder->child, word);
    sample(holder);
    return took_ms;
}

void holder_observe(struct holder_process *holder, int duration_ms)
{
    for (const int64_t began = now_ns(); ms_since(began) < duration_ms; sample(holder)) {
        if (child_speaks(holder->child, SAMPLE_EVERY_MS)) {
            errx(EXIT_FAILURE, "the holder said \"%s\" unasked", child_expect(holder->child, ""));
        }
    }
}

struct holder_process holder_open(const struct bench_plan *plan, enum library library,
                                  const struct cluster *etcd, const char *name, int count)
{
    const char *program = BENCH_DIR "/holder";
    struct holder_process holder = {
        .child =
            child_start(argv_join(plan_launcher(plan, library),
                                  ARGV(program, etcd->endpoints, name, format_text("%d", count))))};
    holder.transport = format_text("%s", child_expect(holder.child, "open "));
    holder.resident_mb_before = usage_of(holder.child->pid).resident_mb;
    return holder;
}

double holder_acquire(struct holder_process *holder, const char *outcome)
{
    child_send(holder->child, "a");
    return holder_await(holder, outcome);
}

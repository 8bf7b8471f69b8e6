#include "ledger.h"

#include "chance.h"
#include "checked_observer.h"
#include "core/ops/commit.h"
#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

#define BURST_MAX 8

struct burst {
    struct hold *hold;
    struct client *writer;
    unsigned era;
    size_t left;
    size_t last_succeeded; /* the number of an entry */
    int64_t last_revision;
};

/* One commit. Its put has its number as the value. */
struct ledger_entry {
    struct commit commit;
    struct etcd_op ops[3];
    struct etcd_compare compares[2];
    struct burst *burst;
    size_t number;
    bool writes;
    bool ended;
    bool cancelled;
    bool denied; /* its caller was told that nothing was written */
    int64_t applied_at;
};

static struct ledger_entry **entries;
static size_t entry_count;

void ledger_reset(void)
{
    entry_count = 0;
}

int64_t ledger_key_revision(struct bytes key, int64_t revision)
{
    const struct key_set found = store_range(key, (struct bytes){0}, revision);
    return found.count ? found.puts[0]->event.kv.mod_revision : 0;
}

static bool trusted(const struct ledger_entry *entry)
{
    return entry->burst->era == store.era && referee_trusts(entry->burst->hold->attempt) &&
           !model.served_stale_read;
}

void ledger_review(const struct change *change)
{
    const struct etcd_kv *kv = &change->event.kv;
    if (!bytes_start_with(kv->value, bytes_of("@"))) {
        return;
    }
    struct ledger_entry *entry = entries[strtoul(kv->value.data + 1, NULL, 10)];
    const struct commit *commit = &entry->commit;
    const int64_t before = kv->mod_revision - 1;
    REQUIRE(!entry->denied, "commit %zu happens after its caller was told no", entry->number);
    REQUIRE(!entry->applied_at || !trusted(entry), "commit %zu happens twice", entry->number);
    REQUIRE(!trusted(entry) || leader_at(commit->name, before).token == commit->token,
            "commit %zu happens without its token", entry->number);
    for (size_t i = 0; i < commit->steps.compare_count; i++) {
        const struct etcd_compare *compare = &entry->compares[i];
        REQUIRE(compare->target == ETCD_COMPARE_LEASE ||
                    ledger_key_revision(compare->key, before) == compare->operand,
                "commit %zu happens against its expectation", entry->number);
    }
    entry->applied_at = kv->mod_revision;
}

static void check_success(struct ledger_entry *entry)
{
    const lf_result *result = entry->commit.result;
    struct burst *burst = entry->burst;
    tallies[TALLY_COMMITS_SHARED] += entry->writes && result->revision == burst->last_revision;
    REQUIRE(!entry->writes || entry->applied_at == result->revision,
            "commit %zu did not happen at the revision that it reports", entry->number);
    REQUIRE(entry->number >= burst->last_succeeded && result->revision >= burst->last_revision,
            "commit %zu is out of order", entry->number);
    REQUIRE(result->count == 1 &&
                bytes_equal(result->keys->key, entry->ops[entry->commit.steps.op_count - 1].key) &&
                result->keys->mod_revision ==
                    ledger_key_revision(result->keys->key, result->revision),
            "commit %zu reads what was not there", entry->number);
    burst->last_succeeded = entry->number;
    burst->last_revision = result->revision;
}

static bool has_compare(const struct ledger_entry *entry, enum etcd_compare_target target)
{
    const size_t count = entry->commit.steps.compare_count;
    return count > 0 &&
           (entry->compares[0].target == target || entry->compares[count - 1].target == target);
}

static void check_failure(const struct ledger_entry *entry, int code)
{
    const struct commit *commit = &entry->commit;
    const struct client *writer = entry->burst->writer;
    tallies[TALLY_EXPECTATION_FAILED] += code == LF_ECONFLICT;
    tallies[TALLY_PREFIX_DELETE_REFUSED] += code == LF_EINVAL;
    tallies[TALLY_COMMIT_CANCELED] += code == LF_ECANCELED && entry->cancelled;
    REQUIRE(!entry->denied || !entry->applied_at,
            "commit %zu has happened, but its caller is told no", entry->number);
    REQUIRE(code != LF_ESTALE || leader_at(commit->name, store.revision).token != commit->token,
            "the token of commit %zu is refused, but it holds", entry->number);
    REQUIRE((code != LF_ECONFLICT || has_compare(entry, ETCD_COMPARE_MOD_REVISION)) &&
                (code != LF_EINVAL || has_compare(entry, ETCD_COMPARE_LEASE)) &&
                (code != LF_EUNKNOWN || entry->writes) &&
                (code != LF_ECANCELED || entry->cancelled || writer->closed_at),
            "commit %zu fails for the sake of another", entry->number);
}

static void commit_done(struct operation *operation, int code, const char *error)
{
    struct ledger_entry *entry = operation->context;
    client_end_operation(entry->burst->writer);
    TELL(entry->burst->writer->host.name, "commit %zu ends: %s", entry->number,
         code ? error : "done");
    entry->ended = true;
    entry->denied = code != 0 && code != LF_EUNKNOWN && code != LF_ENOSPACE;
    if (trusted(entry) && code == 0) {
        check_success(entry);
    } else if (trusted(entry)) {
        check_failure(entry, code);
    }
    free(entry->commit.result);
}

static void cancel(void *subject)
{
    struct ledger_entry *entry = subject;
    struct client *writer = entry->burst->writer;
    if (!entry->ended && !host_defers(&writer->host, cancel, entry)) {
        entry->cancelled = true;
        client_enter(writer);
        lfi_operation_cancel(&entry->commit.operation);
        client_leave(writer);
    }
}

static struct bytes draw_key(void)
{
    return pool_format(LEDGER_PREFIX "%c", (char)('a' + chance_below(LEDGER_KEYS)));
}

/* It may be that of locks. The referee notices if one of their keys goes. */
static void add_prefix_delete(struct ledger_entry *entry)
{
    struct steps *steps = &entry->commit.steps;
    const struct bytes prefix = chance_percent(50) ? draw_key() : bytes_of("b");
    const struct bytes end = bytes_end_of_prefix(pool_take(prefix.size + 1), prefix);
    steps->ops[steps->op_count++] = (struct etcd_op){prefix, ETCD_OP_DELETE, .range_end = end};
    steps->compares[steps->compare_count++] =
        (struct etcd_compare){prefix, 0, ETCD_COMPARE_LEASE, end};
}

/* Its last operation is its one read. */
static void draw_steps(struct ledger_entry *entry)
{
    struct steps *steps = &entry->commit.steps;
    *steps = (struct steps){.compares = entry->compares, .ops = entry->ops};
    entry->writes = chance_percent(80);
    if (entry->writes && chance_percent(10)) {
        add_prefix_delete(entry);
    } else if (entry->writes && chance_percent(20)) {
        steps->ops[steps->op_count++] = (struct etcd_op){.key = draw_key(), .kind = ETCD_OP_DELETE};
    }
    struct bytes key = draw_key();
    while (steps->op_count > 0 && bytes_equal(key, steps->ops->key)) {
        key = draw_key();
    }
    if (entry->writes) {
        steps->ops[steps->op_count++] =
            (struct etcd_op){key, ETCD_OP_PUT, .value = pool_format("@%zu", entry->number)};
    }
    if (chance_percent(25)) {
        const struct bytes expected = draw_key();
        steps->compares[steps->compare_count++] = (struct etcd_compare){
            expected, chance_percent(70) ? ledger_key_revision(expected, NEVER) : 0,
            .target = ETCD_COMPARE_MOD_REVISION};
    }
    steps->ops[steps->op_count++] = (struct etcd_op){.key = chance_percent(50) ? key : draw_key()};
}

/* It commits regardless of the hold, as a stalled holder would. */
static void commit_next(void *subject)
{
    struct burst *burst = subject;
    if (host_defers(&burst->writer->host, commit_next, burst) || !client_is_open(burst->writer)) {
        return;
    }
    struct ledger_entry *entry = pool_take(sizeof *entry);
    entries = pool_grow(entries, entry_count, sizeof(void *));
    entry->number = entry_count;
    entries[entry_count++] = entry;
    entry->burst = burst;
    entry->commit = (struct commit){
        .operation = {.context = entry,
                      .timeout = chance_percent(10) ? chance_spread(10 * MICROSECOND, SECOND) : 0},
        .name = burst->hold->caller->spec.names[0],
        .token = burst->hold->token,
        .wants_result = true,
        .waits_its_turn = chance_percent(50),
    };
    draw_steps(entry);
    TELL(burst->writer->host.name, "submits commit %zu under token %" PRId64, entry->number,
         entry->commit.token);
    client_submit(burst->writer, &entry->commit.operation, OPERATION_COMMIT, commit_done);
    if (chance_percent(10)) {
        agenda_in(chance_between(0, 4 * network.latency), cancel, entry);
    }
    if (--burst->left > 0) {
        agenda_in(chance_percent(80) ? 0 : network_delay(), commit_next, burst);
    }
}

void ledger_work(struct hold *hold, struct client *writer)
{
    struct burst *burst = pool_take(sizeof *burst);
    *burst = (struct burst){hold, writer, store.era, .left = 1 + chance_below(BURST_MAX)};
    agenda_in(0, commit_next, burst);
}

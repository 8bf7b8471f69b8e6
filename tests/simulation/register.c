#include "register.h"

#include "chance.h"
#include "checked_observer.h"
#include "core/ops/commit.h"
#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#define ROUNDS_MAX 3

struct storage {
    struct storage *next;
    const char *name;
    unsigned era;
    int64_t mark;
    int64_t version;
};

/* One holder's work. */
struct work {
    struct hold *hold;
    int rounds;
    int64_t version; /* as read */

    struct storage *storage;

    struct client *writer; /* the holder's own client, or one that was given the token */
    struct commit commit;
    struct bytes proclaimed;
    struct etcd_op op;
    size_t number;
    bool applied;
    bool denied; /* the holder was told that the write did not happen */
};

static struct storage *storages;
static struct work **fenced_works;
static size_t fenced_count;

void registers_reset(void)
{
    storages = NULL;
    fenced_count = 0;
}

static struct client *client_of(const struct work *work)
{
    return work->hold->caller->client;
}

static const char *name_of(const struct work *work)
{
    return work->hold->caller->spec.names[0];
}

static struct work *work_new(struct hold *hold)
{
    struct work *work = pool_take(sizeof *work);
    work->hold = hold;
    work->writer = client_of(work);
    work->rounds = (int)chance_between(1, ROUNDS_MAX);
    return work;
}

/* Now and then, a holder stalls for longer than any lease. */
static int64_t stall(void)
{
    return chance_percent(10) ? chance_spread(MILLISECOND, 4 * SECOND) : network_delay();
}

static void read_storage(void *subject);

static bool guard_passes(const struct work *work)
{
    const bool passes = work->hold->token >= work->storage->mark;
    work->storage->mark = max64(work->storage->mark, work->hold->token);
    return passes;
}

static void write_storage(void *subject)
{
    struct work *work = subject;
    const char *label = work->hold->caller->label;
    if (!guard_passes(work)) {
        tally(TALLY_GUARD_REFUSED);
        TELL("storage", "refuses the write of %s", label);
        return;
    }
    tally(TALLY_GUARDED_WRITE);
    TELL("storage", "takes the write of %s", label);
    REQUIRE(work->version == work->storage->version, "%s overwrites an acknowledged write", label);
    work->storage->version++;
    if (--work->rounds > 0) {
        agenda_in(network_delay(), read_storage, work);
    }
}

static void read_storage(void *subject)
{
    struct work *work = subject;
    if (!host_defers(&client_of(work)->host, read_storage, work) && hold_valid(work->hold)) {
        work->version = work->storage->version;
        agenda_in(stall(), write_storage, work);
    }
}

static void claim_storage(void *subject)
{
    struct work *work = subject;
    if (guard_passes(work)) {
        agenda_in(network_delay(), read_storage, work);
    }
}

/* Tokens repeat after a restore, so each era has a storage of its own. */
void register_work_guarded(struct hold *hold)
{
    struct work *work = work_new(hold);
    if (!referee_trusts(hold->attempt)) {
        return;
    }
    struct storage *storage = storages;
    while (storage && (storage->era != store.era || strcmp(storage->name, name_of(work)) != 0)) {
        storage = storage->next;
    }
    if (!storage) {
        storage = pool_take(sizeof *storage);
        *storage = (struct storage){storages, name_of(work), store.era, 0, 0};
        storages = storage;
    }
    work->storage = storage;
    agenda_in(stall(), claim_storage, work);
}

static void read_fenced(void *subject);
static void write_fenced(void *subject);

static void txn_done(struct operation *operation, int code, const char *error)
{
    struct work *work = operation->context;
    client_end_operation(work->writer);
    TELL(work->writer->host.name, "the fenced call of %s ends: %s", work->hold->caller->label,
         code ? error : "done");
    tallies[TALLY_FENCE_REFUSED] += code == LF_ESTALE;
    tallies[TALLY_FENCED_UNKNOWN] += code == LF_EUNKNOWN;
    REQUIRE(code != LF_ESTALE || !referee_trusts(work->hold->attempt) || model.served_stale_read ||
                referee_token_repeats(work->writer, work->hold) ||
                leader_at(name_of(work), store.revision).token != work->hold->token,
            "the token of %s is refused, but it holds", work->hold->caller->label);
    if (work->commit.proclaims) {
        tallies[TALLY_PROCLAIMED] += code == 0;
    } else if (work->op.kind == ETCD_OP_RANGE) {
        if (code == 0) {
            work->version = work->commit.result->keys->mod_revision;
            free(work->commit.result);
            agenda_in(stall(), write_fenced, work);
        }
    } else if (code != 0) {
        work->denied = code != LF_EUNKNOWN && code != LF_ENOSPACE;
        REQUIRE(!work->denied || !work->applied, "a write has happened, but its caller is told no");
    } else if (--work->rounds > 0) {
        agenda_in(0, read_fenced, work);
    }
}

/* It sends regardless of the hold, as a stalled holder would. */
static void submit(struct work *work, struct etcd_op op)
{
    if (client_is_open(work->writer)) {
        work->op = op;
        work->commit = (struct commit){
            .operation.context = work,
            .name = name_of(work),
            .token = work->hold->token,
            .steps = {.ops = &work->op, .op_count = work->proclaimed.size == 0},
            .proclaims = work->proclaimed.size > 0,
            .proclaimed = work->proclaimed,
            .wants_result = op.key.size > 0 && op.kind == ETCD_OP_RANGE,
        };
        client_submit(work->writer, &work->commit.operation, OPERATION_COMMIT, txn_done);
    }
}

static struct bytes register_key(const struct work *work)
{
    return pool_format("register-%s", name_of(work));
}

static void read_fenced(void *subject)
{
    struct work *work = subject;
    if (!host_defers(&work->writer->host, read_fenced, work)) {
        submit(work, (struct etcd_op){.kind = ETCD_OP_RANGE, .key = register_key(work)});
    }
}

static void write_fenced(void *subject)
{
    struct work *work = subject;
    if (!host_defers(&work->writer->host, write_fenced, work)) {
        work->applied = false;
        submit(work, (struct etcd_op){.kind = ETCD_OP_PUT,
                                      .key = register_key(work),
                                      .value = pool_format("#%zu", work->number)});
    }
}

void register_work_fenced(struct hold *hold, struct client *writer)
{
    struct work *work = work_new(hold);
    work->writer = writer;
    work->number = fenced_count;
    fenced_works = pool_grow(fenced_works, fenced_count, sizeof(void *));
    fenced_works[fenced_count++] = work;
    agenda_in(0, read_fenced, work);
}

static void proclaim(void *subject)
{
    struct work *work = subject;
    if (!host_defers(&client_of(work)->host, proclaim, work)) {
        work->proclaimed = pool_format("%s:%d", work->hold->caller->label, work->rounds);
        submit(work, (struct etcd_op){0});
    }
}

void register_proclaim(struct hold *hold)
{
    struct work *work = work_new(hold);
    agenda_in(stall(), proclaim, work);
}

void registers_review(const struct change *change)
{
    const struct bytes value = change->event.kv.value;
    if (!bytes_start_with(value, bytes_of("#"))) {
        return;
    }
    struct work *work = fenced_works[strtoul(value.data + 1, NULL, 10)];
    const int64_t version = change->previous ? change->previous->event.kv.mod_revision : 0;
    tally(TALLY_FENCED_WRITE);
    REQUIRE(!work->denied, "a write happens after its caller was told no");
    REQUIRE(version == work->version || store.era > 0,
            "%s overwrites an acknowledged write in etcd", work->hold->caller->label);
    work->applied = true;
}

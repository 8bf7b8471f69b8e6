#include "register.h"

#include "chance.h"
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

    struct job job;
    struct etcd_request request;
    struct etcd_compare stands;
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
    return work->hold->wish->client;
}

static const char *name_of(const struct work *work)
{
    return work->hold->wish->spec.names[0];
}

static struct work *work_new(struct hold *hold)
{
    struct work *work = pool_take(sizeof *work);
    work->hold = hold;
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
    const char *label = work->hold->wish->label;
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

static void job_done(struct core *core, struct job *job, int code, const struct etcd_reply *reply,
                     const char *error)
{
    (void)core;
    struct work *work = CONTAINER_OF(job, struct work, job);
    const bool succeeded = code == 0 && reply->succeeded;
    TELL(client_of(work)->host.name, "the fenced call of %s ends: %s", work->hold->wish->label,
         code ? error : (succeeded ? "done" : "refused"));
    tallies[TALLY_FENCE_REFUSED] += code == 0 && !succeeded;
    tallies[TALLY_FENCED_UNKNOWN] += code == LF_EUNKNOWN;
    if (work->op.kind == ETCD_OP_RANGE) {
        if (succeeded) {
            work->version = reply->results[0].kv_count ? reply->results[0].kvs[0].mod_revision : 0;
            agenda_in(stall(), write_fenced, work);
        }
    } else if (work->op.ignore_lease) {
        tallies[TALLY_PROCLAIMED] += succeeded;
    } else if (!succeeded) {
        work->denied = code != LF_EUNKNOWN && code != LF_ENOSPACE;
        REQUIRE(!work->denied || !work->applied, "a write has happened, but its caller is told no");
    } else if (--work->rounds > 0) {
        agenda_in(0, read_fenced, work);
    }
}

/* Once it knows its key it sends regardless of the hold, as a stalled holder would. */
static void submit(struct work *work, struct etcd_op op)
{
    struct client *client = client_of(work);
    const struct hold *hold = work->hold;
    if (!client_is_open(client)) {
        return;
    }
    client_enter(client);
    client->window_work++;
    const struct bytes key = lfi_core_held_key(client->core, bytes_of(name_of(work)), hold->token);
    if (key.size && referee_trusts(hold->attempt)) {
        REQUIRE(!hold->ended && bytes_equal(key, hold->attempt->keys[0]),
                "the core names the wrong key for %s", hold->wish->label);
    }
    if (key.size || work->stands.key.size) {
        work->stands = (struct etcd_compare){hold->attempt->keys[0], hold->token};
        work->op = op;
        work->request = (struct etcd_request){.method = ETCD_TXN,
                                              .compares = &work->stands,
                                              .compare_count = 1,
                                              .ops = &work->op,
                                              .op_count = 1};
        work->job = (struct job){
            .request = &work->request, .once = op.kind == ETCD_OP_PUT, .done = job_done};
        lfi_core_submit(client->core, &work->job);
    }
    client_leave(client);
}

static struct bytes register_key(const struct work *work)
{
    return pool_format("register-%s", name_of(work));
}

static void read_fenced(void *subject)
{
    struct work *work = subject;
    if (!host_defers(&client_of(work)->host, read_fenced, work)) {
        submit(work, (struct etcd_op){.kind = ETCD_OP_RANGE, .key = register_key(work)});
    }
}

static void write_fenced(void *subject)
{
    struct work *work = subject;
    if (!host_defers(&client_of(work)->host, write_fenced, work)) {
        work->applied = false;
        submit(work, (struct etcd_op){.kind = ETCD_OP_PUT,
                                      .key = register_key(work),
                                      .value = pool_format("#%zu", work->number)});
    }
}

void register_work_fenced(struct hold *hold)
{
    struct work *work = work_new(hold);
    work->number = fenced_count;
    fenced_works = pool_grow(fenced_works, fenced_count, sizeof(void *));
    fenced_works[fenced_count++] = work;
    agenda_in(0, read_fenced, work);
}

static void proclaim(void *subject)
{
    struct work *work = subject;
    if (!host_defers(&client_of(work)->host, proclaim, work)) {
        const struct bytes value = pool_format("%s:%d", work->hold->wish->label, work->rounds);
        submit(work, (struct etcd_op){.kind = ETCD_OP_PUT,
                                      .key = work->hold->attempt->keys[0],
                                      .value = value,
                                      .ignore_lease = true});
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
            "%s overwrites an acknowledged write in etcd", work->hold->wish->label);
    work->applied = true;
}

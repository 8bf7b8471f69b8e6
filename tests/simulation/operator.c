#include "operator.h"

#include "checked_observer.h"
#include "core/ops/advance.h"
#include "core/ops/break.h"
#include "core/ops/inspect.h"
#include "core/ops/listing.h"
#include "core/recipes/transfer.h"
#include "heap.h"
#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

/* What an operation's result is checked against. */
struct checked_operation {
    struct client *client;
    const char *name;
    struct operation *operation;
    unsigned era;
    int64_t started_rev;
    size_t listed;
    struct transfer_outcome *outcome;
};

static struct checked_operation *check_new(struct client *client, const char *name,
                                           struct operation *operation)
{
    struct checked_operation *check = pool_take(sizeof *check);
    *check =
        (struct checked_operation){client, name, operation, store.era, store.revision, 0, NULL};
    operation->context = check;
    return check;
}

static bool etcd_kept_its_word(const struct checked_operation *check)
{
    return check->era == store.era && !model.served_stale_read;
}

static void check_failure(const struct checked_operation *check, int code, const char *error)
{
    REQUIRE(code == LF_ECANCELED ? check->client->closed_at != 0
                                 : !referee.faultless || code == LF_EAUTH || store.page_max,
            "an operation of %s fails without a reason: %s", check->client->host.name, error);
}

static void free_listing(void *subject)
{
    const struct checked_operation *check = subject;
    heap.in_core = true;
    lfi_listing_free(CONTAINER_OF(check->operation, struct listing, operation));
    heap.in_core = false;
}

static void list_next_page(void *subject);

static void page_listed(struct operation *operation, int code, const char *error)
{
    struct checked_operation *check = operation->context;
    struct listing *listing = CONTAINER_OF(operation, struct listing, operation);
    client_end_operation(check->client);
    LIST_EACH (link, &listing->finished) {
        check->listed += CONTAINER_OF(link, struct listed_queue, link)->length;
    }
    if (code == 0 && !listing->complete) {
        agenda_in(0, list_next_page, check);
        return;
    }
    if (code != 0) {
        check_failure(check, code, error);
    } else if (etcd_kept_its_word(check) && store.compacted < check->started_rev) {
        tally(TALLY_LISTED);
        REQUIRE(listing->pager.revision >= check->started_rev &&
                    check->listed == queue_at(check->name, listing->pager.revision).count,
                "a listing of %s shows no queue that it has had", check->name);
    }
    lfi_listing_free(listing);
}

static void list_next_page(void *subject)
{
    struct checked_operation *check = subject;
    if (client_is_open(check->client) && agenda_now() >= check->client->host.paused_until) {
        client_submit(check->client, check->operation, OPERATION_LISTING, page_listed);
    } else {
        free_listing(check);
    }
}

void operator_list(struct client *client, const char *name)
{
    heap.in_core = true;
    struct listing *listing = lfi_listing_new(bytes_of(name), true);
    heap.in_core = false;
    if (listing) {
        list_next_page(check_new(client, name, &listing->operation));
    }
}

static void leader_told(struct operation *operation, int code, const char *error)
{
    const struct checked_operation *check = operation->context;
    struct queue_entry *entry = CONTAINER_OF(operation, struct holder_lookup, operation)->entry;
    client_end_operation(check->client);
    if (code != 0 && code != LF_ENOTFOUND) {
        check_failure(check, code, error);
        return;
    }
    const struct leader told =
        entry ? (struct leader){entry->create_rev, entry->value} : (struct leader){0};
    bool led = !etcd_kept_its_word(check);
    for (int64_t revision = check->started_rev; !led && revision <= store.revision; revision++) {
        led = same_leader(told, leader_at(check->name, revision));
    }
    tally(TALLY_LEADER_READ);
    REQUIRE(led, "token %" PRId64 " did not lead %s during the read", told.token, check->name);
    free(entry);
}

void operator_ask_leader(struct client *client, const char *name)
{
    struct holder_lookup *lookup = pool_take(sizeof *lookup);
    lookup->name = name;
    check_new(client, name, &lookup->operation);
    client_submit(client, &lookup->operation, OPERATION_LEADER, leader_told);
}

static void break_again(void *subject);

static void broken(struct operation *operation, int code, const char *error)
{
    const struct checked_operation *check = operation->context;
    const int64_t token = CONTAINER_OF(operation, struct holder_lookup, operation)->token;
    client_end_operation(check->client);
    if (code == 0 && CONTAINER_OF(operation, struct lock_break, lookup.operation)->pending) {
        tally(TALLY_KEY_MOVED);
        agenda_in(SECOND, break_again, operation->context);
    } else if (code == 0 || code == LF_ESTALE || code == LF_ENOTFOUND) {
        tallies[TALLY_BROKEN] += code == 0;
        REQUIRE(!etcd_kept_its_word(check) || leader_at(check->name, store.revision).token != token,
                "the break of %s is over, but token %" PRId64 " holds", check->name, token);
    } else {
        check_failure(check, code, error);
    }
}

static void break_again(void *subject)
{
    const struct checked_operation *check = subject;
    if (client_is_open(check->client) && agenda_now() >= check->client->host.paused_until) {
        CONTAINER_OF(check->operation, struct lock_break, lookup.operation)->tries = 0;
        client_submit(check->client, check->operation, OPERATION_BREAK, broken);
    }
}

void operator_break(struct client *client, const char *name, bool at_once)
{
    const struct leader leader = leader_at(name, store.revision);
    if (leader.token == 0) {
        return;
    }
    TELL(client->host.name, "breaks token %" PRId64 " of %s", leader.token, name);
    if (at_once) {
        referee_expect_break(leader.token);
    }
    struct lock_break *breaking = pool_take(sizeof *breaking);
    breaking->at_once = at_once;
    breaking->lookup = (struct holder_lookup){.name = name, .token = leader.token};
    check_new(client, name, &breaking->lookup.operation);
    client_submit(client, &breaking->lookup.operation, OPERATION_BREAK, broken);
}

static void inspected(struct operation *operation, int code, const char *error)
{
    const struct checked_operation *check = operation->context;
    const struct inspection *inspection = CONTAINER_OF(operation, struct inspection, operation);
    client_end_operation(check->client);
    if (code != 0) {
        check_failure(check, code, error);
        return;
    }
    tally(TALLY_INSPECTED);
    REQUIRE(check->era != store.era || !store_live_lease(inspection->lease),
            "an inspection leaves its lease");
}

void operator_inspect(struct client *client)
{
    struct inspection *inspection = pool_take(sizeof *inspection);
    inspection->ttl_s = client->ttl_s;
    check_new(client, NULL, &inspection->operation);
    client_submit(client, &inspection->operation, OPERATION_INSPECT, inspected);
}

static void reaped(struct operation *operation, int code, const char *error)
{
    const struct checked_operation *check = operation->context;
    client_end_operation(check->client);
    if (code != 0) {
        check_failure(check, code, error);
        return;
    }
    tally(TALLY_REAPED);
    REQUIRE(check->era != store.era ||
                !store_live_lease(CONTAINER_OF(operation, struct lease_revoke, operation)->lease),
            "a reaped lease lives on");
}

void operator_reap(struct client *client, int64_t lease)
{
    TELL(client->host.name, "reaps lease %" PRIx64, (uint64_t)lease);
    struct lease_revoke *revoke = pool_take(sizeof *revoke);
    revoke->lease = lease;
    check_new(client, NULL, &revoke->operation);
    client_submit(client, &revoke->operation, OPERATION_REVOKE, reaped);
}

static void advanced(struct operation *operation, int code, const char *error)
{
    const struct checked_operation *check = operation->context;
    const struct advance *advance = CONTAINER_OF(operation, struct advance, operation);
    client_end_operation(check->client);
    if (code != 0) {
        check_failure(check, code, error);
        return;
    }
    tally(TALLY_ADVANCED);
    REQUIRE(advance->revision > advance->past &&
                (check->era != store.era || advance->revision <= store.revision),
            "an advance ends too soon");
}

void operator_advance(struct client *client, int64_t past)
{
    struct advance *advance = pool_take(sizeof *advance);
    advance->write.key = bytes_of("advance");
    advance->past = past;
    check_new(client, NULL, &advance->operation);
    client_submit(client, &advance->operation, OPERATION_ADVANCE, advanced);
}

static bool was_granted(int64_t token, struct bytes value)
{
    LIST_EACH (link, &referee.clients) {
        const struct attempt *attempt = CONTAINER_OF(link, struct client, link)->attempts;
        for (; attempt; attempt = attempt->previous) {
            if (attempt->created == token && attempt->granted &&
                (!value.data || attempt->owner == caller_of_value(value))) {
                return true;
            }
        }
    }
    return false;
}

static void transferred(struct operation *operation, int code, const char *error)
{
    const struct checked_operation *check = operation->context;
    const struct transfer *transfer = CONTAINER_OF(operation, struct transfer, operation);
    client_end_operation(check->client);
    check->client->transfers--;
    TELL(check->client->host.name, "%s", code == 0 ? "has transferred the lead" : error);
    tally(code == 0 ? TALLY_TRANSFERRED : TALLY_TRANSFER_FAILED);
    REQUIRE(code != 0 || !etcd_kept_its_word(check) || was_granted(transfer->token, transfer->to),
            "a transfer of %s succeeds, but its target has not led", check->name);
    *check->outcome =
        (struct transfer_outcome){true, code, pool_format("%s", error ? error : "").data};
}

const struct transfer_outcome *operator_transfer(struct client *client, const char *name,
                                                 const char *value, int64_t timeout)
{
    TELL(client->host.name, "transfers %s to %s", name, value ? value : "the next");
    struct transfer *transfer = pool_take(sizeof *transfer);
    transfer->operation.timeout = timeout;
    transfer->name = name;
    transfer->to = value ? bytes_of(value) : (struct bytes){0};
    struct transfer_outcome *outcome = pool_take(sizeof *outcome);
    check_new(client, name, &transfer->operation)->outcome = outcome;
    client->transfers++;
    client_submit(client, &transfer->operation, OPERATION_TRANSFER, transferred);
    return outcome;
}

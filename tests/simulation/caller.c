#include "caller.h"

#include "core/recipes/candidate.h"
#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

/* A wait ends on time, but for the drift of its clock. */
#define LATENESS_MAX (10 * MILLISECOND)

static struct caller **callers;
static size_t caller_count;

void callers_reset(void)
{
    caller_count = 0;
}

struct caller *caller_of_value(struct bytes value)
{
    return bytes_start_with(value, bytes_of("r")) ? callers[strtoul(value.data + 1, NULL, 10)]
                                                  : NULL;
}

struct attempt *attempt_of(const struct etcd_kv *kv, int64_t create_rev)
{
    const struct caller *maker = caller_of_value(kv->value);
    for (struct attempt *attempt = maker ? maker->client->attempts : NULL; attempt;
         attempt = attempt->previous) {
        for (size_t i = 0; attempt->maker == maker && i < attempt->key_count; i++) {
            if (attempt->created == create_rev && bytes_equal(attempt->keys[i], kv->key)) {
                return attempt;
            }
        }
    }
    return NULL;
}

static bool is_plain(const struct caller *caller)
{
    return caller->name_count == 1 && caller->spec.rule.mode == LF_MODE_EXCLUSIVE &&
           !caller->spec.trying && !caller->spec.campaign;
}

void callers_follow_keys(struct client *client)
{
    LIST_EACH (link, &client->callers) {
        struct caller *caller = CONTAINER_OF(link, struct caller, link);
        const struct request_status status = lfi_request_status(caller->request);
        const struct bytes key = status.key;
        if (status.state == REQUEST_JOINING || status.state == REQUEST_LEAVING || key.size == 0 ||
            (caller->attempt && bytes_equal(caller->attempt->keys[0], key))) {
            continue;
        }
        struct attempt *spare = client->attempts;
        while (!bytes_equal(spare->keys[0], key)) {
            spare = spare->previous;
        }
        tally(TALLY_KEY_PASSED_ON);
        TELL(client->host.name, "%s takes over %s", caller->label, key.data);
        REQUIRE(is_plain(caller) && is_plain(spare->maker) && !spare->granted,
                "%s takes over a key that is not spare", caller->label);
        caller->displaced |= caller->attempt && referee_may_rejoin(caller->attempt, spare->lease);
        spare->owner = caller;
        caller->attempt = spare;
    }
}

static int64_t clock_now(const struct caller *caller)
{
    return client_clock(caller->client, agenda_now());
}

static int64_t running_time(const struct caller *caller)
{
    return clock_now(caller) - caller->client->paused_in_all / 100 * 103;
}

bool hold_valid(const struct hold *hold)
{
    return hold && !hold->ended && clock_now(hold->caller) < hold->deadline;
}

static void set_deadline(struct hold *hold, int64_t deadline)
{
    hold->deadline = deadline;
    TELL(hold->caller->client->host.name, "%s is valid for %" PRId64 " ms", hold->caller->label,
         (deadline - clock_now(hold->caller)) / MILLISECOND);
    REQUIRE(deadline <= max64(hold->limit, hold->limit_asked), "%s is valid past its hold limit",
            hold->caller->label);
    referee_check_deadline(hold);
}

static bool move_deadline(struct owner *owner, int64_t deadline)
{
    struct caller *caller = CONTAINER_OF(owner, struct caller, owner);
    struct hold *hold = caller->hold;
    if (!hold || hold->ended || (hold->seen_expired && deadline != 0)) {
        timeline_violate("the deadline of %s moves after its hold has ended", caller->label);
        return false;
    }
    if (deadline == 0) {
        hold->ended = true;
    } else if (!hold_valid(hold) && !caller->ignores_deadline) {
        tally(TALLY_RENEWAL_TOO_LATE);
        hold->seen_expired = true;
        return false;
    } else {
        set_deadline(hold, deadline);
    }
    return true;
}

static void tally_grant(const struct caller *caller)
{
    tally(TALLY_GRANT_EXCLUSIVE + caller->spec.rule.mode);
    tallies[TALLY_GRANT_SEVERAL] += caller->name_count > 1;
    tallies[TALLY_GRANT_TERM] += caller->spec.campaign;
    tallies[TALLY_GRANT_AFTER_WAIT] += caller->announced;
}

static void acquired(struct caller *caller, const struct notice *notice)
{
    if (caller->hold || caller->canceled || caller->released || !caller->attempt) {
        timeline_violate("%s is granted, though it is not waiting", caller->label);
        return;
    }
    REQUIRE(running_time(caller) <= caller->due_by, "%s is granted after its timeout",
            caller->label);
    const int64_t limit =
        caller->spec.max_hold ? caller->client->now + caller->spec.max_hold : NEVER;
    caller->hold = pool_take(sizeof *caller->hold);
    *caller->hold = (struct hold){caller, caller->attempt, notice->token, .limit = limit};
    caller->grants++;
    caller->attempt->granted = true;
    tally_grant(caller);
    set_deadline(caller->hold, notice->deadline);
    referee_check_grant(caller->hold);
}

static bool is_true_reason(const struct hold *hold, lf_loss loss)
{
    const bool restored = !referee_trusts(hold->attempt);
    switch (loss) {
    case LF_LOSS_DEADLINE:
        return clock_now(hold->caller) >= hold->deadline;
    case LF_LOSS_LEASE_GONE:
        return restored || hold->attempt->lease->gone;
    case LF_LOSS_KEY_DELETED:
        return restored || hold->attempt->moved ||
               (hold->attempt->removal && hold->attempt->removal->cause != CAUSE_CLIENT) ||
               referee_saw_break(hold->attempt);
    case LF_LOSS_HOLD_LIMIT:
        return clock_now(hold->caller) >= hold->limit;
    case LF_LOSS_CLUSTER_CHANGED:
        return store.era > 0 || model.served_stale_read;
    case LF_LOSS_TRANSFERRED:
        return hold->drained;
    default:
        return false;
    }
}

static void lost(struct caller *caller, const struct notice *notice)
{
    const struct hold *hold = caller->hold;
    if (!hold) {
        timeline_violate("%s is told of a loss, though it has no hold", caller->label);
        return;
    }
    REQUIRE(hold->ended && notice->token == hold->token,
            "%s is told of a loss, but that hold has not ended", caller->label);
    REQUIRE(is_true_reason(hold, notice->loss), "%s is lost for a false reason: %s", caller->label,
            lfi_loss_text(notice->loss));
    REQUIRE(!referee.faultless || notice->loss == LF_LOSS_HOLD_LIMIT ||
                notice->loss == LF_LOSS_TRANSFERRED,
            "%s is lost without a fault", caller->label);
    REQUIRE(notice->last == (!caller->spec.campaign || caller->released),
            "%s stands again after a loss, or a candidate does not", caller->label);
    tally(TALLY_LOSS_DEADLINE + (notice->loss - LF_LOSS_DEADLINE));
    caller->attempt->busy_until =
        notice->loss == LF_LOSS_KEY_DELETED && !caller->released ? hold->deadline : 0;
    caller->losses++;
    caller->loss = notice->loss;
    caller->hold = NULL;
    caller->attempt = NULL;
    caller->announced = false;
    caller->displaced = false;
    caller->overtaken_by = NULL;
    caller->due_by = NEVER;
    list_append(&caller->client->callers, &caller->link);
}

/* Others were in its way in etcd, or its own client had other requests. */
static bool was_contended(const struct caller *caller)
{
    const struct list *company = &caller->client->callers;
    const bool overtaken = (caller->displaced || (caller->attempt && caller->attempt->removal)) &&
                           company->next != company->previous;
    return caller->had_company || overtaken || caller->announced || referee_was_blocked(caller);
}

static bool is_true_failure(const struct caller *caller, const struct notice *notice)
{
    switch (notice->code) {
    case LF_EBUSY:
        tally(TALLY_BUSY);
        return caller->spec.trying && was_contended(caller);
    case LF_ETIMEDOUT:
        tally(TALLY_TIMED_OUT);
        return caller->spec.timeout &&
               caller->client->now >= caller->asked_at + caller->spec.timeout &&
               was_contended(caller);
    case LF_ECANCELED:
        tally(TALLY_CANCELED);
        return caller->canceled;
    case LF_ECONFLICT:
        tally(TALLY_CONFLICT);
        return caller->spec.rule.mode == LF_MODE_COUNTED && referee_was_blocked(caller);
    case LF_EUNAVAILABLE:
        return (caller->spec.trying || caller->spec.timeout) &&
               (!referee.faultless ||
                caller->client->now >= caller->asked_at + caller->client->connect_timeout);
    case LF_ESTALE:
        tally(TALLY_SPENT_TOKEN);
        return store.era > 0 && caller->attempt;
    case LF_EAUTH:
        return model.wants_login;
    case LF_ENOSPACE:
    case LF_ENOMEM:
        return !referee.faultless;
    default:
        return false;
    }
}

static void failed(const struct caller *caller, const struct notice *notice)
{
    if (caller->client->closed_at && notice->code == LF_ECANCELED) {
        return;
    }
    REQUIRE(!caller->hold && is_true_failure(caller, notice), "%s fails for a false reason: %s",
            caller->label, notice->error);
    REQUIRE(running_time(caller) <= caller->due_by, "%s outlasts its timeout", caller->label);
}

static void released(struct caller *caller, const struct notice *notice)
{
    REQUIRE(caller->released, "%s is released unasked", caller->label);
    if (notice->code == LF_ELOST) {
        lost(caller, notice);
    } else if (notice->code != 0) {
        /* A lease that has had no key lapses if the user may not read the key that stands in. */
        REQUIRE(!referee.faultless || (model.wants_login && !caller->hold),
                "the release of %s fails without a fault", caller->label);
    } else if (caller->hold && referee_trusts(caller->attempt)) {
        tally(TALLY_RELEASED);
        REQUIRE(caller->attempt->removed_count == caller->name_count,
                "the release of %s is confirmed, but a key stands", caller->label);
    }
}

static void risk_changed(const struct caller *caller, bool at_risk)
{
    if (!caller->hold || caller->hold->ended || caller->hold->at_risk == at_risk) {
        timeline_violate("%s hears of its risk out of turn", caller->label);
        return;
    }
    tally(at_risk ? TALLY_AT_RISK : TALLY_SAFE_AGAIN);
    caller->hold->at_risk = at_risk;
}

static void finish_drain(void *subject)
{
    struct hold *hold = subject;
    struct caller *caller = hold->caller;
    if (!host_defers(&caller->client->host, finish_drain, hold) && !hold->ended) {
        TELL(caller->client->host.name, "has drained %s", caller->label);
        hold->draining = false;
        hold->drained = true;
        client_enter(caller->client);
        REQUIRE(lfi_candidate_drained(caller->request), "%s cannot end its drain", caller->label);
        client_leave(caller->client);
    }
}

static void drain_changed(const struct caller *caller, bool begins)
{
    struct hold *hold = caller->hold;
    if (!caller->spec.transferable || !hold || hold->ended || hold->draining ||
        hold->drained == begins) {
        timeline_violate("%s hears of a drain out of turn", caller->label);
        return;
    }
    hold->draining = begins;
    hold->drained = false;
    if (begins) {
        agenda_in(caller->spec.drain_time, finish_drain, hold);
    } else {
        tally(TALLY_RESUMED);
    }
}

static void end(struct caller *caller)
{
    REQUIRE(!caller->hold || caller->hold->ended, "%s is over, but its hold is not", caller->label);
    caller->request = NULL;
    caller->hold = NULL;
    list_remove(&caller->link);
}

static void tell_notice(const struct caller *caller, const struct notice *notice)
{
    static const char *const words[] = {
        [LF_EVENT_WAITING] = "WAITS",        [LF_EVENT_ACQUIRED] = "HOLDS",
        [LF_EVENT_FAILED] = "FAILS",         [LF_EVENT_AT_RISK] = "is AT RISK",
        [LF_EVENT_SAFE] = "is SAFE",         [LF_EVENT_LOST] = "is LOST",
        [LF_EVENT_RELEASED] = "is RELEASED", [LF_EVENT_WANTED] = "is WANTED",
        [LF_EVENT_DRAIN] = "is to DRAIN",    [LF_EVENT_RESUME] = "RESUMES",
    };
    const char *reason = notice->error  ? notice->error
                         : notice->loss ? lfi_loss_text(notice->loss)
                                        : "";
    TELL(caller->client->host.name, "%s %s, token %" PRId64 "%s%s", caller->label,
         words[notice->type], notice->token, *reason ? ": " : "", reason);
}

static void notify(struct owner *owner, const struct notice *notice)
{
    struct caller *caller = CONTAINER_OF(owner, struct caller, owner);
    client_take_notice(caller->client, notice);
    callers_follow_keys(caller->client);
    tell_notice(caller, notice);
    REQUIRE(caller->request, "%s gets a notice after its last", caller->label);
    switch (notice->type) {
    case LF_EVENT_WAITING:
        REQUIRE(!caller->hold && !caller->announced, "%s waits out of turn", caller->label);
        caller->announced = true;
        if (caller->spec.timeout) {
            caller->due_by = max64(caller->timeout_at, running_time(caller)) + LATENESS_MAX;
        }
        break;
    case LF_EVENT_ACQUIRED:
        acquired(caller, notice);
        break;
    case LF_EVENT_AT_RISK:
    case LF_EVENT_SAFE:
        risk_changed(caller, notice->type == LF_EVENT_AT_RISK);
        break;
    case LF_EVENT_WANTED:
        tally(TALLY_WANTED);
        REQUIRE(caller->spec.notify_wanted && caller->hold && !caller->hold->ended,
                "%s is wanted out of turn", caller->label);
        caller->wanted++;
        break;
    case LF_EVENT_DRAIN:
    case LF_EVENT_RESUME:
        drain_changed(caller, notice->type == LF_EVENT_DRAIN);
        break;
    case LF_EVENT_LOST:
        lost(caller, notice);
        break;
    case LF_EVENT_RELEASED:
        released(caller, notice);
        break;
    default:
        failed(caller, notice);
        break;
    }
    if (notice->last) {
        caller->code = notice->code;
        end(caller);
    }
    if (caller->changed && (notice->last || notice->type == LF_EVENT_ACQUIRED)) {
        caller->changed(caller);
    }
}

static void tell_start(const struct caller *caller)
{
    static const char *const modes[] = {"exclusive", "shared", "counted"};
    const struct caller_spec *spec = &caller->spec;
    for (size_t i = 0; i < caller->name_count; i++) {
        TELL(caller->client->host.name,
             "%s %s for %s (%s, permits %d, timeout %" PRId64 " ms, limit %" PRId64 " ms)",
             caller->label,
             spec->campaign ? "campaigns"
             : spec->trying ? "tries"
                            : "asks",
             spec->names[i], modes[spec->rule.mode], spec->rule.permits,
             spec->timeout / MILLISECOND, spec->max_hold / MILLISECOND);
    }
}

struct caller *caller_start(struct client *client, const struct caller_spec *spec)
{
    struct caller *caller = pool_take(sizeof *caller);
    *caller = (struct caller){
        .owner = {notify, move_deadline},
        .client = client,
        .label = pool_format("r%zu", caller_count).data,
        .spec = *spec,
    };
    callers = pool_grow(callers, caller_count, sizeof(void *));
    callers[caller_count++] = caller;
    while (caller->name_count < CALLER_NAMES_MAX && spec->names[caller->name_count]) {
        caller->name_count++;
    }
    /* A wait includes one try. */
    caller->due_by =
        spec->trying || spec->timeout
            ? running_time(caller) + max64(spec->timeout, client->connect_timeout) + LATENESS_MAX
            : NEVER;
    caller->timeout_at = running_time(caller) + spec->timeout;
    const struct attempt *latest = client->attempts;
    const bool may_be_spare = latest && !latest->granted && !latest->removal;
    caller->had_company = !list_empty(&client->callers) || client->transfers > 0 ||
                          (may_be_spare && is_plain(caller));
    list_init(&caller->link);
    tell_start(caller);

    const struct request_spec request = {
        .names = caller->spec.names,
        .name_count = caller->name_count,
        .rule = spec->rule,
        .value = bytes_of(caller->label),
        .timeout = spec->trying || spec->timeout ? spec->timeout : NEVER,
        .max_hold = spec->max_hold,
        .candidate = spec->campaign,
        .notify_wanted = spec->notify_wanted,
        .transferable = spec->transferable,
        .owner = &caller->owner,
    };
    client_enter(client);
    client->window_work++;
    caller->asked_at = client->now;
    if (lfi_core_request(client->core, &request, &caller->request) == 0) {
        list_append(&client->callers, &caller->link);
    }
    client_leave(client);
    return caller;
}

static bool enter(const struct caller *caller, const char *deed)
{
    if (caller->request) {
        TELL(caller->client->host.name, "%s %s", deed, caller->label);
        client_enter(caller->client);
    }
    return caller->request != NULL;
}

void caller_cancel(struct caller *caller)
{
    if (enter(caller, "cancels")) {
        caller->canceled |= !caller->hold;
        lfi_request_cancel(caller->request);
        client_leave(caller->client);
    }
}

void caller_release(struct caller *caller)
{
    if (enter(caller, "releases")) {
        caller->released = true;
        lfi_request_release(caller->request);
        REQUIRE(!hold_valid(caller->hold), "%s is valid after its release", caller->label);
        client_leave(caller->client);
    }
}

void caller_abandon(struct caller *caller)
{
    if (enter(caller, "abandons")) {
        tally(TALLY_ABANDONED);
        struct request *request = caller->request;
        if (caller->hold) {
            caller->hold->ended = true;
        }
        end(caller);
        lfi_request_abandon(request);
        client_leave(caller->client);
        if (caller->changed) {
            caller->changed(caller);
        }
    }
}

void caller_extend(struct caller *caller, int64_t max_hold)
{
    struct hold *hold = caller->hold;
    if (hold && enter(caller, "extends")) {
        const bool was_valid = hold_valid(hold);
        hold->limit_asked = caller->client->now + max_hold;
        if (lfi_request_extend(caller->request, max_hold)) {
            tally(TALLY_EXTENDED);
            hold->limit = hold->limit_asked;
        } else {
            REQUIRE(!was_valid, "%s is valid, but cannot be extended", caller->label);
        }
        client_leave(caller->client);
    }
}

/* True if the put begins a new attempt. */
static bool note_put(struct caller *caller, const struct etcd_op *put)
{
    const bool first = !caller->attempt || caller->attempt->key_count == caller->name_count;
    if (first) {
        const struct stored_lease *lease = store_find_lease(put->lease);
        REQUIRE(caller->request && !caller->hold, "%s joins, though it is not waiting",
                caller->label);
        if (caller->attempt && referee_may_rejoin(caller->attempt, lease)) {
            tally(TALLY_REJOINED);
            caller->displaced = true;
        }
        REQUIRE(!caller->announced || !caller->attempt || caller->displaced,
                "%s gives up its place", caller->label);
        caller->attempt = pool_take(sizeof *caller->attempt);
        *caller->attempt =
            (struct attempt){caller->client->attempts, caller, caller, .lease = lease,
                             .seen_rev = caller->client->highest_rev};
        caller->client->attempts = caller->attempt;
    }
    caller->attempt->keys[caller->attempt->key_count++] = put->key;
    return first;
}

void callers_inspect(struct host *host, const struct etcd_request *request,
                     struct delivery *delivery)
{
    struct client *client = CONTAINER_OF(host, struct client, host);
    size_t joins = 0;
    for (size_t i = 0; i < request->op_count; i++) {
        const struct etcd_op *op = &request->ops[i];
        if (op->kind == ETCD_OP_PUT && op->lease && !op->ignore_value &&
            caller_of_value(op->value)) {
            joins += note_put(caller_of_value(op->value), op);
        }
        /* Nothing makes a caller's own write safe to repeat. */
        if (op->kind == ETCD_OP_PUT && !op->lease && !op->ignore_lease) {
            delivery->repeat_delay = 0;
        }
        /* After a restore, an advance can have far to go. */
        client->window_work += op->revision != 0 || bytes_equal(op->key, bytes_of("advance"));
        tallies[TALLY_PAGE] += op->revision != 0;
        tallies[TALLY_INCREMENTAL_READ] += op->min_create_revision != 0;
        tallies[TALLY_READ_AHEAD] += op->max_create_revision != 0;
        tallies[TALLY_NEWEST_READ] += op->newest_first;
    }
    tallies[TALLY_BATCH] += joins > 1;
    if (client->intercept) {
        client->intercept(client, request, delivery);
    }
}

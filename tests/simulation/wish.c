#include "wish.h"

#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

/* A wait that has timed out may linger, for its key to go. */
#define LINGER_MAX (300 * MILLISECOND)
#define TRY_LINGER_MAX (2100 * MILLISECOND)

static struct wish **wishes;
static size_t wish_count;

void wishes_reset(void)
{
    wish_count = 0;
}

struct wish *wish_of_value(struct bytes value)
{
    return bytes_start_with(value, bytes_of("w")) ? wishes[strtoul(value.data + 1, NULL, 10)]
                                                  : NULL;
}

static int64_t clock_now(const struct wish *wish)
{
    return client_clock(wish->client, agenda_now());
}

static int64_t running_time(const struct wish *wish)
{
    return clock_now(wish) - wish->client->paused_in_all / 100 * 103;
}

bool hold_valid(const struct hold *hold)
{
    return hold && !hold->ended && clock_now(hold->wish) < hold->deadline;
}

static void set_deadline(struct hold *hold, int64_t deadline)
{
    hold->deadline = deadline;
    TELL(hold->wish->client->host.name, "%s is valid for %" PRId64 " ms", hold->wish->label,
         (deadline - clock_now(hold->wish)) / MILLISECOND);
    REQUIRE(deadline <= max64(hold->limit, hold->limit_asked), "%s is valid past its hold limit",
            hold->wish->label);
    referee_check_deadline(hold);
}

static bool move_deadline(struct owner *owner, int64_t deadline)
{
    struct wish *wish = CONTAINER_OF(owner, struct wish, owner);
    struct hold *hold = wish->hold;
    if (!hold || hold->ended || (hold->seen_expired && deadline != 0)) {
        timeline_violate("the deadline of %s moves after its hold has ended", wish->label);
        return false;
    }
    if (deadline == 0) {
        hold->ended = true;
    } else if (!hold_valid(hold) && !wish->heedless) {
        tally(TALLY_RENEWAL_TOO_LATE);
        hold->seen_expired = true;
        return false;
    } else {
        set_deadline(hold, deadline);
    }
    return true;
}

static void tally_grant(const struct wish *wish)
{
    tally(TALLY_GRANT_EXCLUSIVE + wish->spec.rule.mode);
    tallies[TALLY_GRANT_SEVERAL] += wish->name_count > 1;
    tallies[TALLY_GRANT_TERM] += wish->spec.campaign;
    tallies[TALLY_GRANT_AFTER_WAIT] += wish->announced;
}

static void acquired(struct wish *wish, const struct notice *notice)
{
    if (wish->hold || wish->canceled || wish->released || !wish->attempt) {
        timeline_violate("%s is granted, though it is not waiting", wish->label);
        return;
    }
    REQUIRE(running_time(wish) <= wish->due_by, "%s is granted after its timeout", wish->label);
    const int64_t limit = wish->spec.max_hold ? wish->client->now + wish->spec.max_hold : NEVER;
    wish->hold = pool_take(sizeof *wish->hold);
    *wish->hold = (struct hold){wish, wish->attempt, notice->token, .limit = limit};
    wish->grants++;
    tally_grant(wish);
    set_deadline(wish->hold, notice->deadline);
    referee_check_grant(wish->hold);
}

static bool is_true_reason(const struct hold *hold, lf_loss loss)
{
    const bool restored = !referee_trusts(hold->attempt);
    switch (loss) {
    case LF_LOSS_DEADLINE:
        return clock_now(hold->wish) >= hold->deadline;
    case LF_LOSS_LEASE_GONE:
        return restored || hold->attempt->lease->gone;
    case LF_LOSS_KEY_DELETED:
        return restored ||
               (hold->attempt->removal && hold->attempt->removal->cause != CAUSE_CLIENT);
    case LF_LOSS_HOLD_LIMIT:
        return clock_now(hold->wish) >= hold->limit;
    case LF_LOSS_CLUSTER_CHANGED:
        return store.era > 0 || model.served_stale_read;
    default:
        return false;
    }
}

static void lost(struct wish *wish, const struct notice *notice)
{
    const struct hold *hold = wish->hold;
    if (!hold) {
        timeline_violate("%s is told of a loss, though it has no hold", wish->label);
        return;
    }
    REQUIRE(hold->ended && notice->token == hold->token,
            "%s is told of a loss, but that hold has not ended", wish->label);
    REQUIRE(is_true_reason(hold, notice->loss), "%s is lost for a false reason: %s", wish->label,
            lf_loss_text(notice->loss));
    REQUIRE(!referee.faultless || notice->loss == LF_LOSS_HOLD_LIMIT, "%s is lost without a fault",
            wish->label);
    REQUIRE(notice->last == (!wish->spec.campaign || wish->released),
            "%s stands again after a loss, or a candidate does not", wish->label);
    tally(TALLY_LOSS_DEADLINE + (notice->loss - LF_LOSS_DEADLINE));
    wish->losses++;
    wish->loss = notice->loss;
    wish->hold = NULL;
    wish->attempt = NULL;
    wish->announced = false;
    wish->displaced = false;
    wish->overtaken_by = NULL;
    wish->due_by = NEVER;
    list_append(&wish->client->wishes, &wish->link);
}

static bool is_true_failure(const struct wish *wish, const struct notice *notice)
{
    switch (notice->code) {
    case LF_EBUSY:
        tally(TALLY_BUSY);
        return wish->spec.trying && referee_was_blocked(wish);
    case LF_ETIMEDOUT:
        tally(TALLY_TIMED_OUT);
        return wish->spec.timeout && wish->client->now >= wish->asked_at + wish->spec.timeout;
    case LF_ECANCELED:
        tally(TALLY_CANCELED);
        return wish->canceled;
    case LF_ECONFLICT:
        tally(TALLY_CONFLICT);
        return wish->spec.rule.mode == LF_MODE_COUNTED && referee_was_blocked(wish);
    case LF_EUNAVAILABLE:
        return wish->spec.trying &&
               (!referee.faultless ||
                (strstr(notice->error, "behind earlier requests") &&
                 wish->client->now >= wish->asked_at + wish->client->connect_timeout));
    case LF_EAUTH:
        return model.wants_login;
    case LF_ENOSPACE:
    case LF_ENOMEM:
        return !referee.faultless;
    default:
        return false;
    }
}

static void failed(const struct wish *wish, const struct notice *notice)
{
    if (wish->client->closed_at && notice->code == LF_ECANCELED) {
        return;
    }
    REQUIRE(!wish->hold && is_true_failure(wish, notice), "%s fails for a false reason: %s",
            wish->label, notice->error);
    REQUIRE(running_time(wish) <= wish->due_by, "%s outlasts its timeout", wish->label);
}

static void released(struct wish *wish, const struct notice *notice)
{
    REQUIRE(wish->released, "%s is released unasked", wish->label);
    if (notice->code == LF_ELOST) {
        lost(wish, notice);
    } else if (notice->code != 0) {
        REQUIRE(!referee.faultless, "the release of %s fails without a fault", wish->label);
    } else if (wish->hold && referee_trusts(wish->attempt)) {
        tally(TALLY_RELEASED);
        REQUIRE(wish->attempt->removed_count == wish->name_count,
                "the release of %s is confirmed, but a key stands", wish->label);
    }
}

static void risk_changed(const struct wish *wish, bool at_risk)
{
    if (!wish->hold || wish->hold->ended || wish->hold->at_risk == at_risk) {
        timeline_violate("%s hears of its risk out of turn", wish->label);
        return;
    }
    tally(at_risk ? TALLY_AT_RISK : TALLY_SAFE_AGAIN);
    wish->hold->at_risk = at_risk;
}

static void end(struct wish *wish)
{
    REQUIRE(!wish->hold || wish->hold->ended, "%s is over, but its hold is not", wish->label);
    wish->request = NULL;
    wish->hold = NULL;
    list_remove(&wish->link);
}

static void tell_notice(const struct wish *wish, const struct notice *notice)
{
    static const char *const words[] = {
        "?", "WAITS", "HOLDS", "?", "FAILS", "is AT RISK", "is SAFE", "is LOST", "is RELEASED", "?",
    };
    const char *reason = notice->error  ? notice->error
                         : notice->loss ? lf_loss_text(notice->loss)
                                        : "";
    TELL(wish->client->host.name, "%s %s, token %" PRId64 "%s%s", wish->label, words[notice->type],
         notice->token, *reason ? ": " : "", reason);
}

static void notify(struct owner *owner, const struct notice *notice)
{
    struct wish *wish = CONTAINER_OF(owner, struct wish, owner);
    tell_notice(wish, notice);
    REQUIRE(wish->request, "%s gets a notice after its last", wish->label);
    switch (notice->type) {
    case LF_EVENT_WAITING:
        REQUIRE(!wish->hold && !wish->announced, "%s waits out of turn", wish->label);
        wish->announced = true;
        break;
    case LF_EVENT_ACQUIRED:
        acquired(wish, notice);
        break;
    case LF_EVENT_AT_RISK:
    case LF_EVENT_SAFE:
        risk_changed(wish, notice->type == LF_EVENT_AT_RISK);
        break;
    case LF_EVENT_LOST:
        lost(wish, notice);
        break;
    case LF_EVENT_RELEASED:
        released(wish, notice);
        break;
    default:
        failed(wish, notice);
        break;
    }
    if (notice->last) {
        wish->code = notice->code;
        end(wish);
    }
    if (wish->changed && (notice->last || notice->type == LF_EVENT_ACQUIRED)) {
        wish->changed(wish);
    }
}

static void tell_start(const struct wish *wish)
{
    static const char *const modes[] = {"exclusive", "shared", "counted"};
    const struct wish_spec *spec = &wish->spec;
    for (size_t i = 0; i < wish->name_count; i++) {
        TELL(wish->client->host.name,
             "%s %s for %s (%s, permits %d, timeout %" PRId64 " ms, limit %" PRId64 " ms)",
             wish->label,
             spec->campaign ? "campaigns"
             : spec->trying ? "tries"
                            : "asks",
             spec->names[i], modes[spec->rule.mode], spec->rule.permits,
             spec->timeout / MILLISECOND, spec->max_hold / MILLISECOND);
    }
}

struct wish *wish_start(struct client *client, const struct wish_spec *spec)
{
    struct wish *wish = pool_take(sizeof *wish);
    *wish = (struct wish){
        .owner = {notify, move_deadline},
        .client = client,
        .label = pool_format("w%zu", wish_count).data,
        .spec = *spec,
    };
    wishes = pool_grow(wishes, wish_count, sizeof(void *));
    wishes[wish_count++] = wish;
    while (wish->name_count < WISH_NAMES_MAX && spec->names[wish->name_count]) {
        wish->name_count++;
    }
    wish->due_by = spec->trying    ? running_time(wish) + client->connect_timeout + TRY_LINGER_MAX
                   : spec->timeout ? running_time(wish) + spec->timeout + LINGER_MAX
                                   : NEVER;
    list_init(&wish->link);
    tell_start(wish);

    const struct request_spec request = {
        .names = wish->spec.names,
        .name_count = wish->name_count,
        .rule = spec->rule,
        .value = bytes_of(wish->label),
        .timeout = spec->trying || spec->timeout ? spec->timeout : NEVER,
        .max_hold = spec->max_hold,
        .persistent = spec->campaign,
        .owner = wish,
    };
    client_enter(client);
    client->window_work++;
    wish->asked_at = client->now;
    if (lfi_core_acquire(client->core, &request, &wish->request) == 0) {
        list_append(&client->wishes, &wish->link);
    }
    client_leave(client);
    return wish;
}

static bool enter(const struct wish *wish, const char *deed)
{
    if (wish->request) {
        TELL(wish->client->host.name, "%s %s", deed, wish->label);
        client_enter(wish->client);
    }
    return wish->request != NULL;
}

void wish_cancel(struct wish *wish)
{
    if (enter(wish, "cancels")) {
        wish->canceled |= !wish->hold;
        lfi_core_cancel(wish->client->core, wish->request);
        client_leave(wish->client);
    }
}

void wish_release(struct wish *wish)
{
    if (enter(wish, "releases")) {
        wish->released = true;
        lfi_core_release(wish->client->core, wish->request);
        REQUIRE(!hold_valid(wish->hold), "%s is valid after its release", wish->label);
        client_leave(wish->client);
    }
}

void wish_abandon(struct wish *wish)
{
    if (enter(wish, "abandons")) {
        tally(TALLY_ABANDONED);
        struct request *request = wish->request;
        if (wish->hold) {
            wish->hold->ended = true;
        }
        end(wish);
        lfi_core_abandon(wish->client->core, request);
        client_leave(wish->client);
        if (wish->changed) {
            wish->changed(wish);
        }
    }
}

void wish_extend(struct wish *wish, int64_t max_hold)
{
    struct hold *hold = wish->hold;
    if (hold && enter(wish, "extends")) {
        const bool was_valid = hold_valid(hold);
        hold->limit_asked = wish->client->now + max_hold;
        if (lfi_core_extend(wish->client->core, wish->request, max_hold)) {
            tally(TALLY_EXTENDED);
            hold->limit = hold->limit_asked;
        } else {
            REQUIRE(!was_valid, "%s is valid, but cannot be extended", wish->label);
        }
        client_leave(wish->client);
    }
}

/* True if the put begins a new attempt. */
static bool note_put(struct wish *wish, const struct etcd_op *put)
{
    const bool first = !wish->attempt || wish->attempt->key_count == wish->name_count;
    if (first) {
        const struct stored_lease *lease = store_find_lease(put->lease);
        REQUIRE(wish->request && !wish->hold, "%s joins, though it is not waiting", wish->label);
        if (wish->attempt && referee_may_rejoin(wish->attempt, lease)) {
            tally(TALLY_REJOINED);
            wish->displaced = true;
        }
        REQUIRE(!wish->announced || wish->displaced, "%s gives up its place", wish->label);
        wish->attempt = pool_take(sizeof *wish->attempt);
        wish->attempt->lease = lease;
    }
    wish->attempt->keys[wish->attempt->key_count++] = put->key;
    return first;
}

void wishes_inspect(struct host *host, const struct etcd_request *request, struct fate *fate)
{
    struct client *client = CONTAINER_OF(host, struct client, host);
    size_t joins = 0;
    for (size_t i = 0; i < request->op_count; i++) {
        const struct etcd_op *op = &request->ops[i];
        if (op->kind == ETCD_OP_PUT && op->lease) {
            joins += note_put(wish_of_value(op->value), op);
        }
        /* Nothing makes a caller's own write safe to repeat. */
        if (op->kind == ETCD_OP_PUT && !op->lease) {
            fate->repeat_delay = 0;
        }
        client->window_work += op->revision != 0;
        tallies[TALLY_PAGE] += op->revision != 0;
        tallies[TALLY_INCREMENTAL_READ] += op->min_create_revision != 0;
        tallies[TALLY_READ_AHEAD] += op->max_create_revision != 0;
        tallies[TALLY_GLIMPSE] += op->newest_first;
    }
    tallies[TALLY_BATCH] += joins > 1;
    if (client->meddle) {
        client->meddle(client, request, fate);
    }
}

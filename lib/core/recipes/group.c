#include "core/recipes/group.h"

#include "core/recipes/shard_plan.h"
#include "util/error.h"
#include "util/holder_info.h"

#include <stdio.h>

/* Changes that come within this time share one plan. */
#define PLAN_DELAY (5 * MILLISECOND)

/* How long shards may stay free before they are dealt to other members. */
#define TAKER_PATIENCE SECOND

/* After a failure that may pass. */
#define RETRY_DELAY SECOND

#define POLL_INTERVAL_MAX (3 * SECOND)

struct shard {
    struct owner owner;
    struct group *group;
    struct request *request; /* NULL unless it is held or waited for */
    int64_t token;           /* of the latest hold */
    bool held;
    bool asked; /* to give up that hold */
};

struct group {
    struct groups *groups;
    struct list link;
    struct group_owner *owner; /* NULL once abandoned */
    char name[LF_NAME_MAX + 1];
    char value[HOLDER_VALUE_MAX];
    size_t value_size;
    struct roster roster;
    struct timer timer;
    int64_t rests_until; /* it makes no request before this */

    struct owner member;
    struct request *membership;
    bool conflicted; /* a request for membership met another number of permits */

    bool awaits_owner; /* for lfi_group_proceed */
    bool may_take;
    struct shard_plan plan;
    int64_t stalled_since; /* no free shard has been taken since then */

    bool leaving;
    int code; /* why */
    char error[ERROR_TEXT_MAX];

    struct shard shards[];
};

static int64_t now_of(const struct group *group)
{
    return group->groups->timers->now;
}

static int index_of(const struct shard *shard)
{
    return (int)(shard - shard->group->shards);
}

static void notify(const struct group *group, int shard, const struct notice *notice)
{
    if (group->owner) {
        group->owner->notify(group->owner, shard, notice);
    }
}

static void plan_soon(struct group *group)
{
    timer_arm_within(&group->timer, PLAN_DELAY);
}

static void begin_leaving(struct group *group, int code, const char *error)
{
    if (!group->leaving) {
        group->leaving = true;
        group->code = code;
        snprintf(group->error, sizeof group->error, "%s", error);
    }
    timer_arm_in(&group->timer, 0);
}

static void rest(struct group *group)
{
    group->rests_until = now_of(group) + RETRY_DELAY;
    plan_soon(group);
}

/* ---- The requests ---- */

static void hear_of_shard(struct owner *owner, const struct notice *notice)
{
    struct shard *shard = CONTAINER_OF(owner, struct shard, owner);
    struct group *group = shard->group;
    if (notice->type == LF_EVENT_ACQUIRED) {
        shard->token = notice->token;
        shard->held = true;
        shard->asked = false;
    } else if (notice->last) {
        shard->request = NULL;
        shard->held = false;
    }
    plan_soon(group);
    if (notice->code == LF_ENOMEM || notice->code == LF_ENOSPACE) {
        rest(group); /* no reason to give up the shards that it has */
    } else if (notice->code != 0) {
        begin_leaving(group, notice->code, notice->error);
    } else if (notice->type != LF_EVENT_WAITING) {
        struct notice passed = *notice;
        passed.last = false;
        notify(group, index_of(shard), &passed);
    }
}

static bool move_shard_deadline(struct owner *owner, int64_t deadline)
{
    const struct shard *shard = CONTAINER_OF(owner, struct shard, owner);
    struct group_owner *group_owner = shard->group->owner;
    return group_owner->move_deadline(group_owner, index_of(shard), deadline);
}

static void hear_of_membership(struct owner *owner, const struct notice *notice)
{
    struct group *group = CONTAINER_OF(owner, struct group, member);
    plan_soon(group);
    if (!notice->last) {
        return;
    }
    group->membership = NULL;
    group->conflicted = notice->code == LF_ECONFLICT;
    if (notice->code == LF_ECONFLICT || notice->code == LF_ENOMEM) {
        rest(group); /* the roster is to show the other count */
    } else if (notice->code != 0) {
        begin_leaving(group, notice->code, notice->error);
    }
}

static bool accept_deadline(struct owner *owner, int64_t deadline)
{
    (void)owner;
    (void)deadline;
    return true;
}

static void start_request(struct group *group, const char *suffix, struct request_spec spec,
                          struct request **out)
{
    char name[sizeof group->name + 16];
    snprintf(name, sizeof name, "%s/%s", group->name, suffix);
    spec.names = (const char *const[]){name};
    spec.name_count = 1;
    spec.value = (struct bytes){group->value, group->value_size};
    spec.timeout = NEVER;
    const int code = lfi_request_start(group->groups->locks, &spec, out);
    if (code == LF_ELIMIT) {
        char error[ERROR_TEXT_MAX];
        snprintf(error, sizeof error,
                 "group \"%s\": the limit is %d names that one client holds or waits for",
                 group->name, LF_KEYS_MAX);
        begin_leaving(group, code, error);
    } else if (code != 0) {
        rest(group);
    }
}

static void request_membership(struct group *group)
{
    const int count = group->roster.shard_count;
    struct request_spec spec = {.owner = &group->member};
    if (count > 1) {
        spec.rule = (struct lock_rule){LF_MODE_COUNTED, count};
    }
    start_request(group, MEMBERS_NAME, spec, &group->membership);
}

static void take(struct shard *shard)
{
    char number[12];
    snprintf(number, sizeof number, "%d", index_of(shard));
    start_request(shard->group, number, (struct request_spec){.owner = &shard->owner},
                  &shard->request);
}

static void drop(struct shard *shard)
{
    if (shard->held) {
        move_shard_deadline(&shard->owner, 0);
    }
    if (shard->request) {
        lfi_request_abandon(shard->request);
    }
    shard->request = NULL;
    shard->held = false;
}

static void drop_membership(struct group *group)
{
    if (group->membership) {
        lfi_request_abandon(group->membership);
        group->membership = NULL;
    }
}

static void ask_to_give_up(struct shard *shard)
{
    if (!shard->asked) {
        shard->asked = true;
        notify(shard->group, index_of(shard),
               &(struct notice){.type = LF_EVENT_WANTED, .token = shard->token});
    }
}

/* ---- The end ---- */

static void destroy(struct group *group, int code, const char *error)
{
    drop_membership(group);
    for (int i = 0; i < group->roster.shard_count; i++) {
        drop(&group->shards[i]);
    }
    notify(group, WHOLE_GROUP,
           &(struct notice){.type = code == 0 ? LF_EVENT_RELEASED : LF_EVENT_FAILED,
                            .last = true,
                            .code = code,
                            .error = code == 0 ? NULL : error});
    lfi_roster_stop(&group->roster);
    lfi_timer_stop(&group->timer);
    list_remove(&group->link);
    free(group->plan.claims);
    free(group);
}

static void go_on_leaving(struct group *group)
{
    drop_membership(group);
    bool in_use = false;
    for (int i = 0; i < group->roster.shard_count; i++) {
        struct shard *shard = &group->shards[i];
        if (shard->held) {
            ask_to_give_up(shard);
        } else {
            drop(shard);
        }
        in_use |= shard->held || lfi_locks_keeps_place(group->groups->locks, &shard->owner);
    }
    if (in_use) {
        timer_arm_within(&group->timer, RETRY_DELAY); /* no notice tells of a broken hold's end */
    } else {
        destroy(group, group->code, group->error);
    }
}

/* ---- Planning ---- */

/* The oldest member's count is the group's. */
static bool refuse_other_count(struct group *group)
{
    const struct queue_entry *oldest = first_entry(roster_members(&group->roster));
    const bool has_joined = group->plan.is_member || group->conflicted;
    if (!has_joined || !oldest || shard_count_of(oldest) == group->roster.shard_count) {
        return false;
    }
    char error[ERROR_TEXT_MAX];
    snprintf(error, sizeof error,
             "group \"%s\": this member counts %d shards, but the group has %d; all members must "
             "agree, so stop them all to change the count",
             group->name, group->roster.shard_count, shard_count_of(oldest));
    begin_leaving(group, LF_ECONFLICT, error);
    return true;
}

/* False without memory. */
static bool make_plan(struct group *group)
{
    struct shard_plan *plan = &group->plan;
    for (int i = 0; i < group->roster.shard_count; i++) {
        const struct shard *shard = &group->shards[i];
        plan->claims[i].requested = shard->request != NULL;
        plan->claims[i].token = shard->held ? shard->token : 0;
    }
    const bool was_stalled = plan->is_member && plan->free_count > 0;
    const int free_before = plan->free_count;
    if (was_stalled && now_of(group) >= group->stalled_since + TAKER_PATIENCE) {
        plan->stalls++;
        group->stalled_since = now_of(group);
    }
    plan->lease = lfi_lease_id(group->groups->lease);
    if (lfi_shard_plan(plan) != 0) {
        return false;
    }
    if (!was_stalled || plan->free_count < free_before) {
        group->stalled_since = now_of(group);
    }
    if (plan->is_member && plan->free_count > 0) {
        timer_arm_within(&group->timer, group->stalled_since + TAKER_PATIENCE - now_of(group));
    } else {
        plan->stalls = 0;
    }
    return true;
}

static void follow_plan(struct group *group, bool rests)
{
    bool needs_owner = false;
    for (int i = 0; i < group->roster.shard_count; i++) {
        const enum shard_move move = group->plan.claims[i].move;
        if (move == SHARD_GIVE_UP) {
            ask_to_give_up(&group->shards[i]);
        } else if (move == SHARD_WITHDRAW) {
            drop(&group->shards[i]);
            plan_soon(group);
        } else if (move == SHARD_TAKE && !rests && group->may_take) {
            take(&group->shards[i]);
        } else {
            needs_owner |= move == SHARD_TAKE && !rests;
        }
    }
    group->may_take = false;
    if (needs_owner && !group->awaits_owner) {
        group->awaits_owner = true;
        notify(group, WHOLE_GROUP, &(struct notice){.type = LF_EVENT_WAITING});
    }
}

static void act(struct timer *timer)
{
    struct group *group = CONTAINER_OF(timer, struct group, timer);
    /* No work runs under the membership, so a broken one need not keep its place. */
    lfi_locks_holder_stopped(group->groups->locks, &group->member);
    if (group->leaving) {
        go_on_leaving(group);
        return;
    }
    const bool rests = now_of(group) < group->rests_until;
    if (rests) {
        lfi_timer_arm_at(timer, group->rests_until);
    }
    if (!make_plan(group)) {
        timer_arm_within(timer, RETRY_DELAY);
    } else if (!refuse_other_count(group)) {
        if (!group->membership && !rests) {
            request_membership(group);
        }
        follow_plan(group, rests);
    }
}

static void roster_changed(struct roster *roster)
{
    plan_soon(CONTAINER_OF(roster, struct group, roster));
}

static void roster_refused(struct roster *roster, const char *error)
{
    begin_leaving(CONTAINER_OF(roster, struct group, roster), LF_EAUTH, error);
}

/* ---- Calls from above ---- */

static struct group *group_at(struct list *link)
{
    return CONTAINER_OF(link, struct group, link);
}

static void set_value(struct group *group, struct bytes value)
{
    ASSERT(value.size < HOLDER_VALUE_MAX);
    group->value_size = bytes_store(group->value, value).size;
}

int lfi_group_join(struct groups *groups, const struct group_spec *spec, struct group **out)
{
    /* Members know each other by their leases. */
    LIST_EACH (link, &groups->all) {
        if (group_at(link)->owner && strcmp(group_at(link)->name, spec->name) == 0) {
            return LF_EINVAL;
        }
    }
    const size_t count = (size_t)spec->shard_count;
    struct group *group = calloc(1, sizeof *group + count * sizeof *group->shards);
    if (!group) {
        return LF_ENOMEM;
    }
    group->roster = (struct roster){
        .conn = groups->conn,
        .shard_count = spec->shard_count,
        .poll_interval = min64(lfi_lease_period(groups->lease), POLL_INTERVAL_MAX),
        .changed = roster_changed,
        .refused = roster_refused,
    };
    group->plan.roster = &group->roster;
    group->plan.claims = calloc(count, sizeof *group->plan.claims);
    const struct bytes name = bytes_store(group->name, bytes_of(spec->name));
    if (!group->plan.claims || lfi_roster_start(&group->roster, name, groups->timers) != 0) {
        free(group->plan.claims);
        free(group);
        return LF_ENOMEM;
    }
    group->groups = groups;
    group->owner = spec->owner;
    group->member = (struct owner){.notify = hear_of_membership, .move_deadline = accept_deadline};
    for (size_t i = 0; i < count; i++) {
        group->shards[i] =
            (struct shard){.owner = {.notify = hear_of_shard, .move_deadline = move_shard_deadline},
                           .group = group};
    }
    set_value(group, spec->value);
    list_init(&group->link);
    list_append(&groups->all, &group->link);
    group->timer = timer_of(groups->timers, act);
    timer_arm_in(&group->timer, 0);
    *out = group;
    return 0;
}

void lfi_group_proceed(struct group *group, struct bytes value)
{
    set_value(group, value);
    group->awaits_owner = false;
    group->may_take = true;
    timer_arm_in(&group->timer, 0);
}

void lfi_group_release(struct group *group, int shard, int64_t token)
{
    struct shard *released = &group->shards[shard];
    if (released->token == token) {
        lfi_locks_holder_stopped(group->groups->locks, &released->owner);
        if (released->held) {
            drop(released);
        }
        plan_soon(group);
    }
}

void lfi_group_leave(struct group *group)
{
    begin_leaving(group, 0, "");
}

void lfi_group_abandon(struct group *group)
{
    drop_membership(group);
    for (int i = 0; i < group->roster.shard_count; i++) {
        drop(&group->shards[i]);
        lfi_locks_holder_stopped(group->groups->locks, &group->shards[i].owner);
    }
    group->owner = NULL;
    lfi_group_leave(group); /* only a run may end the watch */
}

void lfi_groups_fail(struct groups *groups, int code, const char *cause)
{
    LIST_EACH (link, &groups->all) {
        begin_leaving(group_at(link), code, cause);
    }
}

void lfi_groups_close(struct groups *groups)
{
    for (struct list *link; (link = list_pop(&groups->all));) {
        destroy(group_at(link), LF_ECANCELED, "the client is closed");
    }
}

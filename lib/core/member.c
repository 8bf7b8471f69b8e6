#include "core/state.h"
#include "core/watch.h"

#include <stdio.h>

#define PAUSE_MIN (20 * MILLISECOND)
#define PAUSE_MAX (250 * MILLISECOND)

/* A move opens every watch again, which members that fail in turn must not cause at each failure.
 */
#define WATCH_STAY_MIN (100 * MILLISECOND)

static void end_pause(struct core *core, struct timer *timer)
{
    /* The run that fires this goes on to send what has waited. */
    (void)core;
    (void)timer;
}

static void move_watches(struct core *core, struct timer *timer)
{
    struct members *members = &core->members;
    if (core->now < members->watches_stay_until) {
        arm_at(core, timer, members->watches_stay_until);
        return;
    }
    disarm(core, timer);
    members->watches_stay_until = core->now + WATCH_STAY_MIN;
    lfi_watches_reopen(core);
}

void lfi_members_init(struct core *core)
{
    core->members.pause.fire = end_pause;
    core->members.watch_move.fire = move_watches;
}

size_t lfi_member_after(const struct core *core, size_t member)
{
    return (member + 1) % core->options.endpoint_count;
}

void lfi_member_choose(struct core *core, size_t member)
{
    if (member == core->members.current) {
        return;
    }
    core->members.current = member;
    move_watches(core, &core->members.watch_move);
    if (core->phase != CORE_OPENING) {
        core->stats[LF_STAT_MEMBER_CHANGES]++;
        lfi_log(core, LF_LOG_INFO, NULL, 0, "moving to %s",
                core->options.endpoints[member].address);
    }
}

void lfi_member_answered(struct core *core, size_t member)
{
    core->members.all[member].outcome = ETCD_OK;
    core->members.all[member].repeats = 0;
    core->members.failures = 0;
    disarm(core, &core->members.pause);
}

void lfi_member_failed(struct core *core, size_t member, enum etcd_outcome outcome,
                       const char *error)
{
    struct members *members = &core->members;
    struct member *failed = &members->all[member];
    failed->repeats = failed->outcome == outcome ? failed->repeats + 1 : 1;
    failed->outcome = outcome;
    snprintf(failed->error, sizeof failed->error, "%s", error);
    lfi_log(core, failed->repeats == 1 ? LF_LOG_WARNING : LF_LOG_DEBUG, NULL, 0, "%s: %s",
            core->options.endpoints[member].address, error);

    if (member == members->current) {
        lfi_member_choose(core, lfi_member_after(core, member));
    }
    const size_t rounds = ++members->failures / core->options.endpoint_count;
    if (rounds > 0) {
        arm_within(core, &members->pause, min64(PAUSE_MIN * (int64_t)rounds, PAUSE_MAX));
        /* After a restore, etcd meets a token from its future with silence. */
        if (core->login.token && outcome == ETCD_UNKNOWN) {
            lfi_login_refresh(core);
        }
    }
}

const char *lfi_members_report(const struct core *core, const char *summary, char *text,
                               size_t size)
{
    const size_t count = core->options.endpoint_count;
    size_t used = (size_t)snprintf(text, size, "%s", summary);
    for (size_t i = 0; i < count && used < size; i++) {
        const struct member *member = &core->members.all[i];
        /* Each gets its share of the room, so that the last is named too. */
        const size_t room = (size - used) / (count - i);
        snprintf(text + used, room, "%s %s: %s", i ? ";" : ":", core->options.endpoints[i].address,
                 member->outcome == ETCD_OK ? "no answer" : member->error);
        used += strlen(text + used);
    }
    return text;
}

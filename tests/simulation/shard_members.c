#include "shard_members.h"

#include "chance.h"
#include "pool.h"
#include "referee.h"
#include "tally.h"
#include "timeline.h"

#include <inttypes.h>

static struct checked_group {
    int shard_count;
    struct shard_member *members;
    int64_t tokens[GROUP_SHARDS_MAX]; /* the highest so far */
} checked;

void shard_members_reset(int shard_count)
{
    checked = (struct checked_group){.shard_count = shard_count};
}

static bool is_valid(const struct shard_hold *hold)
{
    return hold && hold->deadline > client_clock(hold->member->client, agenda_now());
}

/* Whether etcd or an outsider has broken the promise on which the hold rests. */
static bool is_excused(const struct shard_hold *hold)
{
    const struct bytes prefix = pool_format(GROUP_NAME "/%d/", hold->shard);
    for (size_t i = 0; i < store.log_count; i++) {
        const struct change *change = store.log[i];
        const struct etcd_kv *kv = &(change->event.deleted ? change->previous : change)->event.kv;
        /* A break moves the key, which then outlives the lease. */
        if (kv->create_revision == hold->token && bytes_start_with(kv->key, prefix) &&
            (change->event.deleted ? change->cause == CAUSE_OUTSIDE
                                   : lease_ended_early(store_find_lease(kv->lease)))) {
            return true;
        }
    }
    return store.era != 0;
}

static void check_gain(const struct shard_hold *hold)
{
    const char *name = hold->member->client->host.name;
    for (const struct shard_member *other = checked.members; other; other = other->next) {
        const struct shard_hold *rival = other->holds[hold->shard];
        REQUIRE(!is_valid(rival) || is_excused(rival) || is_excused(hold),
                "%s and %s both own shard %d", name, other->client->host.name, hold->shard);
    }
    int64_t *highest = &checked.tokens[hold->shard];
    REQUIRE(hold->token > *highest || is_excused(hold),
            "%s gets token %" PRId64 " of shard %d after token %" PRId64, name, hold->token,
            hold->shard, *highest);
    *highest = max64(*highest, hold->token);
}

static void gain(struct shard_member *member, int shard, const struct notice *notice)
{
    struct shard_hold *hold = pool_take(sizeof *hold);
    *hold = (struct shard_hold){member, shard, notice->token, notice->deadline, false};
    TELL(member->client->host.name, "GAINS shard %d, token %" PRId64, shard, hold->token);
    tally(TALLY_SHARD_GAINED);
    REQUIRE(!member->stuck, "a member gains a shard while its loop is stuck");
    if (is_valid(hold)) {
        check_gain(hold);
    }
    member->holds[shard] = hold;
    member->gains++;
}

/* False if the member has ended, or must wait for its process to run. */
static bool enter(struct shard_member *member, action_fn action, void *subject)
{
    if (host_defers(&member->client->host, action, subject) || !member->group ||
        !client_is_open(member->client)) {
        return false;
    }
    client_enter(member->client);
    return true;
}

static void release(void *subject)
{
    struct shard_hold *hold = subject;
    struct shard_member *member = hold->member;
    if (enter(member, release, hold)) {
        TELL(member->client->host.name, "releases shard %d", hold->shard);
        lfi_group_release(member->group, hold->shard, hold->token);
        client_leave(member->client);
    }
}

static void proceed(void *subject)
{
    struct shard_member *member = subject;
    if (!member->stuck && enter(member, proceed, member)) {
        member->client->window_work += (uint64_t)checked.shard_count;
        lfi_group_proceed(member->group, bytes_of("member"));
        client_leave(member->client);
    }
}

static void take_last_notice(struct shard_member *member, const struct notice *notice)
{
    TELL(member->client->host.name, "is out of the group: %s", notice->code ? notice->error : "");
    REQUIRE(notice->code == 0 || notice->code == LF_ECANCELED || !referee.faultless,
            "a member fails without a reason");
    REQUIRE(shard_member_share(member) == 0, "a member keeps a shard past its end");
    member->group = NULL;
}

static void notify(struct group_owner *owner, int shard, const struct notice *notice)
{
    struct shard_member *member = CONTAINER_OF(owner, struct shard_member, owner);
    client_take_notice(member->client, notice);
    REQUIRE(member->group, "a member gets a notice after its end");
    if (notice->last) {
        take_last_notice(member, notice);
    } else if (shard == WHOLE_GROUP) {
        agenda_in(chance_between(0, MILLISECOND), proceed, member);
    } else if (notice->type == LF_EVENT_ACQUIRED) {
        gain(member, shard, notice);
    } else if (notice->type == LF_EVENT_WANTED || notice->type == LF_EVENT_LOST) {
        struct shard_hold *hold = member->holds[shard];
        const bool lost = notice->type == LF_EVENT_LOST;
        TELL(member->client->host.name, "%s shard %d", lost ? "LOSES" : "is asked for", shard);
        tally(lost ? TALLY_SHARD_LOST : TALLY_SHARD_ASKED);
        REQUIRE(hold->token == notice->token && (lost ? hold->deadline == 0 : !hold->asked),
                "a notice about shard %d comes out of turn", shard);
        hold->asked = true;
        agenda_in(chance_between(0, member->drain_max), release, hold);
    }
}

static bool move_deadline(struct group_owner *owner, int shard, int64_t deadline)
{
    struct shard_hold *hold = CONTAINER_OF(owner, struct shard_member, owner)->holds[shard];
    const bool moved = is_valid(hold);
    hold->deadline = moved ? deadline : 0;
    return moved;
}

struct shard_member *shard_member_new(struct client *client)
{
    struct shard_member *member = pool_take(sizeof *member);
    *member = (struct shard_member){
        .owner = {notify, move_deadline}, .next = checked.members, .client = client};
    checked.members = member;
    return member;
}

void shard_member_join(struct shard_member *member)
{
    const struct group_spec spec = {GROUP_NAME, checked.shard_count, bytes_of("member"),
                                    &member->owner};
    TELL(member->client->host.name, "joins the group%s", member->stuck ? ", and is stuck" : "");
    client_enter(member->client);
    lfi_group_join(lfi_core_groups(member->client->core), &spec, &member->group);
    client_leave(member->client);
}

void shard_member_leave(struct shard_member *member)
{
    TELL(member->client->host.name, "leaves the group");
    client_enter(member->client);
    lfi_group_leave(member->group);
    client_leave(member->client);
}

void shard_member_abandon(struct shard_member *member)
{
    TELL(member->client->host.name, "abandons the group");
    client_enter(member->client);
    lfi_group_abandon(member->group);
    member->group = NULL;
    client_leave(member->client);
}

int shard_member_share(const struct shard_member *member)
{
    int share = 0;
    for (int shard = 0; shard < checked.shard_count; shard++) {
        share += is_valid(member->holds[shard]);
    }
    return share;
}

bool shards_all_owned(void)
{
    for (int shard = 0; shard < checked.shard_count; shard++) {
        int owners = 0;
        for (const struct shard_member *member = checked.members; member; member = member->next) {
            const struct shard_hold *hold = member->holds[shard];
            owners += is_valid(hold) && !hold->asked;
        }
        if (owners != 1) {
            return false;
        }
    }
    return true;
}

bool shards_balanced(void)
{
    int64_t least = GROUP_SHARDS_MAX;
    int64_t most = 0;
    for (const struct shard_member *member = checked.members; member; member = member->next) {
        if (member->group) {
            least = min64(least, shard_member_share(member));
            most = max64(most, shard_member_share(member));
        }
    }
    return shards_all_owned() && most - least <= 1;
}

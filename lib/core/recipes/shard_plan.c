#include "core/recipes/shard_plan.h"

struct planned_member {
    int64_t lease;
    int quota;
    int share; /* the shards that it has, or will have once their holders give them up */
    int dealt; /* free shards on top of those */
    bool idle; /* it does not take what it is dealt */
};

struct position {
    struct planned_member *holder; /* NULL if the oldest key is no member's */
    struct planned_member
        *heir; /* the first member that waits, or else the holder; NULL if it is free */
    struct planned_member *dealt_to;
    bool has_waiter;
};

struct deal {
    struct shard_plan *plan;
    int shard_count;
    struct position *positions;     /* one for each shard */
    struct planned_member *members; /* oldest first */
    int member_count;
    struct planned_member **by_lease; /* a hash table, with at least one empty slot */
    size_t slot_count;
    struct planned_member *self; /* NULL until the roster shows it */
};

static struct planned_member **slot_of(const struct deal *deal, int64_t lease)
{
    size_t slot = (uint64_t)lease % deal->slot_count;
    while (deal->by_lease[slot] && deal->by_lease[slot]->lease != lease) {
        slot = (slot + 1) % deal->slot_count;
    }
    return &deal->by_lease[slot];
}

/* A member that joins again may have two keys for a moment. One with another count is about to be
 * refused. */
static void list_members(struct deal *deal)
{
    LIST_EACH (link, roster_members(deal->plan->roster)) {
        const struct queue_entry *entry = entry_at(link);
        struct planned_member **slot = slot_of(deal, entry->lease);
        if (!*slot && shard_count_of(entry) == deal->shard_count) {
            *slot = &deal->members[deal->member_count++];
            (*slot)->lease = entry->lease;
        }
    }
    for (int i = 0; i < deal->member_count; i++) {
        deal->members[i].quota =
            deal->shard_count / deal->member_count + (i < deal->shard_count % deal->member_count);
    }
    deal->self = *slot_of(deal, deal->plan->lease);
}

static void read_position(struct deal *deal, int shard)
{
    struct shard_claim *claim = &deal->plan->claims[shard];
    struct position *position = &deal->positions[shard];
    const struct list *queue = &deal->plan->roster->queues[shard];
    bool shows_own_key = false;
    claim->move = SHARD_STAY;
    LIST_EACH (link, queue) {
        const struct queue_entry *entry = entry_at(link);
        struct planned_member *member = entry->breaking ? NULL : *slot_of(deal, entry->lease);
        if (!member || (member == deal->self && !claim->requested)) {
            continue;
        }
        shows_own_key |= member == deal->self;
        if (claim->token && entry->create_rev > claim->token && member != deal->self) {
            claim->move = SHARD_GIVE_UP;
        }
        if (link == queue->next) {
            position->holder = member;
        } else if (!position->heir) {
            position->heir = member;
        }
    }
    if (claim->requested && !shows_own_key && !position->heir) {
        position->heir = deal->self;
    }
    position->has_waiter = position->heir != NULL;
    position->heir = position->heir ? position->heir : position->holder;
    if (position->heir) {
        position->heir->share++;
    } else {
        deal->plan->free_count++;
    }
}

/* The member stops waiting where another came first, and takes no more than its quota from others.
 */
static bool withdraw(struct deal *deal)
{
    bool withdrew = false;
    struct planned_member *self = deal->self;
    int surplus = self ? self->share - self->quota : 0;
    for (int shard = 0; shard < deal->shard_count; shard++) {
        struct shard_claim *claim = &deal->plan->claims[shard];
        const struct position *position = &deal->positions[shard];
        if (claim->requested && !claim->token &&
            (!self || position->heir != self ||
             (position->holder && position->holder != self && surplus-- > 0))) {
            claim->move = SHARD_WITHDRAW;
            withdrew = true;
        }
    }
    return withdrew;
}

static int load_of(const struct planned_member *member)
{
    return member->share + member->dealt;
}

/* The oldest member from `from` on that is below its quota, or NULL. */
static struct planned_member *next_below_quota(const struct deal *deal, struct planned_member *from)
{
    for (; from < deal->members + deal->member_count; from++) {
        if (load_of(from) < from->quota) {
            return from;
        }
    }
    return NULL;
}

static struct planned_member *least_loaded(const struct deal *deal)
{
    struct planned_member *least = NULL;
    for (int i = 0; i < deal->member_count; i++) {
        struct planned_member *member = &deal->members[i];
        if (!member->idle && (!least || load_of(member) < load_of(least))) {
            least = member;
        }
    }
    return least;
}

/* The quotas add up to the count, so there is a member below its quota for each free shard. */
static void deal_free_shards(struct deal *deal, bool by_quota)
{
    struct planned_member *taker = deal->members;
    for (int shard = 0; shard < deal->shard_count; shard++) {
        struct position *position = &deal->positions[shard];
        if (!position->heir) {
            taker = by_quota ? next_below_quota(deal, taker) : least_loaded(deal);
            position->dealt_to = taker;
            taker->dealt++;
        }
    }
}

/* Takes the deal back, and leaves out the others who had a part in it. */
static void pass_over_takers(struct deal *deal)
{
    for (int i = 0; i < deal->member_count; i++) {
        struct planned_member *member = &deal->members[i];
        member->idle |= member->dealt > 0 && member != deal->self;
        member->dealt = 0;
    }
}

static void deal_surplus(struct deal *deal)
{
    struct planned_member *taker = next_below_quota(deal, deal->members);
    for (int shard = deal->shard_count - 1; shard >= 0 && taker; shard--) {
        struct position *position = &deal->positions[shard];
        struct planned_member *giver = position->holder;
        if (giver && !position->has_waiter && giver->share > giver->quota) {
            giver->share--;
            taker->dealt++;
            position->dealt_to = taker;
            taker = next_below_quota(deal, taker);
        }
    }
}

static void decide(struct deal *deal)
{
    list_members(deal);
    deal->plan->is_member = deal->self != NULL;
    deal->plan->free_count = 0;
    for (int shard = 0; shard < deal->shard_count; shard++) {
        read_position(deal, shard);
    }
    /* A withdrawal changes the shares, so the deal waits for the next plan. */
    if (withdraw(deal) || !deal->self) {
        return;
    }
    deal_free_shards(deal, true);
    for (int i = 0; i < deal->plan->stalls && i < deal->member_count; i++) {
        pass_over_takers(deal);
        deal_free_shards(deal, false);
    }
    deal_surplus(deal);
    for (int shard = 0; shard < deal->shard_count; shard++) {
        if (deal->positions[shard].dealt_to == deal->self) {
            deal->plan->claims[shard].move = SHARD_TAKE;
        }
    }
}

int lfi_shard_plan(struct shard_plan *plan)
{
    size_t keys = 0;
    LIST_EACH (link, roster_members(plan->roster)) {
        keys++;
    }
    struct deal deal = {
        .plan = plan,
        .shard_count = plan->roster->shard_count,
        .positions = calloc((size_t)plan->roster->shard_count, sizeof(struct position)),
        .members = calloc(keys + 1, sizeof(struct planned_member)),
        .by_lease = calloc(2 * keys + 1, sizeof(struct planned_member *)),
        .slot_count = 2 * keys + 1,
    };
    const bool allocated = deal.positions && deal.members && deal.by_lease;
    if (allocated) {
        decide(&deal);
    }
    free(deal.positions);
    free(deal.members);
    free(deal.by_lease);
    return allocated ? 0 : LF_ENOMEM;
}

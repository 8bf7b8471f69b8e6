/* Groups of shards, each member on a client of its own. */
#include "fixture.h"

#include <string.h>

#define MEMBERS_MAX 6

struct group_member {
    lf_client *client;
    lf_shards *shards;
    int64_t tokens[LF_SHARDS_MAX];
    int share;
    int gains;
    int asks;
    int losses;
    bool dispatches;
    bool lingers; /* it does not release what it is asked for, or has lost */
    bool ended;
    int code;
    const char *error;
};

static struct group_member members[MEMBERS_MAX];
static int member_count;
static int64_t highest_tokens[LF_SHARDS_MAX];

static void gain(struct group_member *member, int shard, int64_t token)
{
    for (int i = 0; i < member_count; i++) {
        ck_assert(!lf_shards_holds(members[i].shards, shard, members[i].tokens[shard]));
    }
    ck_assert_int_gt(token, highest_tokens[shard]);
    highest_tokens[shard] = member->tokens[shard] = token;
    member->share++;
    member->gains++;
}

static int give_up(struct group_member *member, int shard)
{
    const int64_t token = member->tokens[shard];
    member->tokens[shard] = 0;
    member->share--;
    return lf_shards_release(member->shards, shard, token);
}

static void on_shard_event(const lf_event *event, void *user)
{
    struct group_member *member = user;
    const lf_event_type type = lf_event_get_type(event);
    const int shard = lf_event_shard(event);
    ck_assert_ptr_eq(lf_event_shards(event), member->shards);
    ck_assert_str_eq(lf_event_name(event), shard < 0 ? "jobs" : format_text("jobs/%d", shard));
    if (shard < 0) {
        member->ended = true;
        member->code = lf_event_code(event);
        member->error = format_text("%s", lf_last_error());
        ck_assert_int_eq(type, member->code == 0 ? LF_EVENT_RELEASED : LF_EVENT_FAILED);
    } else if (type == LF_EVENT_ACQUIRED) {
        gain(member, shard, lf_event_token(event));
    } else if (type == LF_EVENT_WANTED || type == LF_EVENT_LOST) {
        ck_assert_int_eq(lf_event_token(event), member->tokens[shard]);
        member->asks += type == LF_EVENT_WANTED;
        member->losses += type == LF_EVENT_LOST;
        if (!member->lingers) {
            ck_assert_code(give_up(member, shard), type == LF_EVENT_LOST ? LF_ELOST : 0);
        }
    }
}

static struct group_member *join_on(lf_client *client, int count)
{
    struct group_member *member = &members[member_count++];
    member->client = client;
    member->dispatches = true;
    ck_assert_ok(lf_shards_join(client, "jobs", count, on_shard_event, member, &member->shards));
    return member;
}

static struct group_member *join(int count)
{
    return join_on(open_client(), count);
}

static bool dispatch_all(void)
{
    for (int i = 0; i < member_count; i++) {
        if (members[i].dispatches) {
            ck_assert_ok(lf_client_dispatch(members[i].client, 0));
        }
    }
    return true;
}

#define DISPATCH_UNTIL(condition) WAIT_UNTIL(dispatch_all() && (condition))

/* Among the members that dispatch. */
static bool is_balanced(int count)
{
    int total = 0;
    int least = count;
    int most = 0;
    for (int i = 0; i < member_count; i++) {
        if (members[i].dispatches && !members[i].ended) {
            total += members[i].share;
            least = members[i].share < least ? members[i].share : least;
            most = members[i].share > most ? members[i].share : most;
        }
    }
    return total == count && most - least <= 1;
}

static int all_gains(void)
{
    int gains = 0;
    for (int i = 0; i < member_count; i++) {
        gains += members[i].gains;
    }
    return gains;
}

static void free_members(void)
{
    for (int i = 0; i < member_count; i++) {
        lf_shards_free(members[i].shards);
    }
}

START_TEST(a_join_or_a_leave_moves_only_that_members_shards)
{
    const int count = 23;
    for (int i = 0; i < 5; i++) {
        const int gains = all_gains();
        const struct group_member *newcomer = join(count);
        DISPATCH_UNTIL(is_balanced(count));
        ck_assert_int_eq(all_gains() - gains, newcomer->share);
    }
    const int gains = all_gains();
    const int share = members[1].share;
    ck_assert_ok(lf_shards_leave(members[1].shards));
    DISPATCH_UNTIL(members[1].ended && is_balanced(count));
    ck_assert_ok(members[1].code);
    ck_assert_int_eq(all_gains() - gains, share);
}
END_TEST

START_TEST(spare_members_stand_by_and_nothing_is_written)
{
    const int count = _i;
    for (int i = 1; i <= count + 2; i++) {
        join_on(open_client_at(etcd->endpoints, ARGV("ttl", "6s")), count);
        DISPATCH_UNTIL(is_balanced(count) && cluster_count(etcd, "jobs/") == count + i);
    }
    const int64_t revision = cluster_revision(etcd);
    const int64_t renewals = statistic(members[0].client, LF_STAT_RENEWALS);
    DISPATCH_UNTIL(statistic(members[0].client, LF_STAT_RENEWALS) >= renewals + 2);
    ck_assert_int_eq(cluster_revision(etcd), revision);

    members[0].dispatches = false;
    close_client(members[0].client);
    DISPATCH_UNTIL(is_balanced(count));
    ck_assert_int_eq(members[count].share, 1);
}
END_TEST

START_TEST(a_member_with_another_count_is_refused_with_both_numbers)
{
    static const int counts[][2] = {{4, 5}, {4, 1}, {1, 2}};
    const int *count = counts[_i];
    const struct group_member *first = join(count[0]);
    DISPATCH_UNTIL(first->share == count[0]);
    const struct group_member *other = join(count[1]);
    DISPATCH_UNTIL(other->ended);
    ck_assert_int_eq(other->code, LF_ECONFLICT);
    ck_assert_contains(other->error,
                       format_text("counts %d shards, but the group has %d", count[1], count[0]));
    ck_assert_int_eq(other->gains + first->asks, 0);
}
END_TEST

START_TEST(a_member_that_renews_but_never_dispatches_leaves_no_shard_without_an_owner)
{
    join(8)->dispatches = false;
    WAIT_UNTIL(cluster_count(etcd, "jobs/members/") == 1);
    join(8);
    join(8);
    DISPATCH_UNTIL(members[1].share + members[2].share == 8);

    members[0].dispatches = true;
    DISPATCH_UNTIL(is_balanced(8));
}
END_TEST

START_TEST(a_shard_moves_only_once_its_holder_has_released_it)
{
    struct group_member *giver = join(2);
    giver->lingers = true;
    DISPATCH_UNTIL(giver->share == 2);
    const struct group_member *taker = join(2);
    DISPATCH_UNTIL(giver->asks == 1);
    const int64_t token = giver->tokens[1];
    catch_up(taker->client);
    ck_assert_int_eq(taker->gains, 0);
    ck_assert_int_gt(lf_shards_remaining_ms(giver->shards, 1, token), 0);
    ck_assert_ok(lf_kv_put(giver->client, "jobs/1", token, "progress", "1", 1));
    ck_assert_code(lf_shards_release(giver->shards, 1, token + 1), LF_ELOST);
    ck_assert(lf_shards_holds(giver->shards, 1, token));

    ck_assert_ok(give_up(giver, 1));
    DISPATCH_UNTIL(taker->share == 1);
    ck_assert_code(lf_kv_put(giver->client, "jobs/1", token, "progress", "2", 1), LF_ESTALE);
}
END_TEST

START_TEST(a_lost_shard_is_reported_and_taken_again)
{
    const struct group_member *member = join(3);
    DISPATCH_UNTIL(member->share == 3);
    ck_assert(cluster_delete(etcd, queue_of("jobs/2").at[0].key));
    DISPATCH_UNTIL(member->losses == 1 && member->share == 3);
    ck_assert(cluster_revoke(etcd, lf_client_lease(member->client)));
    DISPATCH_UNTIL(member->losses == 4 && member->share == 3);
}
END_TEST

START_TEST(the_largest_group_works_and_bad_arguments_are_refused)
{
    lf_client *client = open_client();
    lf_shards *refused = NULL;
    char name[LF_NAME_MAX + 1] = {0};
    memset(name, 'n', LF_NAME_MAX - 7);
    ck_assert_code(lf_shards_join(client, name, 2, on_shard_event, NULL, &refused), LF_ELIMIT);
    ck_assert_code(lf_shards_join(client, "jobs", 0, on_shard_event, NULL, &refused), LF_EINVAL);
    ck_assert_code(lf_shards_join(client, "jobs", 2, NULL, NULL, &refused), LF_EINVAL);
    ck_assert_code(
        lf_shards_join(client, "jobs", LF_SHARDS_MAX + 1, on_shard_event, NULL, &refused),
        LF_ELIMIT);

    struct group_member *member = join_on(client, LF_SHARDS_MAX);
    ck_assert_code(lf_shards_join(client, "jobs", 2, on_shard_event, NULL, &refused), LF_EINVAL);
    ck_assert_code(lf_shards_release(member->shards, LF_SHARDS_MAX, 1), LF_EINVAL);
    DISPATCH_UNTIL(member->share == LF_SHARDS_MAX);
    lf_shards_free(member->shards);
    member->shards = NULL;
    WAIT_FOR_COUNT(cluster_count(etcd, "jobs/"), 0);
}
END_TEST

int main(void)
{
    TCase *tests = test_case_on_etcd("shards");
    tcase_add_checked_fixture(tests, NULL, free_members);
    tcase_add_test(tests, a_join_or_a_leave_moves_only_that_members_shards);
    tcase_add_loop_test(tests, spare_members_stand_by_and_nothing_is_written, 1, 3);
    tcase_add_loop_test(tests, a_member_with_another_count_is_refused_with_both_numbers, 0, 3);
    tcase_add_test(tests,
                   a_member_that_renews_but_never_dispatches_leaves_no_shard_without_an_owner);
    tcase_add_test(tests, a_shard_moves_only_once_its_holder_has_released_it);
    tcase_add_test(tests, a_lost_shard_is_reported_and_taken_again);
    tcase_add_test(tests, the_largest_group_works_and_bad_arguments_are_refused);
    return test_run();
}

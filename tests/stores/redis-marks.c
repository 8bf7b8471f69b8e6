/* What can take a Redis mark away: eviction, expiry, restarts, failover and upgrades. */
#include "redis-server.h"
#include "schema.h"

#include <string.h>

#define GROUP "leasefence:{shop}:order/*"
#define CLAIM_ORDER "FCALL leasefence_claim 1 " GROUP " order/"

/* What every later release must open. Never edit it. */
START_TEST(stored_form_1_stays_readable)
{
    redis_start(_i, NULL);
    assert_reply("3", "HSET " MARK " version 1 lock sale token 9");
    assert_reply("9", READ_MARK);
    assert_error("-LFSTALE", FENCE "5 SET stock 1");
    assert_reply("OK", FENCE "9 SET stock 1");
}
END_TEST

static void load_released_guard(void)
{
    assert_reply("leasefence", "FUNCTION LOAD REPLACE %s",
                 file_text(TEST_SOURCE_DIR "/tests/stores/redis-0.1.0.lua"));
}

START_TEST(the_released_guard_and_this_one_honour_each_others_marks)
{
    redis_start(_i, NULL);
    load_released_guard();
    assert_reply("OK", FENCE "7 SET stock 1");
    redis_install();
    assert_error("-LFSTALE", FENCE "5 GET stock");
    assert_reply("OK", FENCE "7 SET stock 2");
    assert_reply("2", FENCE "9 GET stock");
    load_released_guard();
    assert_error("-LFSTALE", FENCE "7 SET stock 3");
    assert_reply("OK", FENCE "9 SET stock 3");
}
END_TEST

static const char *follow_the_manual(const char *heading, int block)
{
    const char *script =
        format_text("redis-cli() { command redis-cli -h 127.0.0.1 -p %d \"$@\"; }\n%s", redis_port,
                    manual_block(TEST_SOURCE_DIR "/docs/fencing-redis.md", heading, block));
    return process_run(ARGV("bash", "-ec", script), NULL);
}

START_TEST(the_floor_of_a_group_stands_in_for_its_pruned_marks)
{
    redis_start(_i, NULL);
    for (int id = 100; id < 2600; id++) { /* more than a step of the scan */
        assert_reply("OK", CLAIM_ORDER "%d %d", id, id);
    }
    assert_reply("OK", CLAIM_ORDER "new 6000");
    follow_the_manual("A lock for each entity", 1);
    assert_reply("4", "HLEN " GROUP);
    assert_reply("2,2599,6000,6000,", "HMGET " GROUP " version floor highest lock:order/new");
    assert_error("marks up to 2599 were pruned", CLAIM_ORDER "2599 2598");
    assert_error("-LFSTALE", "FCALL leasefence_fence 1 " GROUP " order/100 99 GET stock");
    assert_error("-LFSTALE", CLAIM_ORDER "new 5999");
    assert_error("-LFUNCLAIMED", "FCALL leasefence_fence 1 " GROUP " order/2599 2599 SET stock 1");
    assert_reply("OK", CLAIM_ORDER "2599 2599");
    assert_reply("OK", "FCALL leasefence_fence 1 " GROUP " order/2599 2599 SET stock 1");

    assert_reply("OK", CLAIM "9");
    assert_error("only a group", "FCALL leasefence_prune 1 " MARK " 0 9");
    load_released_guard();
    assert_error("-LFDAMAGED", CLAIM_ORDER "100 99");
    redis_install();
    assert_reply("1", "HDEL " GROUP " floor");
    assert_error("-LFDAMAGED", CLAIM_ORDER "100 99");
}
END_TEST

START_TEST(the_highest_mark_counts_every_key_and_floor)
{
    redis_start(_i, NULL);
    ck_assert_str_eq(follow_the_manual("The highest mark", 0), "0\n");
    for (int id = 1; id <= 2500; id++) {
        assert_reply("OK", "FCALL leasefence_claim 1 leasefence:%d lock %d", id, id);
    }
    ck_assert_str_eq(follow_the_manual("The highest mark", 0), "2500\n");
    assert_reply("OK", CLAIM_ORDER "1 9007199254740993");
    assert_reply("0,1,", "FCALL leasefence_prune 1 " GROUP " 0 9007199254740993");
    ck_assert_str_eq(follow_the_manual("The highest mark", 0), "9007199254740993\n");
}
END_TEST

START_TEST(a_claim_that_a_restart_lost_is_noticed)
{
    redis_start(_i, NULL);
    assert_reply("OK", CLAIM "5");
    assert_reply("OK", FENCE "5 SET stock 10");
    assert_reply("OK", "SAVE");
    assert_reply("10", FENCE "7 GET stock");
    redis_restart();
    assert_reply("OK", FENCE "5 SET stock 9");
    assert_error("-LFUNCLAIMED", FENCE "7 SET stock 9");
    assert_error("read again", FENCE "7 SET stock 9");
    assert_reply("9", FENCE "7 GET stock");
    assert_reply("OK", FENCE "7 SET stock 8");
}
END_TEST

START_TEST(a_wait_after_a_repeated_claim_covers_the_mark)
{
    redis_start(_i, NULL);
    const pid_t replica = redis_start_replica();
    process_freeze(replica);
    assert_reply("OK", CLAIM "9");
    const char *const claims[] = {CLAIM "9", FENCE "9 GET stock"};
    for (size_t i = 0; i < sizeof claims / sizeof *claims; i++) {
        redisFree(redis);
        redis = redis_connect();
        ck_assert(*ask(redis, claims[i], NULL) != '-');
        assert_reply("0", "WAIT 1 50");
    }
    process_thaw(replica);
    assert_reply("1", "WAIT 1 %d", PATIENCE_MS);
}
END_TEST

START_TEST(no_expiry_of_the_mark_or_its_fields_survives_a_call)
{
    redis_start(_i, NULL);
    assert_reply("OK", CLAIM "9");
    const bool fields_expire = _i != SYSTEM_REDIS;
    const char *const calls[] = {CLAIM "9",
                                 FENCE "9 GET stock",
                                 FENCE "9 SET stock 1",
                                 FENCE "5 SET stock 2",
                                 FENCE "12 SET stock 2",
                                 CLAIM "12"};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        assert_reply("1", "EXPIRE " MARK " 1000");
        if (fields_expire) {
            assert_reply("1,1,1,", "HEXPIRE " MARK " 1000 FIELDS 3 version lock token");
        }
        ask(redis, calls[i], NULL);
        assert_reply("-1", "TTL " MARK);
        if (fields_expire) {
            assert_reply("-1,-1,-1,", "HTTL " MARK " FIELDS 3 version lock token");
        }
    }
}
END_TEST

START_TEST(a_mark_survives_volatile_eviction)
{
    redis_start(_i, NULL);
    assert_reply("OK", CLAIM "9");
    assert_reply("OK", FENCE "9 SET stock 1 EX 1000");
    assert_reply("-1", "TTL " MARK);

    assert_reply("OK", "CONFIG SET maxmemory-policy volatile-lru maxmemory 1");
    WAIT_UNTIL(strcmp(ask(redis, "GET stock"), "nil") == 0);
    assert_error("-OOM", FENCE "9 SET stock 1");
    assert_reply("9", READ_MARK);
}
END_TEST

START_TEST(a_mark_that_may_have_been_evicted_lets_nobody_in)
{
    redis_start(_i, NULL);
    assert_reply("OK", CLAIM "9");
    assert_reply("OK", "CONFIG SET maxmemory-policy allkeys-lru maxmemory 1");
    WAIT_UNTIL(strcmp(ask(redis, READ_MARK), "nil") == 0);
    assert_reply("OK", "CONFIG SET maxmemory 1gb");
    assert_error("-LFEVICTION", FENCE "5 SET stock 1");
    assert_error("-LFEVICTION", CLAIM "5");
    assert_reply("OK", "CONFIG SET maxmemory 0");
    assert_reply("OK", CLAIM "12");
}
END_TEST

START_TEST(with_full_memory_only_commands_that_need_more_are_refused)
{
    redis_start(_i, NULL);
    assert_reply("OK", "MSET stock 1 spare 1");
    assert_reply("OK", "CONFIG SET maxmemory-policy noeviction maxmemory 1");
    assert_reply("OK", CLAIM "5");
    assert_reply("1", FENCE "9 GET stock");
    assert_reply("1", FENCE "9 DEL spare");
    assert_error("-LFSTALE", FENCE "5 DEL stock");
    assert_error("-OOM", FENCE "9 SET stock 2");
    assert_error("-OOM", FENCE "9 XGROUP CREATE log g $ MKSTREAM");
    assert_reply("OK", "CONFIG SET maxmemory 1gb");
    assert_reply("2", FENCE "9 INCR stock");
}
END_TEST

START_TEST(a_cache_at_its_limit_takes_writes)
{
    redis_start(_i, ARGV("--maxmemory", "4mb", "--maxmemory-policy", "volatile-lru"));
    assert_reply("OK", CLAIM "9");
    const char *value = format_text("%10000s", "");
    for (int i = 0; i < 1000; i++) {
        assert_reply("OK", FENCE "9 SET %d %s EX 1000", i, value);
    }
    ck_assert(!strstr(ask(redis, "INFO stats"), "\nevicted_keys:0\r"));
}
END_TEST

START_TEST(the_user_of_the_manual_works_and_one_with_less_is_told_what_it_lacks)
{
    redis_start(_i, NULL);
    const char *line = strstr(file_text(TEST_SOURCE_DIR "/docs/fencing-redis.md"), "\nACL SETUSER");
    ck_assert(line);
    assert_reply("OK", format_text("%.*s", (int)strcspn(line + 1, "\n"), line + 1), NULL);
    redisContext *admin = redis;
    redis = redis_connect();
    assert_reply("OK", "AUTH shop PASSWORD");
    assert_reply("nil", FENCE "9 GET {shop}:stock");
    assert_reply("1", FENCE "9 INCR {shop}:stock");
    assert_reply("9", READ_MARK);
    ck_assert(*ask(redis, FENCE "9 SET prices 1") == '-');
    assert_error("-NOPERM", "FLUSHALL");
    assert_error("-NOPERM", "FUNCTION FLUSH");

    const char *const rights[] = {"info", "get", "command|info"};
    for (size_t i = 0; i < sizeof rights / sizeof *rights; i++) {
        ck_assert_str_eq(ask(admin, "ACL SETUSER shop -%s", rights[i]), "OK");
        assert_error(format_text("needs +%s", rights[i]), FENCE "9 INCR {shop}:stock");
        ck_assert_str_eq(ask(admin, "ACL SETUSER shop +%s", rights[i]), "OK");
    }
    ck_assert_str_eq(ask(admin, "MGET {shop}:stock prices"), "1,nil,");

    ck_assert_str_eq(ask(admin, "ACL SETUSER shop -info"), "OK");
    ck_assert_str_eq(ask(admin, "DEL " MARK), "1");
    assert_error("needs +info", CLAIM "5");
    assert_error("needs +info", FENCE "5 GET {shop}:stock");
    assert_error("needs +info", FENCE "5 DEL {shop}:stock");
    redisFree(admin);
}
END_TEST

int main(void)
{
    for (int kind = 0; kind < SERVER_KINDS; kind++) {
        if (!redis_available(kind)) {
            continue;
        }
        const char *name = redis_kind_name(kind);
        TCase *tests = test_case(name);
#define ADD(test) tcase_add_loop_test(tests, test, kind, kind + 1)
        ADD(stored_form_1_stays_readable);
        ADD(the_released_guard_and_this_one_honour_each_others_marks);
        ADD(the_floor_of_a_group_stands_in_for_its_pruned_marks);
        ADD(the_highest_mark_counts_every_key_and_floor);
        ADD(a_claim_that_a_restart_lost_is_noticed);
        ADD(a_wait_after_a_repeated_claim_covers_the_mark);
        ADD(no_expiry_of_the_mark_or_its_fields_survives_a_call);
        ADD(a_mark_survives_volatile_eviction);
        ADD(a_mark_that_may_have_been_evicted_lets_nobody_in);
        ADD(with_full_memory_only_commands_that_need_more_are_refused);
        ADD(a_cache_at_its_limit_takes_writes);
        ADD(the_user_of_the_manual_works_and_one_with_less_is_told_what_it_lacks);
#undef ADD
    }
    return test_run();
}

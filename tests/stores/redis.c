/* The Redis guard's calls and replies, on each kind of server. */
#include "conformance.h"
#include "redis-server.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void start_durable(int kind)
{
    redis_start(kind, ARGV("--appendonly", "yes", "--appendfsync", "always"));
}

static void close_connection(void *connection)
{
    redisFree(connection);
}

static refusal outcome(const char *reply, int64_t *value)
{
    if (*reply == '-') {
        return reply;
    }
    if (value) {
        *value = strtoll(reply, NULL, 10);
    }
    return NULL;
}

static const char *decimal(int64_t number)
{
    return format_text("%" PRId64, number);
}

static refusal claim(void *connection, struct guarded_hold hold)
{
    return outcome(ask(connection, "FCALL leasefence_claim 1 leasefence:%s %s %s", hold.lock,
                       hold.lock, decimal(hold.token)),
                   NULL);
}

static refusal read_cell(void *connection, struct guarded_hold hold, int64_t *value)
{
    return outcome(ask(connection, "FCALL leasefence_fence 2 leasefence:%s %d %s %s GET %d",
                       hold.lock, hold.cell, hold.lock, decimal(hold.token), hold.cell),
                   value);
}

static refusal write_cell(void *connection, struct guarded_hold hold, int64_t value)
{
    return outcome(ask(connection, "FCALL leasefence_fence 2 leasefence:%s %d %s %s SET %d %s",
                       hold.lock, hold.cell, hold.lock, decimal(hold.token), hold.cell,
                       decimal(value)),
                   NULL);
}

static void write_unguarded(void *connection, struct guarded_hold hold, int64_t value)
{
    ck_assert_str_eq(ask(connection, "SET %d %s", hold.cell, decimal(value)), "OK");
}

static void begin_write(void *connection, struct guarded_hold hold, int64_t value)
{
    ck_assert_str_eq(ask(connection, "MULTI"), "OK");
    ck_assert(!write_cell(connection, hold, value));
}

static bool end_write(void *connection)
{
    return !strstr(ask(connection, "EXEC"), "LFSTALE");
}

/* One step scans so few keys, and gives the cursor 0 and the mark. */
static int64_t highest(void *connection)
{
    return strtoll(ask(connection, "FCALL_RO leasefence_highest 0 0 0") + strlen("0,"), NULL, 10);
}

static void damage(struct guarded_hold hold)
{
    ask(redis, "HSET leasefence:%s token nine", hold.lock);
}

static int64_t mark(void *connection, struct guarded_hold hold)
{
    int64_t token = -1;
    ck_assert(!outcome(
        ask(connection, "FCALL_RO leasefence_mark 1 leasefence:%s %s", hold.lock, hold.lock),
        &token));
    return token;
}

static void reset(void *connection, struct guarded_hold hold)
{
    ck_assert_str_eq(ask(connection, "DEL leasefence:%s", hold.lock), "1");
}

START_TEST(a_guarded_command_gives_its_own_reply)
{
    redis_start(_i, NULL);
    assert_reply("nil", FENCE "5 GET stock");
    assert_reply("nil", FENCE "9 GET stock");
    assert_reply("2", FENCE "9 RPUSH list a b");
    assert_reply("a,b,", FENCE "9 lrange list 0 -1");
    assert_error("-WRONGTYPE", FENCE "9 INCR list");
    assert_error("-LFSTALE", FENCE "5 DEL list");
    redis_install();
    assert_reply("1,sale,9,", "HMGET " MARK " version lock token");
}
END_TEST

START_TEST(calls_in_one_transaction_pass_or_fail_together)
{
    redis_start(_i, NULL);
    assert_reply("OK", CLAIM "9");
    for (int token = 5; token <= 9; token += 4) {
        assert_reply("OK", "MULTI");
        assert_reply("QUEUED", FENCE "%d DECR stock", token);
        assert_reply("QUEUED", FENCE "%d INCR sold", token);
        ck_assert_contains(ask(redis, "EXEC"), token == 9 ? "-1,1," : ",-LFSTALE");
        assert_reply(token == 9 ? "2" : "0", "EXISTS stock sold");
    }
}
END_TEST

START_TEST(malformed_tokens_and_calls_change_nothing)
{
    redis_start(_i, NULL);
    const char *const tokens[] = {"",    "nine", "09",  "+9",  " 9",  "9\n",
                                  "9.0", "1e3",  "0x9", "inf", "nan", "9223372036854775808"};
    for (size_t i = 0; i < sizeof tokens / sizeof *tokens; i++) {
        assert_error("-LFTOKEN leasefence: malformed", FENCE "%s SET stock 1", tokens[i]);
    }
    assert_error("malformed token \"9\\x00\"", CLAIM "%b", "9", (size_t)2);
    assert_error("-LFUSAGE", FENCE "9");
    assert_error("-LFUSAGE", FENCE "9 NOSUCHCOMMAND stock");
    assert_error("-LFUSAGE", FENCE "9 SET stock");
    assert_error("-LFUSAGE", CLAIM "9 SET stock 1");
    assert_error("-LFUSAGE", "FCALL leasefence_claim 0 sale 9");
    assert_error("-LFUSAGE", "FCALL_RO leasefence_mark 1 " MARK);
    assert_error("must start with", "FCALL leasefence_claim 1 stock sale 9");
    assert_error("lock name", "FCALL leasefence_claim 1 " MARK " %s 9", "");
    assert_error("lock name", "FCALL leasefence_claim 1 " MARK " %s 9", format_text("%1025s", ""));
    assert_reply("0", "DBSIZE");
}
END_TEST

START_TEST(a_command_has_at_most_7000_words)
{
    redis_start(_i, NULL);
    assert_reply("OK", CLAIM "9");
    const char *words[6 + 7001] = {"FCALL", "leasefence_fence", "1", MARK, "sale", "9", "RPUSH"};
    for (int i = 7; i < 6 + 7001; i++) {
        words[i] = "list";
    }
    ck_assert_contains(reply_text(redisCommandArgv(redis, 6 + 7001, words, NULL)), "at most 7000");
    ck_assert_str_eq(reply_text(redisCommandArgv(redis, 6 + 7000, words, NULL)), "6998");
}
END_TEST

START_TEST(a_guarded_command_cannot_touch_a_mark)
{
    redis_start(_i, NULL);
    assert_reply("OK", CLAIM "9");
    assert_reply("OK", FENCE "9 SET stock " MARK);
    assert_error("-LFUSAGE", FENCE "9 DEL stock " MARK);
    assert_error("-LFUSAGE", FENCE "9 HSET " MARK " token 1");
    assert_error("-LFUSAGE", FENCE "9 PEXPIRE " MARK " 1");
    assert_error("-LFUSAGE", FENCE "9 RENAME stock " MARK);
    assert_error("-LFUSAGE", FENCE "9 SORT nothing STORE " MARK);
    assert_error("-LFUSAGE", FENCE "9 SET leasefence:other 1");
    assert_error("-LFUSAGE", FENCE "9 FLUSHALL");
    assert_error("-LFUSAGE", FENCE "9 FLUSHDB SYNC");
    assert_error("-LFUSAGE", FENCE "9 SWAPDB 0 1");
    assert_error("not allowed from script", FENCE "9 EVAL %s 1 stock", "return 1");
    assert_reply("9", READ_MARK);
    assert_reply("2", "DBSIZE");
}
END_TEST

START_TEST(a_damaged_mark_and_another_locks_have_their_own_refusals)
{
    redis_start(_i, NULL);
    const char *const damage[] = {"HSET " MARK " token nine", "HSET " MARK " token 0",
                                  "HSET " MARK " version 2",  "HDEL " MARK " token",
                                  "HDEL " MARK " lock",       "SET " MARK " 9"};
    for (size_t i = 0; i < sizeof damage / sizeof *damage; i++) {
        assert_reply("OK", CLAIM "9");
        ask(redis, damage[i], NULL);
        assert_error("-LFDAMAGED", FENCE "12 SET stock 1");
        assert_error("-LFDAMAGED", READ_MARK);
        assert_reply("1", "DEL " MARK);
    }
    assert_reply("OK", CLAIM "9");
    assert_error("-LFCONFLICT leasefence: the mark \"" MARK "\" belongs to lock \"sale\", "
                 "not to \"a\\x0d\\x0a\\x22\"",
                 "FCALL leasefence_fence 1 " MARK " %s 12 SET stock 1", "a\r\n\"");
    assert_reply("nil", "GET stock");
}
END_TEST

START_TEST(only_a_claim_or_a_read_raises_the_mark)
{
    redis_start(_i, NULL);
    assert_error("-LFUNCLAIMED", FENCE "5 SET stock 1");
    assert_reply("0", "DBSIZE");
    assert_reply("OK", CLAIM "5");
    const char *const writes[] = {"SET stock 1",
                                  "DEL stock",
                                  "GETEX stock PERSIST",
                                  "SORT list STORE stock",
                                  "XGROUP CREATE log g $ MKSTREAM",
                                  "XREADGROUP GROUP g c STREAMS log >"};
    for (size_t i = 0; i < sizeof writes / sizeof *writes; i++) {
        assert_error("-LFUNCLAIMED", format_text(FENCE "7 %s", writes[i]), NULL);
    }
    assert_reply("5", READ_MARK);
    assert_reply("1", "DBSIZE");
    const char *const reads[] = {"get stock", "MGET a b", "object Encoding stock", "SORT_RO list"};
    for (size_t i = 0; i < sizeof reads / sizeof *reads; i++) {
        ck_assert(*ask(redis, format_text(FENCE "%zu %s", 7 + i, reads[i]), NULL) != '-');
        assert_reply(format_text("%zu", 7 + i), READ_MARK);
    }
}
END_TEST

/* The fenced command must answer as the plain one does in another database. */
static void assert_same_reply(const char *command)
{
    assert_reply("OK", "SELECT 1");
    const char *plain = ask(redis, command, NULL);
    assert_reply("OK", "SELECT 0");
    const char *fenced = ask(redis, format_text(FENCE "9 %s", command), NULL);
    ck_assert_msg(strcmp(fenced, plain) == 0, "%s gave %s, not %s", command, fenced, plain);
}

START_TEST(no_reply_is_rounded)
{
    redis_start(_i, NULL);
    assert_reply("OK", CLAIM "9");
    const char *const commands[] = {
        "SET k 1800000000000000000",
        "INCR k",
        "incrby k 2",
        "DECR k",
        "DECRBY k 3600000000000000005",
        "SET k 9007199254740990",
        "INCR k",
        "INCR k",
        "INCR k",
        "SET k 9223372036854775806",
        "INCR k",
        "INCR k",
        "GET k",
        "HINCRBY h f -9223372036854775807",
        "HINCRBY h f -1",
        "INCRBYFLOAT x 0.1",
        "ZINCRBY z 1800000000000000001 m",
        "BITFIELD b SET i64 #1 1800000000000000001 incrby i64 64 2 GET u8 64 SET i64 #1 7",
        "BITFIELD b SET i64 3 -9223372036854775808 GET i64 3 INCRBY i64 3 4294967297",
        "BITFIELD b OVERFLOW FAIL INCRBY i64 3 -9223372036854775807 OVERFLOW SAT GET u63 3",
        "BITFIELD b INCRBY u54 #4 -1 SET i55 #5 -9007199254740993",
        "BITFIELD_RO b GET i55 #5",
        "BITFIELD b",
        "BITFIELD b SET i64 0 1 GET",
        "BITFIELD b SET i64 0 1 GET u64 0",
        "BITFIELD b GET i64 0"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        assert_same_reply(commands[i]);
    }
    redisReply *small = redisCommand(redis, FENCE "9 INCR small");
    ck_assert_int_eq(small->type, REDIS_REPLY_INTEGER);
    freeReplyObject(small);

    assert_reply("1", "PEXPIREAT k 1800000000000000001");
    assert_error("-LFINEXACT", FENCE "9 PEXPIRETIME k");
    if (_i == REDIS_8) {
        assert_same_reply("INCREX n BYINT 5");
        assert_error("-LFINEXACT", FENCE "9 INCREX n BYINT 1800000000000000001");
        assert_error("-LFINEXACT", FENCE "9 INCREX k BYINT -1");
        assert_reply("5,9223372036854775807,", "MGET n k");
    }
}
END_TEST

START_TEST(in_a_cluster_the_mark_and_the_keys_share_a_slot)
{
    redis_start(
        _i, ARGV("--cluster-enabled", "yes", "--cluster-port", format_text("%d", port_reserve())));
    assert_reply("OK", "CLUSTER ADDSLOTSRANGE 0 16383");
    WAIT_UNTIL(strstr(ask(redis, "CLUSTER INFO"), "cluster_state:ok"));
    assert_reply("OK", CLAIM "9");
    assert_reply("OK", "FCALL leasefence_fence 2 " MARK " {shop}:stock sale 9 SET {shop}:stock 1");
    assert_error("-LFSTALE", FENCE "5 SET {shop}:stock 2");
    assert_error("-CROSSSLOT", "FCALL leasefence_fence 2 " MARK " stock sale 9 SET stock 1");
    assert_error("same slot", FENCE "9 SET stock 1");
    assert_reply("nil", "GET stock");
}
END_TEST

int main(void)
{
    for (int kind = 0; kind < SERVER_KINDS; kind++) {
        if (!redis_available(kind)) {
            continue;
        }
        const char *name = redis_kind_name(kind);
        conformance_add((struct guarded_store){.name = format_text("%s-conformance", name),
                                               .variant = kind,
                                               .start = start_durable,
                                               .restart = redis_restart,
                                               .connect = redis_connect,
                                               .disconnect = close_connection,
                                               .claim = claim,
                                               .read = read_cell,
                                               .write = write_cell,
                                               .write_unguarded = write_unguarded,
                                               .begin_write = begin_write,
                                               .end_write = end_write,
                                               .highest = highest,
                                               .damage = damage,
                                               .mark = mark,
                                               .reset = reset});
        TCase *tests = test_case(name);
#define ADD(test) tcase_add_loop_test(tests, test, kind, kind + 1)
        ADD(a_guarded_command_gives_its_own_reply);
        ADD(calls_in_one_transaction_pass_or_fail_together);
        ADD(malformed_tokens_and_calls_change_nothing);
        ADD(a_command_has_at_most_7000_words);
        ADD(a_guarded_command_cannot_touch_a_mark);
        ADD(a_damaged_mark_and_another_locks_have_their_own_refusals);
        ADD(only_a_claim_or_a_read_raises_the_mark);
        ADD(no_reply_is_rounded);
        ADD(in_a_cluster_the_mark_and_the_keys_share_a_slot);
#undef ADD
    }
    return test_run();
}

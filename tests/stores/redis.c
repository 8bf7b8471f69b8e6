/* The Redis guard, on a plain server and on one in cluster mode. */
#include "conformance.h"
#include "schema.h"

#include "harness/harness.h"

#include <hiredis/hiredis.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MARK "leasefence:{shop}:sale"
#define CLAIM "FCALL leasefence_claim 1 " MARK " sale "
#define FENCE "FCALL leasefence_fence 1 " MARK " sale "
#define READ_MARK "FCALL_RO leasefence_mark 1 " MARK " sale"

enum {
    PLAIN,
    CLUSTER
};

static int port;
static const char *const *server_argv;
static const char *server_log;
static pid_t server;
static redisContext *redis;

/* A reply as text. An error starts with "-", and the parts of an array end with ",". */
static const char *scalar_text(const redisReply *reply)
{
    switch (reply->type) {
    case REDIS_REPLY_ERROR:
        return format_text("-%s", reply->str);
    case REDIS_REPLY_INTEGER:
        return format_text("%lld", reply->integer);
    case REDIS_REPLY_NIL:
        return "nil";
    default:
        return format_text("%s", reply->str ? reply->str : "");
    }
}

static const char *reply_text(redisReply *reply)
{
    if (!reply) {
        return "-no reply";
    }
    const char *text = scalar_text(reply);
    for (size_t i = 0; i < reply->elements; i++) {
        text = format_text("%s%s,", text, scalar_text(reply->element[i]));
    }
    freeReplyObject(reply);
    return text;
}

#define ask(connection, ...) reply_text(redisCommand(connection, __VA_ARGS__))
#define assert_reply(expected, ...) ck_assert_str_eq(ask(redis, __VA_ARGS__), expected)
#define assert_error(part, ...) ck_assert_contains(ask(redis, __VA_ARGS__), part)

static void *open_connection(void)
{
    return redisConnect("127.0.0.1", port);
}

static void close_connection(void *connection)
{
    redisFree(connection);
}

static bool answers(void)
{
    if (!process_alive(server)) {
        harness_fail("redis-server did not start:\n%s", file_text(server_log));
    }
    redisFree(redis);
    redis = open_connection();
    return strcmp(ask(redis, "PING"), "PONG") == 0;
}

static void launch(void)
{
    server = process_start(server_argv, &(struct process_options){.output = server_log});
    WAIT_UNTIL(answers());
}

static void install(void)
{
    ck_assert_str_eq(schema_pipe("redis",
                                 ARGV("redis-cli", "-h", "127.0.0.1", "-p", format_text("%d", port),
                                      "-x", "FUNCTION", "LOAD", "REPLACE"),
                                 NULL),
                     "leasefence\n");
}

static void start(int mode)
{
    const char *directory = scratch_dir();
    port = port_reserve();
    server_log = format_text("%s/log", directory);
    server_argv = argv_join(
        ARGV("redis-server", "--bind", "127.0.0.1", "--port", format_text("%d", port), "--dir",
             directory, "--save", "", "--appendonly", "yes", "--appendfsync", "always"),
        mode == CLUSTER
            ? ARGV("--cluster-enabled", "yes", "--cluster-port", format_text("%d", port_reserve()))
            : NULL);
    launch();
    install();
}

static void restart(void)
{
    process_kill(server);
    launch();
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

static refusal claim(void *connection, struct hold hold)
{
    return outcome(ask(connection, "FCALL leasefence_claim 1 leasefence:%s %s %s", hold.lock,
                       hold.lock, decimal(hold.token)),
                   NULL);
}

static refusal read_cell(void *connection, struct hold hold, int64_t *value)
{
    return outcome(ask(connection, "FCALL leasefence_fence 2 leasefence:%s %d %s %s GET %d",
                       hold.lock, hold.cell, hold.lock, decimal(hold.token), hold.cell),
                   value);
}

static refusal write_cell(void *connection, struct hold hold, int64_t value)
{
    return outcome(ask(connection, "FCALL leasefence_fence 2 leasefence:%s %d %s %s SET %d %s",
                       hold.lock, hold.cell, hold.lock, decimal(hold.token), hold.cell,
                       decimal(value)),
                   NULL);
}

static int64_t mark(void *connection, struct hold hold)
{
    int64_t token = -1;
    ck_assert(!outcome(
        ask(connection, "FCALL_RO leasefence_mark 1 leasefence:%s %s", hold.lock, hold.lock),
        &token));
    return token;
}

static void reset(void *connection, struct hold hold)
{
    ck_assert_str_eq(ask(connection, "DEL leasefence:%s", hold.lock), "1");
}

START_TEST(a_guarded_command_claims_and_gives_its_own_reply)
{
    start(PLAIN);
    assert_reply("nil", FENCE "5 GET stock");
    assert_reply("2", FENCE "9 RPUSH list a b");
    assert_reply("a,b,", FENCE "9 lrange list 0 -1");
    assert_error("-WRONGTYPE", FENCE "9 INCR list");
    assert_error("-LFSTALE", FENCE "5 DEL list");
    install();
    assert_reply("1,sale,9,", "HMGET " MARK " version lock token");
}
END_TEST

/* What every later release must open. Never edit it. */
START_TEST(stored_form_1_stays_readable)
{
    start(PLAIN);
    assert_reply("3", "HSET " MARK " version 1 lock sale token 9");
    assert_reply("9", READ_MARK);
    assert_error("-LFSTALE", FENCE "5 SET stock 1");
    assert_reply("OK", FENCE "9 SET stock 1");
}
END_TEST

START_TEST(calls_in_one_transaction_pass_or_fail_together)
{
    start(PLAIN);
    assert_reply("OK", CLAIM "9");
    const char *token = _i ? "9" : "5";
    assert_reply("OK", "MULTI");
    assert_reply("QUEUED", FENCE "%s DECR stock", token);
    assert_reply("QUEUED", FENCE "%s INCR sold", token);
    ck_assert_contains(ask(redis, "EXEC"), _i ? "-1,1," : ",-LFSTALE");
    assert_reply(_i ? "2" : "0", "EXISTS stock sold");
}
END_TEST

START_TEST(malformed_tokens_and_calls_change_nothing)
{
    start(PLAIN);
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
    start(PLAIN);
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
    start(PLAIN);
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
    start(PLAIN);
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

START_TEST(a_mark_never_expires_and_survives_volatile_eviction)
{
    start(PLAIN);
    assert_reply("OK", FENCE "9 SET stock 1 EX 1000");
    assert_reply("-1", "TTL " MARK);
    assert_reply("1", "EXPIRE " MARK " 1000");
    assert_reply("OK", CLAIM "9");
    assert_reply("-1", "TTL " MARK);

    assert_reply("OK", "CONFIG SET maxmemory-policy volatile-lru maxmemory 1");
    WAIT_UNTIL(strcmp(ask(redis, "GET stock"), "nil") == 0);
    assert_error("-OOM", FENCE "12 SET stock 1");
    assert_reply("9", READ_MARK);
}
END_TEST

START_TEST(a_mark_that_may_have_been_evicted_lets_nobody_in)
{
    start(PLAIN);
    assert_reply("OK", CLAIM "9");
    assert_reply("OK", "CONFIG SET maxmemory-policy allkeys-lru maxmemory 1");
    WAIT_UNTIL(strcmp(ask(redis, READ_MARK), "nil") == 0);
    assert_reply("OK", "CONFIG SET maxmemory 1gb");
    assert_error("-LFEVICTION", FENCE "5 SET stock 1");
    assert_reply("OK", "CONFIG SET maxmemory 0");
    assert_reply("OK", CLAIM "12");
}
END_TEST

START_TEST(the_rights_of_the_caller_apply)
{
    start(PLAIN);
    assert_reply("OK", "ACL SETUSER shop on nopass ~stock ~leasefence:* +@all -@dangerous");
    assert_reply("OK", "AUTH shop any");
    assert_reply("OK", FENCE "9 SET stock 1");
    assert_error("can't access", FENCE "9 SET prices 1");
}
END_TEST

START_TEST(in_a_cluster_the_mark_and_the_keys_share_a_slot)
{
    start(CLUSTER);
    assert_reply("OK", "CLUSTER ADDSLOTSRANGE 0 16383");
    WAIT_UNTIL(strstr(ask(redis, "CLUSTER INFO"), "cluster_state:ok"));
    assert_reply("OK", "FCALL leasefence_fence 2 " MARK " {shop}:stock sale 9 SET {shop}:stock 1");
    assert_error("-LFSTALE", FENCE "5 SET {shop}:stock 2");
    assert_error("-CROSSSLOT", "FCALL leasefence_fence 2 " MARK " stock sale 9 SET stock 1");
    assert_error("same slot", FENCE "9 SET stock 1");
    assert_reply("nil", "GET stock");
}
END_TEST

int main(void)
{
    conformance_add((struct store){.name = "conformance",
                                   .variant = PLAIN,
                                   .start = start,
                                   .restart = restart,
                                   .connect = open_connection,
                                   .disconnect = close_connection,
                                   .claim = claim,
                                   .read = read_cell,
                                   .write = write_cell,
                                   .mark = mark,
                                   .reset = reset});
    TCase *tests = test_case("traps");
    tcase_add_test(tests, a_guarded_command_claims_and_gives_its_own_reply);
    tcase_add_test(tests, stored_form_1_stays_readable);
    tcase_add_loop_test(tests, calls_in_one_transaction_pass_or_fail_together, 0, 2);
    tcase_add_test(tests, malformed_tokens_and_calls_change_nothing);
    tcase_add_test(tests, a_command_has_at_most_7000_words);
    tcase_add_test(tests, a_guarded_command_cannot_touch_a_mark);
    tcase_add_test(tests, a_damaged_mark_and_another_locks_have_their_own_refusals);
    tcase_add_test(tests, a_mark_never_expires_and_survives_volatile_eviction);
    tcase_add_test(tests, a_mark_that_may_have_been_evicted_lets_nobody_in);
    tcase_add_test(tests, the_rights_of_the_caller_apply);
    tcase_add_test(tests, in_a_cluster_the_mark_and_the_keys_share_a_slot);
    return test_run();
}

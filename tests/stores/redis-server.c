#include "redis-server.h"

#include "schema.h"

#include <string.h>

redisContext *redis;
int redis_port;

static const char *program;
static const char *const *server_argv;
static const char *server_log;
static pid_t server;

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

const char *reply_text(redisReply *reply)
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

const char *redis_kind_name(int kind)
{
    return kind == SYSTEM_REDIS ? "system" : kind == REDIS_8 ? "redis-server" : "valkey-server";
}

static const char *find_program(int kind)
{
    if (kind == SYSTEM_REDIS) {
        return "redis-server";
    }
    const char *package = redis_kind_name(kind);
    const char *programs = conda_programs(package);
    return programs ? format_text("%s/%s", programs, package) : NULL;
}

bool redis_available(int kind)
{
    return find_program(kind) != NULL;
}

void *redis_connect(void)
{
    return redisConnect("127.0.0.1", redis_port);
}

static bool answers(void)
{
    if (!process_alive(server)) {
        harness_fail("%s did not start:\n%s", program, file_text(server_log));
    }
    redisFree(redis);
    redis = redis_connect();
    return strcmp(ask(redis, "PING"), "PONG") == 0;
}

static void launch(void)
{
    server = process_start(server_argv, &(struct process_options){.output = server_log});
    WAIT_UNTIL(answers());
}

void redis_install(void)
{
    const char *port = format_text("%d", redis_port);
    ck_assert_str_eq(schema_pipe("redis",
                                 ARGV("redis-cli", "-h", "127.0.0.1", "-p", port, "-e", "-x",
                                      "FUNCTION", "LOAD", "REPLACE"),
                                 NULL),
                     "leasefence\n");
}

static const char *const *command_line(int port, const char *const *options)
{
    return argv_join(ARGV(program, "--bind", "127.0.0.1", "--port", format_text("%d", port),
                          "--dir", scratch_dir(), "--save", "", "--repl-diskless-sync-delay", "0"),
                     options);
}

void redis_start(int kind, const char *const *options)
{
    program = find_program(kind);
    redis_port = port_reserve();
    server_log = format_text("%s/log", scratch_dir());
    server_argv = command_line(redis_port, options);
    launch();
    redis_install();
}

void redis_restart(void)
{
    process_kill(server);
    launch();
}

pid_t redis_start_replica(void)
{
    const pid_t replica =
        process_start(command_line(port_reserve(),
                                   ARGV("--replicaof", "127.0.0.1", format_text("%d", redis_port))),
                      &(struct process_options){.output = server_log});
    WAIT_UNTIL(strcmp(ask(redis, "WAIT 1 100"), "1") == 0);
    return replica;
}

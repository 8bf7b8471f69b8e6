#include "entrant.h"

#include "common.h"
#include "harness/process.h"
#include "harness/support.h"

#include <string.h>

static pid_t start_server(const char *const *argv, const char *log, const char *ready)
{
    const pid_t pid = process_start(argv, &(struct process_options){.output = log});
    WAIT_UNTIL(strstr(file_text(log), ready) || !process_alive(pid));
    if (!process_alive(pid)) {
        errx(EXIT_FAILURE, "%s did not start:\n%s", argv[0], file_text(log));
    }
    return pid;
}

static struct entrant start_curator(const char *directory)
{
    const int port = port_reserve();
    const char *config = format_text("%s/zookeeper.cfg", directory);
    file_set_text(config, format_text("dataDir=%s/zookeeper\n"
                                      "clientPortAddress=127.0.0.1\n"
                                      "clientPort=%d\n"
                                      "maxClientCnxns=0\n"
                                      "admin.enableServer=false\n",
                                      directory, port));
    const char *libraries = "/usr/share/java/zookeeper.jar";
    const pid_t server = start_server(
        ARGV("java", "-cp", format_text("/usr/share/java/slf4j-simple.jar:%s", libraries),
             "org.apache.zookeeper.server.ZooKeeperServerMain", config),
        format_text("%s/zookeeper.log", directory), "ContainerManager");
    const char *jar = BENCH_DIR "/built/worker-curator.jar";
    return (struct entrant){
        .worker = child_start(ARGV("java", "-jar", jar, format_text("127.0.0.1:%d", port))),
        .server = server,
    };
}

static struct entrant start_redis(const char *directory)
{
    const char *port = format_text("%d", port_reserve());
    const pid_t server =
        start_server(ARGV("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", directory,
                          "--save", ""),
                     format_text("%s/redis.log", directory), "Ready to accept connections");
    const char *program = BENCH_DIR "/worker-redis";
    return (struct entrant){.worker = child_start(ARGV(program, port)), .server = server};
}

struct entrant entrant_start(enum contender contender, const struct cluster *etcd)
{
    if (contender == CURATOR) {
        return start_curator(etcd->directory);
    }
    if (contender == REDIS) {
        return start_redis(etcd->directory);
    }
    const char *go = BENCH_DIR "/built/worker-go";
    const char *leasefence = BENCH_DIR "/worker-leasefence";
    return (struct entrant){
        .worker = child_start(contender == GO
                                  ? ARGV(go, etcd->endpoints)
                                  : ARGV(leasefence, etcd->endpoints, contenders[contender].key)),
        .server = etcd->members[0].pid,
    };
}

void entrant_stop(struct entrant entrant, const struct cluster *etcd)
{
    child_finish(entrant.worker);
    if (entrant.server != etcd->members[0].pid) {
        process_kill(entrant.server);
    }
}

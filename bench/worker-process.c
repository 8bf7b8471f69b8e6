#include "worker-process.h"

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

static struct worker_process start_curator(const char *peers, const char *directory)
{
    const int port = port_reserve();
    const char *config = format_text("%s/zookeeper.cfg", directory);
    file_set_text(config, format_text("dataDir=%s/zookeeper\n"
                                      "clientPortAddress=127.0.0.1\n"
                                      "clientPort=%d\n"
                                      "maxClientCnxns=0\n"
                                      "admin.enableServer=false\n",
                                      directory, port));
    const pid_t server = start_server(
        ARGV("java", "-cp", "/usr/share/java/slf4j-simple.jar:/usr/share/java/zookeeper.jar",
             "org.apache.zookeeper.server.ZooKeeperServerMain", config),
        format_text("%s/zookeeper.log", directory), "ContainerManager");
    const char *jar = format_text("%s/worker-curator.jar", peers);
    return (struct worker_process){
        .child = child_start(ARGV("java", "-jar", jar, format_text("127.0.0.1:%d", port))),
        .server = server,
    };
}

static struct worker_process start_redis(const char *directory)
{
    const char *port = format_text("%d", port_reserve());
    const pid_t server =
        start_server(ARGV("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", directory,
                          "--save", ""),
                     format_text("%s/redis.log", directory), "Ready to accept connections");
    const char *program = BENCH_DIR "/worker-redis";
    return (struct worker_process){.child = child_start(ARGV(program, port)), .server = server};
}

struct worker_process worker_start(const struct bench_plan *plan, enum library library,
                                   const struct cluster *etcd, const char *endpoints)
{
    if (library == CURATOR) {
        return start_curator(plan->peers, etcd->directory);
    }
    if (library == REDIS) {
        return start_redis(etcd->directory);
    }
    const char *const *program = library == GO ? ARGV(format_text("%s/worker-go", plan->peers))
                                               : argv_join(plan_launcher(plan, library),
                                                           ARGV(BENCH_DIR "/worker-leasefence"));
    return (struct worker_process){.child = child_start(argv_join(program, ARGV(endpoints)))};
}

void worker_stop(struct worker_process worker)
{
    child_finish(worker.child);
    if (worker.server) {
        process_kill(worker.server);
    }
}

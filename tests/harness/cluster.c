#include "cluster.h"

#include "credentials.h"
#include "http.h"
#include "process.h"
#include "support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *etcd_program(void)
{
    const char *chosen = getenv("ETCD");
    return chosen && *chosen ? chosen : "etcd";
}

static const char *beside_etcd(const char *name, const char *otherwise)
{
    const char *etcd = etcd_program();
    const char *slash = strrchr(etcd, '/');
    if (!slash) {
        return otherwise;
    }
    const char *path = format_text("%.*s/%s", (int)(slash - etcd), etcd, name);
    return access(path, X_OK) == 0 ? path : otherwise;
}

static struct cluster_member *member_at(struct cluster *cluster, int member)
{
    if (member < 0 || member >= cluster->size) {
        harness_fail("the cluster has no member %d", member);
    }
    return &cluster->members[member];
}

bool cluster_member_serves(const struct cluster *cluster, int member)
{
    return cluster->members[member].state == MEMBER_RUNNING && !cluster->members[member].isolated;
}

static const char *with_comma(const char *list, const char *item)
{
    return list ? format_text("%s,%s", list, item) : item;
}

static const char *data_directory(const struct cluster *cluster, int member)
{
    return format_text("%s/member%d", cluster->directory, member);
}

/* The flags that the server and a restore must agree on. */
static const char *const *identity_flags(const struct cluster *cluster, int member)
{
    const char *peers = NULL;
    for (int i = 0; i < cluster->size; i++) {
        peers = with_comma(peers, format_text("member%d=%s", i, cluster->members[i].peer_url));
    }
    return argv_join(ARGV("--name", format_text("member%d", member), "--data-dir",
                          data_directory(cluster, member), "--initial-cluster", peers,
                          "--initial-cluster-token", format_text("test%d", cluster->identity),
                          "--initial-advertise-peer-urls", cluster->members[member].peer_url),
                     NULL);
}

static void launch(struct cluster *cluster, int index)
{
    struct cluster_member *member = member_at(cluster, index);
    const char *const *argv =
        argv_join(ARGV(etcd_program(), "--listen-client-urls", member->endpoint,
                       "--advertise-client-urls", member->endpoint, "--listen-peer-urls",
                       format_text("http://127.0.0.1:%d", member->peer_port)),
                  argv_join(identity_flags(cluster, index), cluster->flags));
    member->pid = process_start(argv, &(struct process_options){.output = member->log});
    member->state = MEMBER_RUNNING;
}

static void await_health(const struct cluster *cluster, int index)
{
    const struct cluster_member *member = &cluster->members[index];
    const int64_t began = now_ms();
    while (http_request(cluster, index, "/health", NULL, NULL).status != 200) {
        if (!process_alive(member->pid) || now_ms() - began > PATIENCE_MS) {
            harness_fail("%s (Debian package etcd-server) did not start:\n%s", etcd_program(),
                         file_text(member->log));
        }
        sleep_ms(20);
    }
}

static void launch_all(struct cluster *cluster)
{
    for (int i = 0; i < cluster->size; i++) {
        launch(cluster, i);
    }
    for (int i = 0; i < cluster->size; i++) {
        await_health(cluster, i);
    }
}

static void place_member(struct cluster *cluster, int index)
{
    const struct cluster_options *options = &cluster->options;
    struct cluster_member *member = member_at(cluster, index);
    member->port = options->ipv6 ? port_reserve_ipv6() : port_reserve();
    member->endpoint = format_text("%s://%s:%d", options->tls ? "https" : "http",
                                   options->ipv6 ? "[::1]" : "127.0.0.1", member->port);
    member->log = format_text("%s/member%d.log", cluster->directory, index);
    member->peer_port = port_reserve();
    member->peer_url = format_text("http://127.0.0.1:%d", member->peer_port);
    if (options->peer_proxies) {
        member->peer_proxy = proxy_start(member->peer_port);
        member->peer_url = proxy_endpoint(member->peer_proxy);
    }
    cluster->endpoints = NULL;
    for (int i = 0; i < cluster->size && cluster->members[i].endpoint; i++) {
        cluster->endpoints = with_comma(cluster->endpoints, cluster->members[i].endpoint);
    }
}

struct cluster *cluster_start(const struct cluster_options *options)
{
    struct cluster *cluster = harness_alloc(sizeof *cluster);
    struct cluster_options *chosen = &cluster->options;
    if (options) {
        *chosen = *options;
    }
    cluster->size = chosen->members ? chosen->members : 1;
    if (cluster->size < 1 || cluster->size > CLUSTER_MEMBERS_MAX) {
        harness_fail("a cluster has 1 to %d members", CLUSTER_MEMBERS_MAX);
    }
    chosen->tls = chosen->tls || chosen->client_certs;
    if (!chosen->election_ms) {
        chosen->election_ms = cluster->size == 1 ? 100 : 500;
    }
    cluster->directory = chosen->on_disk ? scratch_dir_on_disk() : scratch_dir();
    for (int i = 0; i < cluster->size; i++) {
        place_member(cluster, i);
    }
    const int heartbeat_ms = chosen->election_ms < 500 ? chosen->election_ms / 5 : 100;
    cluster->flags = argv_join(
        ARGV("--logger=zap", "--election-timeout", format_text("%d", chosen->election_ms),
             "--heartbeat-interval", format_text("%d", heartbeat_ms),
             chosen->gateway_off ? "--enable-grpc-gateway=false" : "--enable-grpc-gateway=true"),
        argv_join(credentials_prepare(cluster), chosen->flags));
    launch_all(cluster);
    credentials_enable_auth(cluster);
    return cluster;
}

void cluster_stop(struct cluster *cluster)
{
    for (int i = 0; i < cluster->size; i++) {
        cluster_kill(cluster, i);
    }
}

void cluster_freeze(struct cluster *cluster, int member)
{
    process_freeze(member_at(cluster, member)->pid);
    cluster->members[member].state = MEMBER_FROZEN;
}

void cluster_thaw(struct cluster *cluster, int member)
{
    process_thaw(member_at(cluster, member)->pid);
    cluster->members[member].state = MEMBER_RUNNING;
}

void cluster_kill(struct cluster *cluster, int member)
{
    struct cluster_member *victim = member_at(cluster, member);
    if (victim->state != MEMBER_DOWN) {
        process_kill(victim->pid);
        victim->state = MEMBER_DOWN;
        victim->pid = 0;
    }
}

void cluster_restart(struct cluster *cluster, int member)
{
    cluster_kill(cluster, member);
    launch(cluster, member);
    int serving = 0;
    for (int i = 0; i < cluster->size; i++) {
        serving += cluster_member_serves(cluster, i);
    }
    if (cluster_member_serves(cluster, member) && serving > cluster->size / 2) {
        await_health(cluster, member);
    }
}

/* A member opens each raft connection with a header that has its own peer URL. */
static void set_isolated(struct cluster *cluster, int index, bool isolated)
{
    struct cluster_member *member = member_at(cluster, index);
    if (!member->peer_proxy) {
        harness_fail("isolating a member needs the option peer_proxies");
    }
    member->isolated = isolated;
    for (int i = 0; i < cluster->size; i++) {
        const char *text = i == index ? "HTTP" : format_text("%s\r\n", member->peer_url);
        proxy_set_barred(cluster->members[i].peer_proxy, text, isolated);
    }
}

void cluster_isolate(struct cluster *cluster, int member)
{
    set_isolated(cluster, member, true);
}

void cluster_rejoin(struct cluster *cluster, int member)
{
    set_isolated(cluster, member, false);
}

bool cluster_delay_disk(struct cluster *cluster, int member, int delay_ms)
{
    struct cluster_member *victim = member_at(cluster, member);
    if (victim->tracer) {
        kill(victim->tracer, SIGTERM);
        process_wait(victim->tracer);
        victim->tracer = 0;
    }
    if (delay_ms == 0) {
        return true;
    }
    const char *log = format_text("%s/strace%d.log", cluster->directory, member);
    file_set_text(log, "");
    /* A test does not write the 64 MB after which etcd begins another file. */
    const char *wal = format_text("%s/member/wal/0000000000000000-0000000000000000.wal",
                                  data_directory(cluster, member));
    const pid_t tracer = process_start(
        ARGV("strace", "-f", "-o", "/dev/null", "-P", wal, "-e", "trace=fsync,fdatasync", "-e",
             format_text("inject=fsync,fdatasync:delay_enter=%d000", delay_ms), "-p",
             format_text("%d", (int)victim->pid)),
        &(struct process_options){.output = log});
    WAIT_UNTIL(strstr(file_text(log), " attached") || !process_alive(tracer));
    if (!process_alive(tracer)) {
        process_wait(tracer);
        return false;
    }
    victim->tracer = tracer;
    return true;
}

/* etcd refuses a change of members until they have all been connected for a few seconds. */
static void change_members(const struct cluster *cluster, const char *const *arguments)
{
    int status;
    WAIT_UNTIL((process_run(cluster_etcdctl_argv(cluster, arguments), &status), status == 0));
}

void cluster_replace(struct cluster *cluster, int member)
{
    const struct http_reply status = http_call(cluster, member, "/v3/maintenance/status", "{}");
    const char *id = json_text(cJSON_GetObjectItem(status.json, "header"), "member_id");
    cluster_kill(cluster, member);
    cluster_leader(cluster);
    change_members(cluster, ARGV("member", "remove", format_text("%llx", strtoull(id, NULL, 10))));
    process_run(ARGV("rm", "-rf", data_directory(cluster, member)), NULL);
    place_member(cluster, member);
    change_members(cluster, ARGV("member", "add", format_text("member%d", member), "--peer-urls",
                                 cluster->members[member].peer_url));
    cluster->flags = argv_join(cluster->flags, ARGV("--initial-cluster-state=existing"));
    cluster_restart(cluster, member);
}

static const char *start_front(const struct cluster *cluster, const char *address,
                               const char *const *arguments)
{
    const char *log = format_text("%s/front.log", cluster->directory);
    const char *const *common = ARGV("--endpoints", cluster->endpoints, "--listen-addr", address);
    process_start(argv_join(ARGV(etcd_program()), argv_join(arguments, common)),
                  &(struct process_options){.output = log});
    const char *const *probe = ARGV("curl", "-s", "-o", "/dev/null", address);
    int status;
    WAIT_UNTIL((process_run(probe, &status), status == 0));
    return format_text("http://%s", address);
}

const char *cluster_start_grpc_proxy(const struct cluster *cluster)
{
    /* From 3.5 it dials the address that it advertises, and ends if nothing answers there. */
    const char *address = format_text("127.0.0.1:%d", port_reserve());
    return start_front(cluster, address,
                       ARGV("grpc-proxy", "start", "--advertise-client-url", address, "--data-dir",
                            scratch_dir()));
}

const char *cluster_start_tcp_gateway(const struct cluster *cluster)
{
    return start_front(cluster, format_text("127.0.0.1:%d", port_reserve()),
                       ARGV("gateway", "start"));
}

static int agreed_leader(const struct cluster *cluster)
{
    const char *agreed = NULL;
    int leader = -1;
    for (int i = 0; i < cluster->size; i++) {
        if (!cluster_member_serves(cluster, i)) {
            continue;
        }
        const struct http_reply status = http_call(cluster, i, "/v3/maintenance/status", "{}");
        const char *named = json_text(status.json, "leader");
        if (!*named || (agreed && strcmp(agreed, named) != 0)) {
            return -1;
        }
        agreed = named;
        if (strcmp(named, json_text(cJSON_GetObjectItem(status.json, "header"), "member_id")) ==
            0) {
            leader = i;
        }
    }
    return leader;
}

int cluster_leader(const struct cluster *cluster)
{
    int leader;
    WAIT_UNTIL((leader = agreed_leader(cluster)) >= 0);
    return leader;
}

static const char *const *etcdctl_on(const struct cluster *cluster, int most_members,
                                     const char *const *arguments)
{
    const char *endpoints = NULL;
    for (int i = 0; i < cluster->size && most_members > 0; i++) {
        if (cluster_member_serves(cluster, i)) {
            endpoints = with_comma(endpoints, cluster->members[i].endpoint);
            most_members--;
        }
    }
    if (!endpoints) {
        harness_fail("etcdctl has no member to talk to");
    }
    const char *const *argv = ARGV(beside_etcd("etcdctl", "etcdctl"), "--endpoints", endpoints,
                                   "--dial-timeout=20s", "--command-timeout=20s");
    if (cluster->options.tls) {
        argv = argv_join(argv, ARGV("--cacert", cluster->cacert, "--cert", cluster->client.cert,
                                    "--key", cluster->client.key));
    }
    if (cluster->options.auth != CLUSTER_AUTH_OFF) {
        argv = argv_join(argv, ARGV("--user=root", "--password", CLUSTER_ROOT_PASSWORD));
    }
    return argv_join(argv, arguments);
}

const char *const *cluster_etcdctl_argv(const struct cluster *cluster, const char *const *arguments)
{
    return etcdctl_on(cluster, cluster->size, arguments);
}

const char *cluster_etcdctl(const struct cluster *cluster, const char *const *arguments)
{
    return process_run(cluster_etcdctl_argv(cluster, arguments), NULL);
}

const char *cluster_snapshot(const struct cluster *cluster)
{
    const char *path = format_text("%s/snapshot-%lld", cluster->directory, (long long)now_ms());
    process_run(etcdctl_on(cluster, 1, ARGV("snapshot", "save", path)), NULL);
    return path;
}

void cluster_restore(struct cluster *cluster, const char *snapshot, bool new_id)
{
    const char *restorer = beside_etcd("etcdutl", beside_etcd("etcdctl", "etcdctl"));
    cluster_stop(cluster);
    cluster->identity += new_id;
    for (int i = 0; i < cluster->size; i++) {
        process_run(ARGV("rm", "-rf", data_directory(cluster, i)), NULL);
        if (snapshot) {
            process_run(argv_join(ARGV(restorer, "snapshot", "restore", snapshot),
                                  identity_flags(cluster, i)),
                        NULL);
        }
    }
    launch_all(cluster);
    if (!snapshot) {
        credentials_enable_auth(cluster);
    }
}

/*
 * The harness for shell scripts; harness.sh is its manual. `tool serve` owns the clusters and
 * proxies, and ends with the shell that started it. `tool SOCKET WORD...` sends it one command.
 */
#include "cluster.h"
#include "keys.h"
#include "process.h"
#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define WORDS_MAX 64
#define PROXIES_MAX 64
#define REQUEST_MAX 131072

/* The last byte of a reply; a server that fails sends none. */
enum {
    REPLY_TRUE = '0',
    REPLY_FALSE = '1'
};

static struct cluster *current;
static struct proxy *proxies[PROXIES_MAX];
static size_t proxy_count;

static bool is(const char *word, const char *name)
{
    return word && strcmp(word, name) == 0;
}

static const char *required(const char *word)
{
    if (!word) {
        harness_fail("an argument is missing; see harness.sh");
    }
    return word;
}

static int64_t number(const char *word)
{
    char *end;
    const int64_t value = strtoll(required(word), &end, 10);
    if (end == word || *end) {
        harness_fail("\"%s\" is no number", word);
    }
    return value;
}

static int small(const char *word)
{
    return (int)number(word);
}

static unsigned choice(const char *word, const char *const *names)
{
    for (unsigned i = 0; names[i]; i++) {
        if (is(required(word), names[i])) {
            return i;
        }
    }
    harness_fail("unknown word \"%s\"; see harness.sh", word);
}

static struct cluster_options parse_options(const char *const *words)
{
    struct cluster_options options = {0};
    for (; *words && !options.flags; words++) {
        if (is(*words, "--members")) {
            options.members = small(*++words);
        } else if (is(*words, "--election-ms")) {
            options.election_ms = small(*++words);
        } else if (is(*words, "--token-ttl")) {
            options.token_ttl_s = small(*++words);
        } else if (is(*words, "--auth")) {
            options.auth = choice(*++words, ARGV("off", "simple", "jwt"));
        } else if (is(*words, "--")) {
            options.flags = words + 1;
        } else {
            bool *const switches[] = {&options.on_disk,     &options.tls,  &options.client_certs,
                                      &options.gateway_off, &options.ipv6, &options.peer_proxies};
            *switches[choice(*words, ARGV("--on-disk", "--tls", "--client-certs", "--gateway-off",
                                          "--ipv6", "--peer-proxies"))] = true;
        }
    }
    return options;
}

static bool run_member_command(const char *const *words, FILE *out)
{
    void (*const faults[])(struct cluster *, int) = {cluster_freeze,  cluster_thaw,
                                                     cluster_kill,    cluster_restart,
                                                     cluster_isolate, cluster_rejoin};
    const int member = small(words[1]);
    if (member < 0 || member >= current->size) {
        harness_fail("the cluster has no member %d", member);
    }
    if (is(words[0], "endpoint")) {
        fprintf(out, "%s\n", current->members[member].endpoint);
    } else if (is(words[0], "pid")) {
        fprintf(out, "%d\n", (int)current->members[member].pid);
    } else {
        faults[choice(words[0], ARGV("freeze", "thaw", "kill", "restart", "isolate", "rejoin"))](
            current, member);
    }
    return true;
}

static bool run_key_command(const char *const *words, FILE *out)
{
    if (is(words[0], "count")) {
        fprintf(out, "%d\n", cluster_count(current, required(words[1])));
    } else if (is(words[0], "list")) {
        const struct stored_keys keys = cluster_list(current, required(words[1]));
        for (const struct stored_key *key = keys.at; key < keys.at + keys.count; key++) {
            fprintf(out, "%" PRId64 " %" PRId64 " %s\n", key->create_revision, key->lease,
                    key->key);
        }
    } else if (is(words[0], "get")) {
        const struct stored_key *key = cluster_get(current, required(words[1]));
        return key && fwrite(key->value, 1, key->value_size, out) == key->value_size;
    } else if (is(words[0], "put")) {
        cluster_put(current, required(words[1]), required(words[2]),
                    words[3] ? number(words[3]) : 0);
    } else if (is(words[0], "delete")) {
        return cluster_delete(current, required(words[1]));
    } else if (is(words[0], "grant")) {
        const int64_t id = words[2] ? number(words[2]) : 0;
        fprintf(out, "%" PRId64 "\n", cluster_grant(current, id, number(words[1])));
    } else if (is(words[0], "revoke")) {
        return cluster_revoke(current, number(words[1]));
    } else if (is(words[0], "revision")) {
        fprintf(out, "%" PRId64 "\n", cluster_revision(current));
    } else if (is(words[0], "compact")) {
        cluster_compact(current, number(words[1]));
    } else {
        return run_member_command(words, out);
    }
    return true;
}

static bool run_cluster_command(const char *const *words, FILE *out)
{
    if (is(words[0], "start")) {
        if (current) {
            cluster_stop(current);
        }
        const struct cluster_options options = parse_options(words + 1);
        current = cluster_start(&options);
        fprintf(out, "%s\n%s\n", current->endpoints, current->directory);
    } else if (!current) {
        harness_fail("call cluster_start first");
    } else if (is(words[0], "stop")) {
        cluster_stop(current);
    } else if (is(words[0], "leader")) {
        fprintf(out, "%d\n", cluster_leader(current));
    } else if (is(words[0], "snapshot")) {
        fprintf(out, "%s\n", cluster_snapshot(current));
    } else if (is(words[0], "restore")) {
        cluster_restore(current, required(words[1]), is(words[2], "--new-id"));
    } else if (is(words[0], "certificate")) {
        cluster_certificate(current, required(words[1]));
    } else if (is(words[0], "add-user")) {
        cluster_add_user(current, required(words[1]), required(words[2]), required(words[3]));
    } else if (is(words[0], "etcdctl-argv")) {
        for (const char *const *word = cluster_etcdctl_argv(current, NULL); *word; word++) {
            fprintf(out, "%s\n", *word);
        }
    } else {
        return run_key_command(words, out);
    }
    return true;
}

static struct proxy *find_proxy(const char *endpoint)
{
    for (size_t i = 0; i < proxy_count; i++) {
        if (is(endpoint, proxy_endpoint(proxies[i]))) {
            return proxies[i];
        }
    }
    harness_fail("there is no proxy at %s", required(endpoint));
}

static void add_proxy(const char *target, FILE *out)
{
    const char *colon = target ? strrchr(target, ':') : NULL;
    if (proxy_count == PROXIES_MAX || (target && !colon)) {
        harness_fail("cannot start a proxy: too many, or the target has no port");
    }
    proxies[proxy_count] = proxy_start(colon ? small(colon + 1) : 0);
    fprintf(out, "%s\n", proxy_endpoint(proxies[proxy_count++]));
}

static enum proxy_direction direction(const char *word)
{
    return PROXY_REQUESTS + choice(word, ARGV("requests", "replies", "both"));
}

static void run_proxy_command(struct proxy *proxy, const char *command, const char *const *words,
                              FILE *out)
{
    if (is(command, "delay")) {
        proxy_delay(proxy, direction(words[0]), small(words[1]));
    } else if (is(command, "hold")) {
        proxy_hold(proxy, direction(words[0]));
    } else if (is(command, "answer-error")) {
        proxy_answer_error(proxy, small(words[0]), required(words[1]));
    } else if (is(command, "answer-body")) {
        proxy_answer_body(proxy, words[0], strlen(required(words[0])));
    } else if (is(command, "answer-garbage")) {
        proxy_answer_garbage(proxy, words[0], strlen(required(words[0])));
    } else if (is(command, "trap")) {
        const struct proxy_trap trap = {
            .action =
                choice(words[0], ARGV("cut-request", "drop-request", "hold-request",
                                      "steal-request", "cut-reply", "drop-reply", "hold-reply")),
            .rpc = choice(words[1], ARGV("any", "range", "txn", "grant", "revoke", "keepalive",
                                         "watch", "authenticate")),
            .pattern = words[2]};
        proxy_set_trap(proxy, trap);
    } else if (is(command, "count")) {
        const struct proxy_counts seen = proxy_counts(proxy);
        const int counts[] = {seen.accepted, seen.open, seen.trapped, seen.requests[PROXY_RPC_ANY]};
        fprintf(out, "%d\n",
                counts[choice(words[0], ARGV("accepted", "open", "trapped", "requests"))]);
    } else {
        void (*const faults[])(struct proxy *) = {proxy_cut, proxy_black_hole, proxy_heal};
        faults[choice(command, ARGV("cut", "black-hole", "heal"))](proxy);
    }
}

static bool run(const char *const *words, FILE *out)
{
    if (is(words[0], "cluster")) {
        return run_cluster_command(words + 1, out);
    }
    if (is(words[0], "port")) {
        fprintf(out, "%d\n", port_reserve());
    } else if (is(words[0], "proxy") && is(words[1], "start")) {
        add_proxy(words[2], out);
    } else if (is(words[0], "proxy")) {
        run_proxy_command(find_proxy(words[2]), words[1], words + 3, out);
    } else {
        harness_fail("unknown command %s", required(words[0]));
    }
    return true;
}

/* A request is the words, each with a NUL after it. */
static void answer(int fd)
{
    static char request[REQUEST_MAX];
    const ssize_t size = recv(fd, request, sizeof request - 1, MSG_WAITALL);
    const char *words[WORDS_MAX + 8] = {0};
    size_t count = 0;
    for (const char *at = request; at < request + size && count < WORDS_MAX; at += strlen(at) + 1) {
        words[count++] = at;
    }
    FILE *out = fdopen(fd, "w");
    if (!out) {
        harness_fail("out of memory");
    }
    fputc(run(words, out) ? REPLY_TRUE : REPLY_FALSE, out);
    fclose(out);
}

static struct sockaddr_un address_of(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        harness_fail("%s is too long for a socket; set TMPDIR to a shorter path", path);
    }
    memcpy(address.sun_path, path, strlen(path));
    return address;
}

/* The server is no child of the script, or a bare `wait` there would never return. */
static _Noreturn void serve(pid_t shell)
{
    const int script = pidfd_open(shell, 0);
    const pid_t pid = script < 0 ? -1 : fork();
    if (pid < 0) {
        harness_fail("cannot start the server: %s", strerror(errno));
    }
    if (pid > 0) {
        _exit(EXIT_SUCCESS);
    }
    signal(SIGPIPE, SIG_IGN);
    const char *directory = scratch_dir_on_disk();
    const struct sockaddr_un address = address_of(format_text("%s/.harness", directory));
    const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (const struct sockaddr *)&address, sizeof address) || listen(listener, 16)) {
        harness_fail("cannot listen at %s: %s", address.sun_path, strerror(errno));
    }
    printf("%s\n", directory);
    if (!freopen("/dev/null", "w", stdout)) {
        harness_fail("cannot open /dev/null: %s", strerror(errno));
    }
    for (;;) {
        struct pollfd ready[] = {{script, POLLIN, 0}, {listener, POLLIN, 0}};
        if (poll(ready, 2, -1) < 0 || ready[0].revents) {
            _exit(EXIT_SUCCESS);
        }
        const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0) {
            harness_fail("accept: %s", strerror(errno));
        }
        answer(fd);
    }
}

static int ask(const char *path, char **words)
{
    const struct sockaddr_un address = address_of(path);
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) != 0) {
        harness_fail("the server has ended: %s", strerror(errno));
    }
    for (; *words; words++) {
        dprintf(fd, "%s%c", *words, '\0');
    }
    shutdown(fd, SHUT_WR);
    FILE *in = fdopen(fd, "r");
    int last = in ? fgetc(in) : EOF;
    if (last == EOF) {
        harness_fail("the server has failed");
    }
    for (int next; (next = fgetc(in)) != EOF; last = next) {
        putchar(last);
    }
    fclose(in);
    return last == REPLY_TRUE ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        harness_fail("this program is for harness.sh, which tells how to use it");
    }
    if (is(argv[1], "serve")) {
        serve(small(argv[2]));
    }
    return ask(argv[1], argv + 2);
}

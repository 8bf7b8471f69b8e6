#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <netinet/in.h>
#include <resolv.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Each etcd member takes 128 MB at its start, and many run side by side. */
#define SHM_BYTES_NEEDED (2ULL << 30)

void harness_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    fputs("harness: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

void harness_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("SKIPPED: ", stdout);
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
    va_end(arguments);
}

const char *conda_programs(const char *package)
{
    const char *cache = getenv("TEST_CONDA_DIR");
    const char *programs = cache ? format_text("%s/%s/bin", cache, package) : NULL;
    if (!programs || access(programs, X_OK) != 0) {
        harness_skip("%s from conda-forge, which tests/run.sh installs if there is micromamba",
                     package);
        return NULL;
    }
    return programs;
}

struct block {
    struct block *next;
    max_align_t bytes[];
};

void *harness_alloc(size_t size)
{
    /* The list keeps the blocks reachable, so that a leak report is always about the code under
     * test. */
    static struct block *_Atomic blocks;
    struct block *block = calloc(1, sizeof *block + size);
    if (!block) {
        harness_fail("out of memory");
    }
    block->next = atomic_exchange(&blocks, block);
    return block->bytes;
}

const char *format_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = harness_alloc(size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

const char *base64_text(const void *bytes, size_t size)
{
    const size_t room = size / 3 * 4 + 5;
    char *text = harness_alloc(room);
    b64_ntop(bytes, size, text, room);
    return text;
}

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int64_t duration)
{
    struct timespec left = {.tv_sec = duration / 1000, .tv_nsec = duration % 1000 * 1000000};
    while (duration > 0 && nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

void wait_a_little(int64_t began, int64_t limit_ms, const char *file, int line, const char *what)
{
    const int64_t waited = now_ms() - began;
    if (waited > limit_ms) {
        harness_fail("%s:%d: still false after %lld ms: %s", file, line, (long long)waited, what);
    }
    sleep_ms(waited < 500 ? 2 + waited / 10 : 50);
}

/* Leaves behind a process, in a session of its own, that removes the directory once this one and
 * its forks have closed a pipe. It tries again because a dying server may still add files. */
static void remove_after_exit(const char *directory)
{
    const char *script = "exec 3<&0; (read -r _ <&3; for _ in 1 2 3; do chmod -R u+rwx \"$0\";"
                         " rm -rf \"$0\" && break; sleep 1; done) &";
    const char *const words[] = {"sh", "-c", script, directory, NULL};
    char *argv[sizeof words / sizeof *words];
    memcpy(argv, words, sizeof words);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        harness_fail("pipe: %s", strerror(errno));
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t pid;
    const int error = posix_spawn(&pid, "/bin/sh", &actions, &attributes, argv, environ);
    if (error) {
        harness_fail("cannot start /bin/sh: %s", strerror(error));
    }
    waitpid(pid, NULL, 0);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
}

static const char *scratch_dir_under(const char *parent)
{
    const char *pattern = format_text("%s/leasefence-test.XXXXXX", parent);
    const size_t size = strlen(pattern) + 1;
    char *directory = memcpy(harness_alloc(size), pattern, size);
    if (!mkdtemp(directory)) {
        harness_fail("cannot make a directory in %s: %s", parent, strerror(errno));
    }
    remove_after_exit(directory);
    return directory;
}

const char *scratch_dir_on_disk(void)
{
    const char *parent = getenv("TMPDIR");
    return scratch_dir_under(parent && *parent ? parent : "/var/tmp");
}

const char *scratch_dir(void)
{
    struct statvfs shm;
    const bool roomy = access("/dev/shm", W_OK) == 0 && statvfs("/dev/shm", &shm) == 0 &&
                       (unsigned long long)shm.f_bavail * shm.f_frsize >= SHM_BYTES_NEEDED;
    return roomy ? scratch_dir_under("/dev/shm") : scratch_dir_on_disk();
}

const char *file_text(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        return "";
    }
    char *content = NULL;
    size_t room = 0;
    const char *text = getdelim(&content, &room, '\0', file) > 0 ? format_text("%s", content) : "";
    free(content);
    fclose(file);
    return text;
}

void file_set_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0) {
        harness_fail("cannot write %s: %s", path, strerror(errno));
    }
}

/* The kernel hands out no port that a socket is bound to, yet lets a server with SO_REUSEADDR bind
 * it by number while that socket does not listen. So the socket stays open. */
static void bind_for_good(struct sockaddr *address, socklen_t size)
{
    const int yes = 1;
    const int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
        bind(fd, address, size) != 0 || getsockname(fd, address, &size) != 0) {
        harness_fail("cannot reserve a port on %s: %s",
                     address->sa_family == AF_INET ? "127.0.0.1" : "::1", strerror(errno));
    }
}

int port_reserve(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    bind_for_good((struct sockaddr *)&address, sizeof address);
    return ntohs(address.sin_port);
}

int port_reserve_ipv6(void)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    bind_for_good((struct sockaddr *)&address, sizeof address);
    return ntohs(address.sin6_port);
}

static bool is_scrubbed(const char *name)
{
    return strcmp(name, "LEASEFENCE_TRANSPORT") != 0 &&
           fnmatch("@(AWS_*|ETCD_*|ETCDCTL_*|LEASEFENCE_*|*_PROXY|*_proxy)", name, FNM_EXTMATCH) ==
               0;
}

void environment_scrub(void)
{
    for (size_t i = 0; environ[i];) {
        const int length = (int)strcspn(environ[i], "=");
        const char *name = format_text("%.*s", length, environ[i]);
        if (environ[i][length] && is_scrubbed(name)) {
            unsetenv(name);
        } else {
            i++;
        }
    }
    /* True of every test, and a container may have nothing but FUSE or 9p for scratch files. */
    setenv("LEASEFENCE_SINGLE_HOST", "true", 1);
}

const char *test_transport(void)
{
    const char *transport = getenv("LEASEFENCE_TRANSPORT");
    return transport && *transport ? transport : "gateway";
}

bool test_on_grpc(void)
{
    return strcmp(test_transport(), "grpc") == 0;
}

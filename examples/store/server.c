/*
 * A network store that refuses stale lock holders: server DIRECTORY PORT [ADDRESS]
 *
 * Each key is guarded by the lock of the same name. Requests and replies are lines:
 *
 *     GET token key           OK value | STALE why | ERROR why
 *     PUT token key value     OK       | STALE why | ERROR why
 *
 * It listens on loopback unless told otherwise. It has no authentication, so whoever can connect
 * can raise a mark.
 */
#include <leasefence-guard.h>

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum {
    KEY_MAX = 200,
    LINE_SIZE = 4096,
    ENTER_TIMEOUT_MS = 5000
};

static lf_gate *gate;
static int values; /* the directory: a file for each key */

static bool load(const char *key, char value[LINE_SIZE])
{
    const int fd = openat(values, key, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return errno == ENOENT;
    }
    const ssize_t size = read(fd, value, LINE_SIZE);
    const int cause = size < 0 ? errno : EFBIG;
    close(fd);
    errno = cause;
    return size >= 0 && size < LINE_SIZE;
}

/* Holders of one token run side by side, so each thread has a draft of its own. */
static bool save(const char *key, const char *value)
{
    char draft[32];
    snprintf(draft, sizeof draft, ".draft-%d", gettid());
    const int fd = openat(values, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0) {
        return false;
    }
    const bool saved = dprintf(fd, "%s", value) >= 0 && fsync(fd) == 0 &&
                       renameat(values, draft, values, key) == 0 && fsync(values) == 0;
    close(fd);
    return saved;
}

/* `new_value` is NULL for a read. Reads pass the gate too: that is a new holder's claim. */
static void execute(int client, int64_t token, const char *key, const char *new_value)
{
    lf_gate_pass *pass = NULL;
    const int status = lf_gate_enter(gate, key, token, ENTER_TIMEOUT_MS, &pass);
    if (status != 0) {
        dprintf(client, "%s %s\n", status == LF_ESTALE ? "STALE" : "ERROR", lf_guard_last_error());
        return;
    }
    char value[LINE_SIZE] = "";
    const bool done = new_value ? save(key, new_value) : load(key, value);
    const int cause = errno;
    /* No network I/O inside the gate: a frozen client would keep its successor waiting. */
    lf_gate_leave(pass);

    if (done) {
        dprintf(client, "OK%s%s\n", new_value ? "" : " ", value);
    } else {
        dprintf(client, "ERROR %s\n", strerror(cause));
    }
}

static void answer(int client, char *line)
{
    const char *verb = strsep(&line, " ");
    const char *number = strsep(&line, " ");
    const char *key = strsep(&line, " ");
    if (!key || strcmp(verb, line ? "PUT" : "GET") != 0) {
        dprintf(client, "ERROR send GET token key, or PUT token key value\n");
        return;
    }
    char *end = NULL;
    errno = 0;
    const int64_t token = strtoll(number, &end, 10);
    if (errno || *end) {
        dprintf(client, "ERROR the token is no 64-bit number\n");
    } else if (strlen(key) > KEY_MAX || key[strspn(key, KEY_CHARACTERS)]) {
        dprintf(client, "ERROR a key is up to %d letters, digits, _ and -\n", KEY_MAX);
    } else {
        execute(client, token, key, line);
    }
}

static void *serve(void *argument)
{
    FILE *requests = argument;
    char line[LINE_SIZE];
    while (fgets(line, sizeof line, requests)) {
        char *end = strchr(line, '\n');
        if (!end) {
            dprintf(fileno(requests), "ERROR a request is a whole line, under %d bytes\n",
                    LINE_SIZE);
            break;
        }
        end -= end > line && end[-1] == '\r';
        *end = '\0';
        answer(fileno(requests), line);
    }
    fclose(requests);
    return NULL;
}

static _Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "server: %s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

static int listen_on(const char *host, const char *port)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *address = NULL;
    const int status = getaddrinfo(host, port, &hints, &address);
    if (status != 0) {
        die("bad address or port", gai_strerror(status));
    }
    const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
        die("cannot listen", strerror(errno));
    }
    freeaddrinfo(address);
    return fd;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        die("usage", "server DIRECTORY PORT [ADDRESS]");
    }
    if ((mkdir(argv[1], 0777) != 0 && errno != EEXIST) || chdir(argv[1]) != 0 ||
        (mkdir("values", 0777) != 0 && errno != EEXIST)) {
        die(argv[1], strerror(errno));
    }
    values = open("values", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (values < 0) {
        die("values", strerror(errno));
    }
    if (lf_gate_open("gate", &gate) != 0) {
        die(argv[1], lf_guard_last_error());
    }
    signal(SIGPIPE, SIG_IGN);
    const int listener = listen_on(argc == 4 ? argv[3] : "127.0.0.1", argv[2]);
    puts("listening");
    fflush(stdout);

    for (;;) {
        const int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        FILE *requests = client < 0 ? NULL : fdopen(client, "r");
        pthread_t thread;
        if (requests && pthread_create(&thread, NULL, serve, requests) == 0) {
            pthread_detach(thread);
            continue;
        }
        if (requests) {
            fclose(requests);
        } else if (client >= 0) {
            close(client);
        }
        sleep(1); /* short of descriptors or threads, until some client leaves */
    }
}

/*
 * Edits one key of the example store under its lock: client HOST PORT KEY
 *
 * It takes the lock, shows the value, and stores a line of standard input in its place. The
 * LEASEFENCE_* variables say where etcd is. Press Ctrl-Z at the prompt, let a second client take
 * over, and resume the first: the store refuses it, and it exits with 79.
 */
#include <leasefence.h>

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_STALE = 79,
    LINE_SIZE = 8192
};

static FILE *connect_to(const char *host, const char *port)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *addresses = NULL;
    const int status = getaddrinfo(host, port, &hints, &addresses);
    if (status != 0) {
        fprintf(stderr, "client: bad host or port: %s\n", gai_strerror(status));
        return NULL;
    }
    FILE *store = NULL;
    for (const struct addrinfo *at = addresses; at && !store; at = at->ai_next) {
        const int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && connect(fd, at->ai_addr, at->ai_addrlen) == 0) {
            store = fdopen(fd, "r");
        }
        if (fd >= 0 && !store) {
            close(fd);
        }
    }
    if (!store) {
        fprintf(stderr, "client: cannot reach the store: %s\n", strerror(errno));
    }
    freeaddrinfo(addresses);
    return store;
}

/* Shows the store's reply, and gives the exit status that it stands for. */
static int show_reply(FILE *store)
{
    char reply[LINE_SIZE];
    if (!fgets(reply, sizeof reply, store) || !strchr(reply, '\n')) {
        fputs("client: the store hung up\n", stderr);
        return EXIT_FAILURE;
    }
    fputs(reply, stdout);
    if (strncmp(reply, "OK", strlen("OK")) == 0) {
        return EXIT_SUCCESS;
    }
    return strncmp(reply, "STALE", strlen("STALE")) == 0 ? EXIT_STALE : EXIT_FAILURE;
}

/* Both requests carry the one token, so the write stands only if nobody came after the read. */
static int edit(FILE *store, const char *key, int64_t token)
{
    dprintf(fileno(store), "GET %" PRId64 " %s\n", token, key);
    int status = show_reply(store);
    if (status != EXIT_SUCCESS) {
        return status;
    }
    printf("new value, under token %" PRId64 ": ", token);
    fflush(stdout);
    char *value = NULL;
    size_t room = 0;
    const ssize_t size = getline(&value, &room, stdin);
    /* A line without its end may be half of what a failed producer meant to send. */
    if (size > 0 && strcspn(value, "\n") == (size_t)size - 1 && value[size - 1] == '\n') {
        dprintf(fileno(store), "PUT %" PRId64 " %s %s", token, key, value);
        status = show_reply(store);
    } else if (size > 0 || !feof(stdin)) {
        fputs("client: cannot read a whole line of text, so nothing is stored\n", stderr);
        status = EXIT_FAILURE;
    }
    free(value);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 4 || strpbrk(argv[3], " \n")) {
        fputs("usage: client HOST PORT KEY, where the key is one word\n", stderr);
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);
    FILE *store = connect_to(argv[1], argv[2]);
    if (!store) {
        return EXIT_FAILURE;
    }
    lf_config *config = NULL;
    lf_client *client = NULL;
    lf_lock *lock = NULL;
    int status = EXIT_FAILURE;
    if (lf_config_new(&config) == 0 && lf_config_load_env(config) == 0 &&
        lf_client_open(config, &client) == 0 && lf_lock_new(client, argv[3], &lock) == 0 &&
        lf_lock_acquire(lock, -1) == 0) {
        status = edit(store, argv[3], lf_lock_token(lock));
    } else {
        fprintf(stderr, "client: %s\n", lf_last_error());
    }
    lf_lock_free(lock);
    lf_client_close(client);
    lf_config_free(config);
    fclose(store);
    return status;
}

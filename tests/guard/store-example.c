/* The example store and its client, on real etcd. */
#include "common.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EXAMPLES TEST_BUILD_DIR "/examples/store"

static int port;

static void set_up(void)
{
    enter_new_directory();
    port = port_reserve();
}

static pid_t start_server(void)
{
    unlink("server.log");
    const pid_t pid = process_start(ARGV(EXAMPLES "/server", "store", format_text("%d", port)),
                                    &(struct process_options){.output = "server.log"});
    WAIT_UNTIL(strstr(file_text("server.log"), "listening"));
    return pid;
}

struct editor {
    pid_t pid;
    int keyboard;
    const char *screen;
};

/* Returns once the client holds the lock, has read the value, and waits for a new one. */
static struct editor start_editor(const struct cluster *cluster, const char *name)
{
    struct editor editor = {.screen = format_text("%s.log", name)};
    ck_assert_int_eq(mkfifo(name, 0600), 0);
    editor.keyboard = open(name, O_RDWR | O_CLOEXEC);
    const struct process_options options = {
        .output = editor.screen,
        .environment = ARGV(format_text("LEASEFENCE_ENDPOINTS=%s", cluster->endpoints),
                            "LEASEFENCE_TTL=3s", format_text("CLIENT=%s/client", EXAMPLES)),
    };
    const char *command = format_text("exec \"$CLIENT\" 127.0.0.1 %d motto <%s", port, name);
    editor.pid = process_start(ARGV("sh", "-c", command), &options);
    WAIT_UNTIL(strstr(file_text(editor.screen), "new value") || !process_alive(editor.pid));
    ck_assert_contains(file_text(editor.screen), "new value");
    return editor;
}

static int type(struct editor editor, const char *value)
{
    dprintf(editor.keyboard, "%s\n", value);
    return process_wait(editor.pid);
}

/* Sends these bytes on a new connection, and gives the first line of the reply. */
static const char *ask(const char *request)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)port),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    dprintf(fd, "%s", request);
    shutdown(fd, SHUT_WR);
    FILE *replies = fdopen(fd, "r");
    const char *reply = fgets(harness_alloc(4096), 4096, replies);
    fclose(replies);
    return reply;
}

START_TEST(a_frozen_client_cannot_overwrite_its_successor)
{
    const struct cluster *cluster = cluster_start(NULL);
    start_server();
    ck_assert_int_eq(type(start_editor(cluster, "first"), "festina lente"), 0);
    const struct editor frozen = start_editor(cluster, "frozen");
    process_freeze(frozen.pid);
    const struct editor successor = start_editor(cluster, "successor");
    ck_assert_contains(file_text(successor.screen), "OK festina lente\n");

    /* The successor has only read so far, and that is enough. */
    process_thaw(frozen.pid);
    ck_assert_int_eq(type(frozen, "too late"), 79);
    ck_assert_contains(file_text(frozen.screen), "STALE stale token");
    ck_assert_int_eq(type(successor, "carpe diem"), 0);
    ck_assert_str_eq(file_text("store/values/motto"), "carpe diem");
}
END_TEST

START_TEST(marks_and_values_survive_a_kill)
{
    const pid_t server = start_server();
    ck_assert_str_eq(ask("PUT 5 key two words\r\n"), "OK\n");
    ck_assert_str_eq(ask("GET 9 key\n"), "OK two words\n");
    process_kill(server);
    start_server();
    ck_assert_contains(ask("PUT 5 key late\n"), "STALE stale token 5");
    ck_assert_str_eq(ask("GET 9 key\n"), "OK two words\n");
}
END_TEST

START_TEST(malformed_requests_are_refused)
{
    start_server();
    ck_assert_contains(ask("\n"), "ERROR send GET");
    ck_assert_contains(ask("PUT 5 key\n"), "ERROR send GET");
    ck_assert_contains(ask("GET five key\n"), "ERROR the token");
    ck_assert_contains(ask("GET 9223372036854775808 key\n"), "ERROR the token");
    ck_assert_contains(ask("GET 0 key\n"), "tokens start at 1");
    ck_assert_contains(ask("PUT 5 ../key value\n"), "ERROR a key is");
    ck_assert_contains(ask("PUT 5 key cut sho"), "ERROR a request is a whole line");
    ck_assert_str_eq(ask("GET 1 key\n"), "OK \n");
}
END_TEST

int main(void)
{
    TCase *tests = test_case("store");
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, a_frozen_client_cannot_overwrite_its_successor);
    tcase_add_test(tests, marks_and_values_survive_a_kill);
    tcase_add_test(tests, malformed_requests_are_refused);
    return test_run();
}

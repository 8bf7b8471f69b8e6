/* `leasefence s3`, and the recipes of docs/fencing-s3.md as they stand there. */
#include "s3-suite.h"
#include "schema.h"

#include <stdlib.h>
#include <unistd.h>

#define MANUAL TEST_SOURCE_DIR "/docs/fencing-s3.md"

static void start(void)
{
    bucket_start();
    ck_assert_int_eq(chdir(scratch_dir()), 0);
    setenv("PATH", format_text(TEST_BUILD_DIR "/tools:%s", getenv("PATH")), 1);
    setenv("URL", url_of("stock"), 1);
}

static const char *shell(const char *script)
{
    return process_run(ARGV("sh", "-ec", script), NULL);
}

static void assert_exits(int expected, const char *message, const char *script)
{
    int status;
    const char *output = process_run(ARGV("sh", "-ec", script), &status);
    ck_assert_msg(status == expected, "%s gave %d: %.1500s", script, status, output);
    ck_assert_contains(output, message);
}

static void hold_token(const char *token)
{
    setenv("LEASEFENCE_LOCK", "sale", 1);
    setenv("LEASEFENCE_TOKEN", token, 1);
}

START_TEST(the_recipes_work)
{
    const struct cluster *cluster = cluster_start(NULL);
    setenv("LEASEFENCE_ENDPOINTS", cluster->endpoints, 1);
    setenv("LEASEFENCE_CONNECT_TIMEOUT", "30s", 1);
    setenv("AWS_REGION", "us-east-1", 1);
    s3_plain(&server, "PUT", "shop", "");

    const char *job = manual_block(TEST_SOURCE_DIR "/docs/fencing.md", "An S3 object", 0);
    file_set_text("job.sh", job);
    ck_assert_str_eq(shell(manual_block(MANUAL, "The S3 guard", 0)), "500\n");
    shell("leasefence run sale -- sh job.sh");
    s3_plain(&server, "PUT", "shop/prices.csv", "tea,3\n");
    ck_assert_str_eq(
        shell(format_text("%s\n%s", manual_block(MANUAL, "Reading without leasefence", 0),
                          manual_block(MANUAL, "An object that exists already", 0))),
        "499\n");
    ck_assert_str_eq(shell("leasefence s3 read s3://shop/guarded/prices.csv"), "tea,3\n");

    ck_assert_str_eq(shell("leasefence s3 highest s3://shop"),
                     shell("leasefence s3 mark s3://shop/guarded/prices.csv"));
    hold_token("1");
    assert_exits(79, "stale", job);
}
END_TEST

START_TEST(each_action_has_its_exit_status)
{
    assert_exits(1, "no mark", "leasefence s3 mark $URL");
    assert_exits(1, "does not exist", "leasefence s3 read $URL");
    assert_exits(64, "no token", "leasefence s3 delete $URL");
    assert_exits(64, "no token", "leasefence s3 read --lock sale $URL");
    assert_exits(64, "NoSuchBucket", "leasefence s3 read s3://missing/stock");
    assert_exits(77, "SignatureDoesNotMatch", "AWS_SECRET_ACCESS_KEY=no leasefence s3 mark $URL");
    hold_token("5");
    ck_assert_str_eq(shell("echo one >input; leasefence s3 write $URL <input; "
                           "leasefence s3 read $URL"),
                     "one\n");
    assert_exits(64, "s3 write s3://BUCKET/KEY --", "echo cut | leasefence s3 write $URL");
    assert_exits(3, "nothing is written", "leasefence s3 write $URL -- sh -c 'echo cut; exit 3'");
    assert_exits(74, "No space", "leasefence s3 read $URL >/dev/full");
    assert_exits(79, "guarded by lock", "leasefence s3 claim --lock other $URL");
    ck_assert_str_eq(shell("leasefence s3 read --token 9 $URL"), "one\n");
    assert_exits(79, "seen token 9", "leasefence s3 read $URL");
    assert_exits(79, "seen token 9", "leasefence s3 delete $URL");

    hold_token("0");
    ck_assert_str_eq(shell("leasefence s3 read $URL; leasefence s3 reset $URL"), "one\n");
    hold_token("2");
    ck_assert_str_eq(shell("echo two | leasefence s3 write --trust-pipe $URL; "
                           "leasefence s3 read $URL; leasefence s3 delete $URL; "
                           "leasefence s3 mark $URL"),
                     "two\n2\n");
    assert_exits(1, "deleted", "leasefence s3 read $URL");
    ck_assert_str_eq(shell("leasefence s3 write $URL -- find /proc/self/fd -lname 'socket:*'; "
                           "leasefence s3 read $URL"),
                     shell("find /proc/self/fd -lname 'socket:*'"));
}
END_TEST

START_TEST(tls_needs_a_trusted_certificate)
{
    ck_assert(s3_server_start(true, &server));
    start();
    hold_token("5");
    s3_use_endpoint(format_text("127.0.0.1:%d", server.port));
    assert_exits(64, "AWS_CA_BUNDLE", "leasefence s3 claim $URL");
    setenv("AWS_CA_BUNDLE", server.certificate, 1);
    ck_assert_str_eq(shell("leasefence s3 write $URL -- echo one; leasefence s3 read $URL"),
                     "one\n");
}
END_TEST

void add_command_tests(void)
{
    TCase *tests = test_case("command");
    tcase_add_checked_fixture(tests, start, NULL);
    tcase_add_test(tests, the_recipes_work);
    tcase_add_test(tests, each_action_has_its_exit_status);
    tcase_add_test(tests, tls_needs_a_trusted_certificate);
}

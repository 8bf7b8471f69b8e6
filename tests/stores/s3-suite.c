#include "s3-suite.h"

#include <string.h>
#include <unistd.h>

struct s3_server server;
const char *bucket;

void bucket_start(void)
{
    bucket = format_text("test-%d-%lld", (int)getpid(), (long long)now_ms());
    s3_plain(&server, "PUT", bucket, "");
    s3_use_endpoint(server.endpoint);
}

const char *url_of(const char *key)
{
    return format_text("s3://%s/%s", bucket, key);
}

lf_s3 *open_store(const char *endpoint)
{
    lf_s3 **s3 = harness_alloc(sizeof(lf_s3 *)); /* so that a test need not close it */
    assert_ok(lf_s3_open(ARGV(format_text("AWS_ENDPOINT_URL=%s", endpoint),
                              format_text("AWS_ACCESS_KEY_ID=%s", S3_KEY_ID),
                              format_text("AWS_SECRET_ACCESS_KEY=%s", S3_SECRET)),
                         s3));
    return *s3;
}

const char *data_path(const char *key)
{
    const char *path = format_text("%s/%s", bucket, key);
    const char *name = strstr(s3_plain(&server, "GET", path, NULL), "\ndata ") + strlen("\ndata ");
    return format_text("%s.leasefence/%.*s", path, (int)strcspn(name, "\n"), name);
}

void assert_code_at(int result, int code, const char *text, const char *file, int line)
{
    ck_assert_msg(result == code, "%s:%d: %d instead of %d: %.1500s", file, line, result, code,
                  lf_s3_last_error());
    assert_contains_at(lf_s3_last_error(), text, file, line);
}

int main(void)
{
    environment_scrub();
    add_bad_server_tests();
    if (s3_server_start(false, &server)) {
        add_conformance();
        add_object_tests();
        add_command_tests();
    }
    return test_run();
}

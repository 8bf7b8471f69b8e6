/* Settings that name files or hold secrets. No etcd takes part. */
#include "api/config.h"
#include "harness/harness.h"
#include "util/error.h"

#include <unistd.h>

#define PEM(kind) "-----BEGIN " kind "-----\r\nAAAA\r\n-----END " kind "-----\r\n"

static lf_config *config;
static struct settings settings;

static void begin(void)
{
    ck_assert_int_eq(lf_config_new(&config), 0);
}

static void end(void)
{
    lfi_settings_clear(&settings);
    lf_config_free(config);
}

static void set(const char *key, const char *value)
{
    ck_assert_int_eq(lf_config_set(config, key, value), 0);
}

static const char *set_file(const char *key, const char *content)
{
    const char *path = format_text("%s/%s", scratch_dir(), key);
    file_set_text(path, content);
    set(key, path);
    return path;
}

static const struct settings *resolved(void)
{
    lfi_settings_clear(&settings);
    ck_assert_msg(lfi_settings_resolve(config, &settings) == 0, "%s", lfi_error_text());
    return &settings;
}

static const char *refusal(void)
{
    struct settings unused;
    ck_assert_int_eq(lfi_settings_resolve(config, &unused), LF_EINVAL);
    ck_assert_ptr_null(strstr(lfi_error_text(), "hunter2"));
    return lfi_error_text();
}

/* A new key, and then its certificate. */
static const char *new_pair(void)
{
    const char *path = format_text("%s/pair", scratch_dir());
    process_run(ARGV("openssl", "req", "-config", "/dev/null", "-x509", "-newkey", "ec", "-pkeyopt",
                     "ec_paramgen_curve:P-256", "-noenc", "-subj", "/O=test", "-keyout", path,
                     "-out", path),
                NULL);
    return file_text(path);
}

START_TEST(a_password_file_loses_only_its_line_end)
{
    set("user", "app");
    const char *path = set_file("password-file", "");
    for (const char *const *end = ARGV("", "\n", "\r\n", "\n\n", "\r\n \t\r\n\r\n"); *end; end++) {
        file_set_text(path, format_text(" pass: word %s", *end));
        ck_assert_str_eq(resolved()->password, " pass: word ");
    }
}
END_TEST

START_TEST(a_pipe_serves_every_client_of_the_config)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(write(ends[1], "secret\n", 7), 7);
    close(ends[1]);
    set("user", "app");
    set("password-file", format_text("/dev/fd/%d", ends[0]));
    ck_assert_str_eq(resolved()->password, "secret");
    ck_assert_str_eq(resolved()->password, "secret");
}
END_TEST

START_TEST(the_later_password_wins_and_etcdctls_comes_last)
{
    setenv("ETCDCTL_USER", "app", 1);
    setenv("ETCDCTL_PASSWORD", "from:variable", 1);
    ck_assert_int_eq(lf_config_load_env(config), 0);
    ck_assert_str_eq(resolved()->password, "from:variable");
    set("user", "app:in:line");
    ck_assert_str_eq(resolved()->password, "in:line");
    ck_assert_str_eq(settings.user, "app");
    set_file("password-file", "from file");
    ck_assert_str_eq(resolved()->password, "from file");
    set("user", "app:again");
    ck_assert_str_eq(resolved()->password, "again");
}
END_TEST

START_TEST(user_and_password_go_together)
{
    set("user", "root:hunter2");
    set("user", "app");
    ck_assert_contains(refusal(), "user \"app\" has no password");
    set("user", "");
    set_file("password-file", "hunter2");
    ck_assert_contains(refusal(), "without user");
}
END_TEST

START_TEST(a_bad_password_file_is_named_with_the_cause)
{
    set("user", "app");
    const char *path = set_file("password-file", "\n");
    ck_assert_contains(refusal(), format_text("password-file: cannot use %s: it is empty", path));
    file_set_text(path, "hunter2\nsecond\n");
    ck_assert_contains(refusal(), "more than one line");
    file_set_text(path, format_text("%4097s", "hunter2"));
    ck_assert_contains(refusal(), "the limit is 4096");
    set("password-file", "/dev/zero");
    ck_assert_contains(refusal(), "too large");
    set("password-file", scratch_dir());
    ck_assert_contains(refusal(), "Is a directory");
    set("password-file", format_text("%s.missing", path));
    ck_assert_contains(refusal(), ".missing: No such file");
}
END_TEST

START_TEST(certificates_turn_tls_on_and_contradict_http)
{
    set_file("cacert", "A comment\n" PEM("CERTIFICATE"));
    set("endpoints", "a:1");
    ck_assert(resolved()->endpoints[0].tls);
    ck_assert_str_eq(settings.cacert, "A comment\n" PEM("CERTIFICATE"));
    set("endpoints", "a:1,HTTP://b");
    ck_assert_contains(refusal(), "write https://b:2379, or unset cacert");

    set("cacert", "");
    set("key", set_file("cert", new_pair()));
    ck_assert_contains(refusal(), "or unset cert");
    set("endpoints", "a:1");
    ck_assert(resolved()->endpoints[0].tls);
}
END_TEST

static int load_insecure_transport(const char *value)
{
    setenv("ETCDCTL_INSECURE_TRANSPORT", value, 1);
    return lf_config_load_env(config);
}

START_TEST(etcdctls_variable_turns_tls_on)
{
    for (const char *const *value = ARGV("true", "T", "1", ""); *value; value++) {
        ck_assert_int_eq(load_insecure_transport(*value), 0);
        ck_assert(!resolved()->endpoints[0].tls);
    }
    for (const char *const *value = ARGV("false", "FALSE", "f", "0"); *value; value++) {
        ck_assert_int_eq(load_insecure_transport(*value), 0);
        ck_assert(resolved()->endpoints[0].tls);
    }
    set("endpoints", "http://a:1");
    ck_assert_contains(refusal(), "write https://a:1, or unset ETCDCTL_INSECURE_TRANSPORT");
    ck_assert_int_eq(load_insecure_transport("no"), LF_EINVAL);
    ck_assert_contains(lfi_error_text(), "ETCDCTL_INSECURE_TRANSPORT: \"no\"");
}
END_TEST

START_TEST(a_password_leaves_this_host_in_clear_only_to_http)
{
    set("user", "app:hunter2");
    for (const char *const *remote =
             ARGV("etcd1:1", "192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.127]:1",
                  "127.0.0.1.example:1", "localhost.example:1", "[fe80::1%25lo]:1");
         *remote; remote++) {
        set("endpoints", format_text("http://b:1,localhost,%s", *remote));
        ck_assert_contains(refusal(), format_text("in clear to %s: write https://", *remote));
        ck_assert_contains(lfi_error_text(), "or http://");
        set("endpoints", format_text("http://%s", *remote));
        ck_assert(!resolved()->endpoints[0].tls);
        set("endpoints", format_text("%s,https://b:1", *remote));
        ck_assert(resolved()->endpoints[0].tls);
    }
    set("endpoints", "LocalHost:1,127.0.0.1,127.8.9.1:1,[::1]:1,[::ffff:127.0.0.1],0.0.0.0,[::]");
    ck_assert(!resolved()->endpoints[0].tls);

    set("endpoints", "etcd1");
    set("user", "app");
    set_file("password-file", "hunter2");
    ck_assert_contains(refusal(), "in clear");
}
END_TEST

START_TEST(files_of_the_wrong_kind_are_named)
{
    const char *cert = set_file("cert", PEM("CERTIFICATE"));
    ck_assert_contains(refusal(), "cert is set without key");
    const char *key = set_file("key", PEM("CERTIFICATE"));
    ck_assert_contains(refusal(), format_text("key: cannot use %s: it holds no private key", key));
    file_set_text(key, PEM("ENCRYPTED PRIVATE KEY"));
    ck_assert_contains(refusal(), "encrypted");
    file_set_text(cert, "-----BEGIN CERTIFICATE-----\nhunter2, cut short");
    ck_assert_contains(refusal(),
                       format_text("cert: cannot use %s: a PEM block is cut short", cert));
    file_set_text(cert, PEM("PRIVATE KEY"));
    ck_assert_contains(refusal(), "it holds no certificate");
    set("cert", "/proc/self/cmdline");
    ck_assert_contains(refusal(), "binary");
    set("cert", "");
    ck_assert_contains(refusal(), "key is set without cert");
}
END_TEST

START_TEST(pem_comes_from_memory_too)
{
    const char *pair = new_pair();
    set("cert", "/no/such/file");
    for (const char *const *key = ARGV("cacert", "cert", "key"); *key; key++) {
        ck_assert_int_eq(lf_config_set_pem(config, *key, pair), 0);
        ck_assert_int_eq(lf_config_set_pem(config, *key, "hunter2"), LF_EINVAL);
        ck_assert_ptr_null(lf_config_get(config, *key));
    }
    ck_assert_int_eq(lf_config_set_pem(config, "user", pair), LF_EINVAL);
    ck_assert(resolved()->endpoints[0].tls);
    ck_assert_str_eq(settings.cacert, pair);
    ck_assert_str_eq(settings.key, pair);
    set_file("key", new_pair());
    ck_assert_contains(refusal(), "not a pair");
}
END_TEST

START_TEST(beside_etcdctls_password_a_colon_is_part_of_the_name)
{
    setenv("ETCDCTL_USER", "system:app", 1);
    setenv("ETCDCTL_PASSWORD", "secret", 1);
    ck_assert_int_eq(lf_config_load_env(config), 0);
    ck_assert_str_eq(resolved()->user, "system:app");
    ck_assert_str_eq(settings.password, "secret");
    ck_assert_str_eq(lf_config_get(config, "user"), "system");
    set("user", "other");
    ck_assert_str_eq(resolved()->user, "other");
}
END_TEST

int main(void)
{
    TCase *tests = test_case("credentials");
    tcase_add_checked_fixture(tests, begin, end);
    tcase_add_test(tests, a_password_file_loses_only_its_line_end);
    tcase_add_test(tests, a_pipe_serves_every_client_of_the_config);
    tcase_add_test(tests, the_later_password_wins_and_etcdctls_comes_last);
    tcase_add_test(tests, user_and_password_go_together);
    tcase_add_test(tests, a_bad_password_file_is_named_with_the_cause);
    tcase_add_test(tests, certificates_turn_tls_on_and_contradict_http);
    tcase_add_test(tests, etcdctls_variable_turns_tls_on);
    tcase_add_test(tests, a_password_leaves_this_host_in_clear_only_to_http);
    tcase_add_test(tests, files_of_the_wrong_kind_are_named);
    tcase_add_test(tests, pem_comes_from_memory_too);
    tcase_add_test(tests, beside_etcdctls_password_a_colon_is_part_of_the_name);
    return test_run();
}

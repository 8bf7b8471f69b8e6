/* Values of single settings, the environment, and the manual's table. No etcd takes part. */
#include "api/endpoints.h"
#include "api/setting.h"
#include "harness/harness.h"
#include "util/error.h"

#include <limits.h>
#include <unistd.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static lf_config *config;

static void make_config(void)
{
    unsetenv("LEASEFENCE_TRANSPORT");
    ck_assert_int_eq(lf_config_new(&config), 0);
}

static void free_config(void)
{
    lf_config_free(config);
}

static void set(const char *key, const char *value)
{
    ck_assert_msg(lf_config_set(config, key, value) == 0, "%s", lfi_error_text());
}

static const char *repeat(const char *part, int times)
{
    char *text = harness_alloc(strlen(part) * (size_t)times + 1);
    for (char *at = text; times > 0; times--) {
        at = stpcpy(at, part);
    }
    return text;
}

static const struct {
    const char *text;
    int64_t ms;
} durations[] = {
    {"500ms", 500},
    {"10s", 10000},
    {"2m", 120000},
    {"1h", 3600000},
    {"1m30s", 90000},
    {"7", 7000},
    {"0", 0},
    {"1.5s", 1500},
    {"0.25", 250},
    {".5m", 30000},
    {" 3 s\n", 3000},
    {"1m 30s", 90000},
    {"0.0001", 1},
    {"010", 10000},
    {"8760h", 31536000000},
    {"1d", 86400000},
    {"1min", 60000},
    {"10S", 10000},
    {"1 h", 3600000},
    {"10sec", 10000},
    {"5MS", 5},
    {"1 Hour 30 minutes", 5400000},
    {"2w", 1209600000},
};

START_TEST(durations_are_read_exactly)
{
    int64_t ms = -1;
    ck_assert_int_eq(lf_parse_duration(durations[_i].text, &ms), 0);
    ck_assert_int_eq(ms, durations[_i].ms);
}
END_TEST

static const char *const bad_durations[] = {
    "",
    " ",
    "s",
    "-1",
    "+1",
    "1x",
    "1month",
    "99999999999999w",
    "1m30",
    "1,5s",
    "1..5",
    "1e3",
    "0x1",
    "nan",
    "1 2",
    "1M",
    ".",
    "8761h",
    "99999999999999999999999999h",
};

START_TEST(malformed_durations_are_quoted)
{
    int64_t ms = -1;
    ck_assert_int_eq(lf_parse_duration(bad_durations[_i], &ms), LF_EINVAL);
    ck_assert_int_eq(ms, -1);
    ck_assert_contains(lfi_error_text(), format_text("\"%s\"", bad_durations[_i]));
}
END_TEST

static const struct {
    const char *typed;
    const char *meant;
} endpoint_lists[] = {
    {"etcd1:2479", "http://etcd1:2479"},
    {"etcd1", "http://etcd1:2379"},
    {"http://10.0.0.7:80/", "http://10.0.0.7:80"},
    {"HTTPS://etcd1:443", "https://etcd1:443"},
    {"https://etcd_1.example.", "https://etcd_1.example.:2379"},
    {"[::1]", "http://[::1]:2379"},
    {"https://[fd00::7]:1/", "https://[fd00::7]:1"},
    {"[fe80::1%eth0]:5", "http://[fe80::1%25eth0]:5"},
    {" a:1 ,\tHttps://b:2 , http://c:3,\n", "https://a:1https://b:2http://c:3"},
    {"a:1,http://b:2", "http://a:1http://b:2"},
    {":2479", "http://localhost:2479"},
    {"https://:2479", "https://localhost:2479"},
    {"http://a:1/v3", "http://a:1"},
    {"\"a:1\",\"b:2\"", "http://a:1http://b:2"},
    {"unix:///run/etcd@1.sock", "http:///run/etcd@1.sock"},
    {"unix:/run/a,unixs:///run/b", "https:///run/ahttps:///run/b"},
    {"unix://etcd:1,unix:etcd.sock", "http:///dev/etcd:1http:///dev/etcd.sock"},
    {"unix:2379", "http://unix:2379"},
};

START_TEST(endpoints_are_taken_as_people_type_them)
{
    ck_assert_int_eq(chdir("/dev"), 0);
    set("endpoints", endpoint_lists[_i].typed);
    struct settings settings;
    ck_assert_int_eq(lfi_settings_resolve(config, &settings), 0);
    const char *urls = "";
    for (size_t i = 0; i < settings.endpoint_count; i++) {
        urls = format_text("%s%s://%s", urls, settings.endpoints[i].tls ? "https" : "http",
                           settings.endpoints[i].address);
    }
    ck_assert_str_eq(urls, endpoint_lists[_i].meant);
    lfi_settings_clear(&settings);
}
END_TEST

static const struct {
    const char *key;
    const char *value;
    const char *cause;
} refusals[] = {
    {"endpoints", "", "empty"},
    {"endpoints", ",", "empty"},
    {"endpoints", "a:1,,b:2", "empty"},
    {"endpoints", "a:1 b:2", "commas"},
    {"endpoints", "a:0", "port"},
    {"endpoints", "a:65536", "port"},
    {"endpoints", "a:port", "port"},
    {"endpoints", "a:", "port"},
    {"endpoints", "2379", "host"},
    {"endpoints", "http://", "host"},
    {"endpoints", "host%2531", "host is malformed"},
    {"endpoints", "::1", "brackets"},
    {"endpoints", "fd00::7", "IPv6"},
    {"endpoints", "[::1:2379", "not an endpoint"},
    {"endpoints", "a\r\nHost: b", "not an endpoint"},
    {"endpoints", "dns:///etcd:1", "write host:port"},
    {"endpoints", "unix://", "no path"},
    {"endpoints", "unix:@etcd", "no path"},
    {"endpoints", "/run/etcd.sock", "unix:///path"},
    {"discover", "maybe", "neither true nor false"},
    {"endpoints", "http://a:1/?password=hunter2", "query"},
    {"endpoints", "https://root:hunter2@a:1", "credentials"},
    {"endpoints", "root:hunter2,more@a:1", "credentials"},
    {"ttl", "0", "above 0"},
    {"ttl", "25h", "24h"},
    {"ttl", "soon", "not a duration"},
    {"connect-timeout", "61m", "1h"},
    {"transport", "rest", "auto, gateway or grpc"},
    {"key", "-----BEGIN PRIVATE KEY-----hunter2", "path"},
    {"user", ":hunter2", "name is empty"},
};

START_TEST(a_refusal_names_key_and_cause_and_changes_nothing)
{
    const char *before = lf_config_get(config, refusals[_i].key);
    ck_assert_int_eq(lf_config_set(config, refusals[_i].key, refusals[_i].value), LF_EINVAL);
    ck_assert_contains(lfi_error_text(), format_text("%s: ", refusals[_i].key));
    ck_assert_contains(lfi_error_text(), refusals[_i].cause);
    ck_assert_ptr_null(strstr(lfi_error_text(), "hunter2"));
    ck_assert_pstr_eq(lf_config_get(config, refusals[_i].key), before);
}
END_TEST

START_TEST(an_unknown_key_is_answered_with_the_known_ones)
{
    ck_assert_int_eq(lf_config_set(config, "user=root:hunter2", ""), LF_EINVAL);
    ck_assert_contains(lfi_error_text(), "endpoints, ttl, connect-timeout");
    ck_assert_ptr_null(strstr(lfi_error_text(), "hunter2"));
    ck_assert_ptr_null(lf_config_get(config, "endpoint"));
    ck_assert_int_eq(lf_config_set(config, "ttl", NULL), LF_EINVAL);
    ck_assert_int_eq(lf_config_set(NULL, "ttl", "1"), LF_EINVAL);
    ck_assert_int_eq(lf_config_set_log(config, (lf_log_level)0, NULL, NULL), LF_EINVAL);
}
END_TEST

START_TEST(limits_are_exact)
{
    const struct {
        const char *key;
        const char *start;
        const char *part;
        int most;
    } limits[] = {{"endpoints", "", "a:1,", 16},
                  {"label", "", "x", 256},
                  {"user", "", "x", 256},
                  {"user", "name:", "x", 4096},
                  {"cacert", "", "x", PATH_MAX - 1}};
    for (int i = 0; i < COUNT(limits); i++) {
        const char *most =
            format_text("%s%s", limits[i].start, repeat(limits[i].part, limits[i].most));
        set(limits[i].key, most);
        ck_assert_int_eq(
            lf_config_set(config, limits[i].key, format_text("%s%s", most, limits[i].part)),
            LF_EINVAL);
        ck_assert_contains(lfi_error_text(), format_text("limit is %d", limits[i].most));
    }
}
END_TEST

START_TEST(defaults_resolve_and_the_ttl_rounds_up)
{
    struct settings settings;
    ck_assert_int_eq(lfi_settings_resolve(config, &settings), 0);
    ck_assert_str_eq(settings.endpoints[0].address, "127.0.0.1:2379");
    ck_assert_int_eq(settings.ttl_s, 10);
    ck_assert_int_eq(settings.connect_timeout_ms, 5000);
    ck_assert_int_eq(settings.transport, TRANSPORT_AUTO);
    ck_assert_str_eq(settings.label, "");
    ck_assert_ptr_null(settings.user);
    lfi_settings_clear(&settings);

    set("ttl", "2001ms");
    ck_assert_int_eq(lfi_settings_resolve(config, &settings), 0);
    ck_assert_int_eq(settings.ttl_s, 3);
    lfi_settings_clear(&settings);
}
END_TEST

START_TEST(grpc_can_be_chosen_only_if_it_is_built)
{
#ifdef HAVE_GRPC
    set("transport", "gRPC");
#else
    ck_assert_int_eq(lf_config_set(config, "transport", "grpc"), LF_EINVAL);
    ck_assert_contains(lfi_error_text(), "--with-grpc");
#endif
}
END_TEST

START_TEST(own_variables_beat_etcdctls_unless_they_are_empty)
{
    setenv("LEASEFENCE_ENDPOINTS", "own:1", 1);
    setenv("ETCDCTL_ENDPOINTS", "unix://ignored", 1);
    setenv("LEASEFENCE_CONNECT_TIMEOUT", "", 1);
    setenv("ETCDCTL_DIAL_TIMEOUT", "1m0s", 1);
    setenv("ETCDCTL_USER", "root:hunter2", 1);
    setenv("LEASEFENCE_TTL", "", 1);
    ck_assert_int_eq(lf_config_load_env(config), 0);
    ck_assert_str_eq(lf_config_get(config, "endpoints"), "own:1");
    ck_assert_str_eq(lf_config_get(config, "connect-timeout"), "1m0s");
    ck_assert_str_eq(lf_config_get(config, "user"), "root");
    ck_assert_str_eq(lf_config_get(config, "ttl"), "10s");
    set("user", "");
    ck_assert_ptr_null(lf_config_get(config, "user"));
}
END_TEST

START_TEST(a_bad_variable_is_named_and_none_is_taken)
{
    setenv("LEASEFENCE_TTL", "3s", 1);
    setenv("ETCDCTL_DIAL_TIMEOUT", "never", 1);
    ck_assert_int_eq(lf_config_load_env(config), LF_EINVAL);
    ck_assert_contains(lfi_error_text(), "ETCDCTL_DIAL_TIMEOUT: \"never\"");
    ck_assert_str_eq(lf_config_get(config, "ttl"), "10s");
}
END_TEST

static const struct {
    const char *given;
    const char *advertised;
    const char *objection; /* with a password; NULL for none */
} advertisements[] = {
    {"127.0.0.1:1", "http://localhost:2", NULL},
    {"127.0.0.1:1", "https://b:2", NULL},
    {"127.0.0.1:1", "http://b:2", "in clear"},
    {"http://127.0.0.1:1", "http://b:2", "in clear"},
    {"unix:///run/etcd", "http://b:2", "in clear"},
    {"http://a:1", "http://b:2", NULL},
    {"http://a:1,https://c:1", "http://b:2", "no TLS"},
    {"https://a:1", "http://127.0.0.1:2", "no TLS"},
    {"https://a:1", "https://b:2", NULL},
    {"http://a:1", "unix:///run/etcd", "no URL"},
    {"127.0.0.1:1", "http://localhost:2@b:2", "no URL"},
};

START_TEST(an_advertised_address_gets_no_less_protection_than_the_given_ones)
{
    struct conn_settings given = {.password = (char[]){"secret"}};
    ck_assert_int_eq(lfi_endpoints_parse(advertisements[_i].given,
                                         (struct endpoint_policy){.sends_password = true},
                                         given.endpoints, &given.endpoint_count),
                     0);
    struct endpoint found;
    const char *objection =
        lfi_endpoint_parse_advertised(bytes_of(advertisements[_i].advertised), &given, &found);
    if (advertisements[_i].objection) {
        ck_assert_contains(objection, advertisements[_i].objection);
    } else {
        ck_assert_pstr_eq(objection, NULL);
        lfi_endpoints_clear(&found, 1);
    }
    lfi_endpoints_clear(given.endpoints, given.endpoint_count);
}
END_TEST

START_TEST(discovery_by_dns_does_not_fall_back_to_this_host)
{
    setenv("ETCDCTL_DISCOVERY_SRV", "example.org", 1);
    ck_assert_int_eq(lf_config_load_env(config), 0);
    struct settings settings;
    ck_assert_int_eq(lfi_settings_resolve(config, &settings), LF_EINVAL);
    ck_assert_contains(lfi_error_text(), "set endpoints");
    set("endpoints", "a:1");
    set("discover", "True");
    ck_assert_int_eq(lfi_settings_resolve(config, &settings), 0);
    ck_assert(settings.discover);
    lfi_settings_clear(&settings);
}
END_TEST

static void *flip_user(void *unused)
{
    for (int i = 0; i < 2000; i++) {
        lf_config_set(config, "user", i % 2 ? "ann:ann" : "bob:bob");
    }
    return unused;
}

START_TEST(a_resolve_never_sees_half_a_change)
{
    set("user", "ann:ann");
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, flip_user, NULL), 0);
    for (int i = 0; i < 500; i++) {
        struct settings settings;
        ck_assert_int_eq(lfi_settings_resolve(config, &settings), 0);
        ck_assert_str_eq(settings.user, settings.password);
        lfi_settings_clear(&settings);
    }
    pthread_join(thread, NULL);
}
END_TEST

static const char *cell(const char *code)
{
    return code ? format_text(" `%s` |", code) : " |";
}

START_TEST(the_manual_shows_the_table_as_it_is)
{
    const char *rows = "|---|---|---|---|---|\n";
    size_t index = 0;
    for (; lf_setting_key(index); index++) {
        rows =
            format_text("%s|%s%s%s%s %s |\n", rows, cell(lf_setting_key(index)),
                        cell(lf_setting_variable(index)),
                        cell(lfi_setting((enum setting_id)index)->etcdctl_variable),
                        cell(lf_config_get(config, lf_setting_key(index))), lf_setting_help(index));
    }
    ck_assert_uint_eq(index, SETTING_COUNT);
    ck_assert_msg(strstr(file_text(TEST_SOURCE_DIR "/docs/settings.md"), format_text("%s\n", rows)),
                  "docs/settings.md lacks these rows:\n%s", rows);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("settings");
    tcase_add_checked_fixture(tests, make_config, free_config);
    tcase_add_loop_test(tests, durations_are_read_exactly, 0, COUNT(durations));
    tcase_add_loop_test(tests, malformed_durations_are_quoted, 0, COUNT(bad_durations));
    tcase_add_loop_test(tests, endpoints_are_taken_as_people_type_them, 0, COUNT(endpoint_lists));
    tcase_add_loop_test(tests, a_refusal_names_key_and_cause_and_changes_nothing, 0,
                        COUNT(refusals));
    tcase_add_test(tests, an_unknown_key_is_answered_with_the_known_ones);
    tcase_add_test(tests, limits_are_exact);
    tcase_add_test(tests, defaults_resolve_and_the_ttl_rounds_up);
    tcase_add_test(tests, grpc_can_be_chosen_only_if_it_is_built);
    tcase_add_test(tests, own_variables_beat_etcdctls_unless_they_are_empty);
    tcase_add_test(tests, a_bad_variable_is_named_and_none_is_taken);
    tcase_add_loop_test(tests, an_advertised_address_gets_no_less_protection_than_the_given_ones, 0,
                        COUNT(advertisements));
    tcase_add_test(tests, discovery_by_dns_does_not_fall_back_to_this_host);
    tcase_add_test(tests, a_resolve_never_sees_half_a_change);
    tcase_add_test(tests, the_manual_shows_the_table_as_it_is);
    return test_run();
}

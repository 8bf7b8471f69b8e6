/* The input is lines of key=value. For a setting that names a file, the value is the file's
 * content, with | for a newline. */
#include "api/config.h"
#include "api/endpoints.h"
#include "fuzz.h"
#include "util/error.h"

#include <inttypes.h>

/* Ends each password, so that it can be told from the rest of the input. */
#define SECRET "open-sesame"

static void check_outcome(int code)
{
    REQUIRE(code == 0 || (code == LF_EINVAL && *lfi_error_text()));
    REQUIRE(!strstr(lfi_error_text(), SECRET));
    lfi_error_set("%s", "");
}

static void check_duration(const char *value)
{
    int64_t ms = -1;
    const int code = lf_parse_duration(value, &ms);
    check_outcome(code);
    REQUIRE(code == 0 ? ms >= 0 : ms == -1);
    if (code == 0) {
        char text[64];
        int64_t again = -1;
        snprintf(text, sizeof text, "%" PRId64 "m%" PRId64 ".%03" PRId64 "s", ms / 60000,
                 ms / 1000 % 60, ms % 1000);
        REQUIRE(lf_parse_duration(text, &again) == 0 && again == ms);
    }
}

/* An address is put into a URL, where it must mean that host and port and nothing else. */
static void check_endpoint(const struct endpoint *endpoint)
{
    if (endpoint_is_socket(endpoint)) {
        return;
    }
    REQUIRE(!strpbrk(endpoint->address, "/?#@ \t\r\n"));
    char *end = NULL;
    const char *colon = strrchr(endpoint->address, ':');
    REQUIRE(colon && colon > endpoint->address);
    const long port = strtol(colon + 1, &end, 10);
    REQUIRE(port >= 1 && port <= 65535 && *end == '\0');

    struct endpoint again[TRANSPORT_MEMBERS_MAX];
    size_t count = 0;
    const int code =
        lfi_endpoints_parse(endpoint->address, (struct endpoint_policy){0}, again, &count);
    /* The default port may take it past the limit. */
    REQUIRE(code == 0 ? count == 1 && strcmp(again[0].address, endpoint->address) == 0
                      : strstr(lfi_error_text(), "too long") != NULL);
    lfi_endpoints_clear(again, count);
}

static void check_as_a_whole(const lf_config *config)
{
    struct settings settings;
    const int code = lfi_settings_resolve(config, &settings);
    check_outcome(code);
    if (code != 0) {
        return;
    }
    REQUIRE(settings.ttl_s >= 1 && settings.connect_timeout_ms >= 1 && settings.label);
    REQUIRE(!settings.user == !settings.password && !settings.cert == !settings.key);
    REQUIRE(settings.endpoint_count >= 1);
    for (size_t i = 0; i < settings.endpoint_count; i++) {
        check_endpoint(&settings.endpoints[i]);
        REQUIRE(settings.endpoints[i].tls || !(settings.cacert || settings.cert));
    }
    lfi_settings_clear(&settings);
}

/* A refused value changes nothing, and an accepted one reads back, without its password. */
static void check_set(lf_config *config, const char *key, const char *value)
{
    const char *before = lf_config_get(config, key);
    const int code = lf_config_set(config, key, value);
    check_outcome(code);
    const char *after = lf_config_get(config, key);
    if (code != 0) {
        REQUIRE(after == before);
        return;
    }
    const size_t size = strcmp(key, "user") == 0 ? strcspn(value, ":") : strlen(value);
    REQUIRE(bytes_equal(bytes_of(after ? after : ""), (struct bytes){value, size}));
}

static bool names_a_file(const char *key)
{
    return strcmp(key, "cacert") == 0 || strcmp(key, "cert") == 0 || strcmp(key, "key") == 0 ||
           strcmp(key, "password-file") == 0;
}

static void check_line(lf_config *config, struct bytes line)
{
    char *key = text_of(take_until(&line, '='));
    char *value = text_of(line);
    check_duration(value);
    if (names_a_file(key)) {
        for (char *bar = strchr(value, '|'); bar; bar = strchr(bar, '|')) {
            *bar = '\n';
        }
        write_file(key, (struct bytes){value, line.size});
        check_set(config, key, key);
    } else if (strcmp(key, "user") == 0 && strchr(value, ':')) {
        char *login = NULL;
        REQUIRE(asprintf(&login, "%s" SECRET, value) > 0);
        check_set(config, key, login);
        free(login);
    } else {
        check_set(config, key, value);
    }
    free(value);
    free(key);
}

void fuzz(struct bytes input)
{
    if (memmem(input.data, input.size, SECRET, strlen(SECRET))) {
        return;
    }
    work_in_scratch_directory();
    lf_config *config = NULL;
    REQUIRE(lf_config_new(&config) == 0);
    while (input.size) {
        check_line(config, take_until(&input, '\n'));
    }
    check_as_a_whole(config);
    lf_config_free(config);
}

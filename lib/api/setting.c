#include "api/setting.h"

#include "api/endpoints.h"
#include "util/error.h"
#include "util/holder_info.h"

#include <limits.h>
#include <strings.h>

#define TTL_MAX_HOURS 24
#define CONNECT_TIMEOUT_MAX_HOURS 1
#define USER_NAME_MAX 256

static int parse_endpoints(const char *value, struct settings *out)
{
    (void)out; /* whether they use TLS depends on other settings */
    struct endpoint endpoints[TRANSPORT_MEMBERS_MAX];
    size_t count = 0;
    const int code = lfi_endpoints_parse(value, (struct endpoint_policy){0}, endpoints, &count);
    lfi_endpoints_clear(endpoints, count);
    return code;
}

static int parse_period(const char *value, int most_hours, int *out_ms)
{
    int64_t ms = 0;
    const int code = lf_parse_duration(value, &ms);
    if (code != 0) {
        return code;
    }
    if (ms == 0 || ms > most_hours * INT64_C(3600000)) {
        return FAIL(LF_EINVAL, "\"%.64s\" is out of range: it must be above 0 and at most %dh",
                    value, most_hours);
    }
    *out_ms = (int)ms;
    return 0;
}

static int parse_ttl(const char *value, struct settings *out)
{
    int ms = 0;
    const int code = parse_period(value, TTL_MAX_HOURS, &ms);
    out->ttl_s = (ms + 999) / 1000;
    return code;
}

static int parse_connect_timeout(const char *value, struct settings *out)
{
    return parse_period(value, CONNECT_TIMEOUT_MAX_HOURS, &out->connect_timeout_ms);
}

static int parse_transport(const char *value, struct settings *out)
{
    if (strcasecmp(value, "auto") == 0) {
        out->transport = TRANSPORT_AUTO;
    } else if (strcasecmp(value, "gateway") == 0) {
        out->transport = TRANSPORT_GATEWAY;
    } else if (strcasecmp(value, "grpc") == 0) {
#ifdef HAVE_GRPC
        out->transport = TRANSPORT_GRPC;
#else
        return FAIL(LF_EINVAL, "this build of leasefence has no gRPC: choose auto or gateway, or "
                               "build it again with --with-grpc");
#endif
    } else {
        return FAIL(LF_EINVAL, "\"%.64s\" is not a transport: choose auto, gateway or grpc", value);
    }
    return 0;
}

static int check_size(const char *what, size_t size, size_t most)
{
    if (size > most) {
        return FAIL(LF_EINVAL, "the %s is too long: the limit is %zu bytes", what, most);
    }
    return 0;
}

static int parse_path(const char *value, struct settings *out)
{
    (void)out;
    /* Later messages quote the path, which must not be a private key. */
    if (strstr(value, "-----BEGIN")) {
        return FAIL(LF_EINVAL, "this is PEM text: give the path of a file that holds it");
    }
    return check_size("path", strlen(value), PATH_MAX - 1);
}

static int parse_user(const char *value, struct settings *out)
{
    (void)out;
    const size_t name_size = strcspn(value, ":");
    if (name_size == 0) {
        return FAIL(LF_EINVAL, "the name is empty: write name or name:password");
    }
    const int code = check_size("name", name_size, USER_NAME_MAX);
    if (code != 0 || !value[name_size]) {
        return code;
    }
    return check_size("password", strlen(value + name_size + 1), PASSWORD_MAX);
}

static int parse_label(const char *value, struct settings *out)
{
    (void)out;
    return check_size("label", strlen(value), HOLDER_LABEL_MAX);
}

int lfi_parse_boolean(const char *value, bool *out)
{
    *out = !strcasecmp(value, "true") || !strcasecmp(value, "t") || !strcmp(value, "1");
    if (*out || !strcasecmp(value, "false") || !strcasecmp(value, "f") || !strcmp(value, "0")) {
        return 0;
    }
    return FAIL(LF_EINVAL, "\"%.64s\" is neither true nor false", value);
}

static int parse_discover(const char *value, struct settings *out)
{
    return lfi_parse_boolean(value, &out->discover);
}

static const struct setting table[SETTING_COUNT] = {
    [SETTING_ENDPOINTS] = {"endpoints", "LEASEFENCE_ENDPOINTS", "ETCDCTL_ENDPOINTS",
                           "127.0.0.1:2379", "etcd members, separated by commas", parse_endpoints},
    [SETTING_TTL] = {"ttl", "LEASEFENCE_TTL", NULL, "10s", "how long a silent holder keeps a lock",
                     parse_ttl},
    [SETTING_CONNECT_TIMEOUT] = {"connect-timeout", "LEASEFENCE_CONNECT_TIMEOUT",
                                 "ETCDCTL_DIAL_TIMEOUT", "5s", "how long to try to reach etcd",
                                 parse_connect_timeout},
    [SETTING_TRANSPORT] = {"transport", "LEASEFENCE_TRANSPORT", NULL, "auto",
                           "auto, gateway or grpc", parse_transport},
    [SETTING_CACERT] = {"cacert", "LEASEFENCE_CACERT", "ETCDCTL_CACERT", NULL,
                        "PEM file of the authorities to trust", parse_path},
    [SETTING_CERT] = {"cert", "LEASEFENCE_CERT", "ETCDCTL_CERT", NULL,
                      "PEM file of the client's certificate", parse_path},
    [SETTING_KEY] = {"key", "LEASEFENCE_KEY", "ETCDCTL_KEY", NULL,
                     "PEM file of that certificate's private key", parse_path},
    [SETTING_USER] = {"user", "LEASEFENCE_USER", "ETCDCTL_USER", NULL,
                      "etcd user, as name or name:password", parse_user},
    [SETTING_PASSWORD_FILE] = {"password-file", "LEASEFENCE_PASSWORD_FILE", NULL, NULL,
                               "file that holds the user's password", parse_path},
    [SETTING_LABEL] = {"label", "LEASEFENCE_LABEL", NULL, NULL,
                       "text that tells operators who this client is", parse_label},
    [SETTING_DISCOVER] = {"discover", "LEASEFENCE_DISCOVER", NULL, "false",
                          "true to learn the other members from etcd", parse_discover},
    [SETTING_LEASE_FILE] = {"lease-file", "LEASEFENCE_LEASE_FILE", NULL, NULL,
                            "file that lets a crash be reaped at once", parse_path},
};

const struct setting *lfi_setting(enum setting_id id)
{
    return &table[id];
}

const char *lf_setting_key(size_t index)
{
    return index < SETTING_COUNT ? table[index].key : NULL;
}

const char *lf_setting_variable(size_t index)
{
    return index < SETTING_COUNT ? table[index].variable : NULL;
}

const char *lf_setting_help(size_t index)
{
    return index < SETTING_COUNT ? table[index].help : NULL;
}

#include "api/endpoints.h"

#include "util/error.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>
#include <sys/un.h>
#include <unistd.h>

#define ENDPOINT_MAX 300 /* a scheme, the longest DNS name and a port */
#define ETCD_CLIENT_PORT "2379"
#define BLANKS " \t\r\n"

static int refuse(const char *endpoint, const char *cause)
{
    /* A query could carry a password. */
    return FAIL(LF_EINVAL,
                "\"%.*s\" is not an endpoint (%s): write host:port, [IPv6]:port, http://host:port, "
                "https://host:port or unix:///path",
                (int)strcspn(endpoint, "?#"), endpoint, cause);
}

/* Turns host[:port] into the form that transports take, which always has a port. */
static int parse_authority(const char *endpoint, const char *authority, char **address)
{
    char text[sizeof "http://localhost" + ENDPOINT_MAX];
    snprintf(text, sizeof text, "http://%s%.*s", *authority == ':' ? "localhost" : "",
             (int)strcspn(authority, "/"), authority);
    CURLU *url = curl_url();
    char *host = NULL;
    char *zone = NULL;
    char *port = NULL;
    CURLUcode code = url ? curl_url_set(url, CURLUPART_URL, text, 0) : CURLUE_OUT_OF_MEMORY;
    if (code == CURLUE_OK) {
        code = curl_url_get(url, CURLUPART_HOST, &host, 0);
    }
    if (code == CURLUE_OK &&
        (curl_url_get(url, CURLUPART_ZONEID, &zone, 0) == CURLUE_OUT_OF_MEMORY ||
         curl_url_get(url, CURLUPART_PORT, &port, 0) == CURLUE_OUT_OF_MEMORY)) {
        code = CURLUE_OUT_OF_MEMORY;
    }
    if (code == CURLUE_OK && port && strcmp(port, "0") == 0) {
        code = CURLUE_BAD_PORT_NUMBER;
    }
    if (code == CURLUE_OK) {
        const char *number = port ? port : ETCD_CLIENT_PORT;
        const int size =
            zone ? asprintf(address, "%.*s%%25%s]:%s", (int)strlen(host) - 1, host, zone, number)
                 : asprintf(address, "%s:%s", host, number);
        code = size < 0 ? CURLUE_OUT_OF_MEMORY : CURLUE_OK;
    }
    curl_free(port);
    curl_free(zone);
    curl_free(host);
    curl_url_cleanup(url);
    switch (code) {
    case CURLUE_OK:
        return 0;
    case CURLUE_OUT_OF_MEMORY:
        return FAIL(LF_ENOMEM, "out of memory");
    case CURLUE_BAD_PORT_NUMBER:
        return refuse(endpoint, "the port is not a number from 1 to 65535");
    default:
        return refuse(endpoint, "the host is missing or malformed");
    }
}

int lfi_absolute_path(const char *path, char **out)
{
    char *directory = *path == '/' ? NULL : getcwd(NULL, 0);
    if (*path != '/' && !directory) {
        return FAIL(errno == ENOMEM ? LF_ENOMEM : LF_EINVAL, "cannot find the directory of %s: %s",
                    path, strerror(errno));
    }
    char *absolute = NULL;
    const int size =
        asprintf(&absolute, "%s%s%s", directory ? directory : "", directory ? "/" : "", path);
    free(directory);
    if (size < 0) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    *out = absolute;
    return 0;
}

/* The path in unix:PATH, unix://PATH and their unixs forms; or NULL. A host may be named unix. */
static const char *socket_path(const char *endpoint)
{
    const size_t size = strcspn(endpoint, ":");
    if (size < strlen("unix") || !endpoint[size] || strncasecmp(endpoint, "unixs", size) != 0) {
        return NULL;
    }
    const char *path = endpoint + size + 1;
    if (*path && !path[strspn(path, "0123456789")]) {
        return NULL;
    }
    return strncmp(path, "//", 2) == 0 ? path + 2 : path;
}

static int parse_socket(const char *endpoint, const char *path, struct endpoint *out)
{
    if (!*path || *path == '@') {
        return refuse(endpoint, "the socket has no path in the file system");
    }
    const int code = lfi_absolute_path(path, &out->address);
    if (code != 0 || strlen(out->address) < sizeof(struct sockaddr_un){0}.sun_path) {
        return code;
    }
    lfi_endpoints_clear(out, 1);
    return refuse(endpoint, "the socket's full path is longer than 107 bytes");
}

static int parse_endpoint(const char *endpoint, bool tls_by_default, struct endpoint *out)
{
    out->tls = tls_by_default;
    const char *path = socket_path(endpoint);
    if (path) {
        out->tls |= strncasecmp(endpoint, "unixs", strlen("unixs")) == 0;
        return parse_socket(endpoint, path, out);
    }
    const char *authority = endpoint;
    const char *separator = strstr(endpoint, "://");
    if (separator) {
        out->tls = strncasecmp(endpoint, "https://", strlen("https://")) == 0;
        if (!out->tls && strncasecmp(endpoint, "http://", strlen("http://")) != 0) {
            return refuse(endpoint, "the scheme is none of http, https, unix and unixs");
        }
        authority = separator + strlen("://");
    }
    /* As etcdctl does, this ignores the path of a URL. */
    const size_t size = strcspn(authority, "/");
    if (strpbrk(authority, "?#") ||
        (!separator && authority[size] && strcmp(authority + size, "/") != 0)) {
        return refuse(endpoint, "it has a path or a query");
    }
    /* libcurl would read a lone port as an IPv4 address. */
    if (strspn(authority, "0123456789") == size || strncmp(authority, "::", 2) == 0) {
        return refuse(endpoint, "the host is missing, or an IPv6 address lacks its brackets");
    }
    if (authority[size - 1] == ':') {
        return refuse(endpoint, "the port is missing after the colon");
    }
    /* libcurl would decode an escape here, and again in each request. An IPv6 zone needs one. */
    if (*authority != '[' && strchr(authority, '%')) {
        return refuse(endpoint, "the host is malformed");
    }
    if (strpbrk(authority, BLANKS ";")) {
        return refuse(endpoint, "only commas separate endpoints");
    }
    return parse_authority(endpoint, authority, &out->address);
}

/* Whether host:port is this host, whatever DNS says. A connection to 0.0.0.0 or :: stays here too.
 */
static bool is_local(const char *address)
{
    const bool bracketed = *address == '[';
    char host[INET6_ADDRSTRLEN + 1];
    snprintf(host, sizeof host, "%.*s", (int)strcspn(address + bracketed, bracketed ? "]" : ":"),
             address + bracketed);
    struct in6_addr v6;
    struct in_addr v4;
    if (inet_pton(AF_INET6, host, &v6) == 1) {
        return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6) ||
               (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET);
    }
    if (inet_pton(AF_INET, host, &v4) == 1) {
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
    }
    return strcasecmp(host, "localhost") == 0;
}

/* For an endpoint that would be used without TLS. `typed` is how the user wrote it. */
static int check_cleartext(const char *typed, const char *address, struct endpoint_policy policy)
{
    if (policy.tls_source) {
        return FAIL(
            LF_EINVAL,
            "the endpoint %s has no TLS, but %s asks for TLS: write https://%s, or unset %s", typed,
            policy.tls_source, address, policy.tls_source);
    }
    if (policy.sends_password && !strstr(typed, "://") && !is_local(address)) {
        return FAIL(LF_EINVAL,
                    "the password would travel in clear to %s: write https://%s for TLS, or "
                    "http://%s to allow that",
                    typed, address, address);
    }
    return 0;
}

static int parse_item(struct bytes item, bool tls_by_default, struct endpoint_policy policy,
                      struct endpoint *out)
{
    while (item.size > 0 && strchr(BLANKS, item.data[item.size - 1])) {
        item.size--;
    }
    if (item.size > 1 && *item.data == '"' && item.data[item.size - 1] == '"') {
        item = (struct bytes){item.data + 1, item.size - 2};
    }
    if (item.size == 0) {
        return FAIL(LF_EINVAL, "an endpoint is empty: write host:port, with commas between them");
    }
    if (item.size > ENDPOINT_MAX) {
        return FAIL(LF_EINVAL, "an endpoint is too long: the limit is %d bytes", ENDPOINT_MAX);
    }
    char endpoint[ENDPOINT_MAX + 1];
    int code = parse_endpoint(bytes_store(endpoint, item).data, tls_by_default, out);
    if (code != 0 || out->tls || endpoint_is_socket(out)) {
        return code;
    }
    code = check_cleartext(endpoint, out->address, policy);
    if (code != 0) {
        lfi_endpoints_clear(out, 1);
    }
    return code;
}

/* An @ marks credentials, except in the path of a socket. */
static bool holds_credentials(const char *list)
{
    for (const char *at = list; *at; at += strcspn(at, ",")) {
        at += strspn(at, BLANKS ",\"");
        if (!socket_path(at) && at[strcspn(at, "@,")] == '@') {
            return true;
        }
    }
    return false;
}

int lfi_endpoints_parse(const char *list, struct endpoint_policy policy,
                        struct endpoint out[TRANSPORT_MEMBERS_MAX], size_t *out_count)
{
    /* Before the split: a password may hold a comma, and its first half must not be quoted. */
    if (holds_credentials(list)) {
        return FAIL(LF_EINVAL, "an endpoint holds credentials: set user and password-file instead");
    }
    const bool tls_by_default =
        policy.tls_source || strcasestr(list, "https://") || strcasestr(list, "unixs:/");
    size_t count = 0;
    const char *at = list + strspn(list, BLANKS);
    do {
        const struct bytes item = {at, strcspn(at, ",")};
        const int code =
            count < TRANSPORT_MEMBERS_MAX
                ? parse_item(item, tls_by_default, policy, &out[count])
                : FAIL(LF_EINVAL, "too many endpoints: the limit is %d", TRANSPORT_MEMBERS_MAX);
        if (code != 0) {
            lfi_endpoints_clear(out, count);
            return code;
        }
        count++;
        at += item.size + (at[item.size] == ',');
        at += strspn(at, BLANKS);
    } while (*at);
    *out_count = count;
    return 0;
}

static const char *cleartext_objection(const char *address, const struct conn_settings *given)
{
    bool remote_given = false;
    for (size_t i = 0; i < given->endpoint_count; i++) {
        const struct endpoint *endpoint = &given->endpoints[i];
        if (endpoint->tls) {
            return "it has no TLS, but a given endpoint has";
        }
        remote_given |= !endpoint_is_socket(endpoint) && !is_local(endpoint->address);
    }
    /* With a password, an endpoint on another host can only have been given as http://. */
    return given->password && !remote_given && !is_local(address)
               ? "the password would travel in clear to another host; to allow that, give one of "
                 "the other members with http://"
               : NULL;
}

const char *lfi_endpoint_parse_advertised(struct bytes url, const struct conn_settings *given,
                                          struct endpoint *out)
{
    const bool is_http =
        bytes_start_with(url, bytes_of("http://")) || bytes_start_with(url, bytes_of("https://"));
    if (!is_http || memchr(url.data, '@', url.size) ||
        parse_item(url, false, (struct endpoint_policy){0}, out) != 0) {
        return "it is no URL of the form http://host:port or https://host:port";
    }
    const char *objection = out->tls ? NULL : cleartext_objection(out->address, given);
    if (objection) {
        lfi_endpoints_clear(out, 1);
    }
    return objection;
}

void lfi_endpoints_clear(struct endpoint *endpoints, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(endpoints[i].address);
        endpoints[i].address = NULL;
    }
}

#include "etcd/easy.h"

#include "etcd/rpc.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define KEEPALIVE_IDLE_S 10L
#define KEEPALIVE_INTERVAL_S 5L

/* A member may come back under its name at another address. */
#define NAME_CACHE_S 2L

/* libcurl's socket pair for a name lookup, and the resolver's own file or socket. */
#define DESCRIPTORS_FOR_LOOKUP 3

void lfi_easy_set_address(struct easy_handle *easy, const char *text)
{
    snprintf(easy->address.text, sizeof easy->address.text, "%s", text ? text : "");
}

void lfi_easy_blame_address(struct easy_handle *easy)
{
    /* An endpoint that is written as an address, or as a socket's path, has no other. */
    if (*easy->address.text && !endpoint_is_socket(easy->endpoint) &&
        !strstr(easy->endpoint->address, easy->address.text)) {
        lfi_dial_history_add_failure(easy->history, &easy->address);
        easy->history->lookup_outdated = true;
    }
    lfi_easy_set_address(easy, NULL);
}

bool lfi_easy_is_rerouted(const struct easy_handle *easy)
{
    return *easy->address.text && easy->history->failed_count > 0 &&
           !lfi_dial_history_has_failed(easy->history, &easy->address);
}

/* libcurl calls this for each address in turn, and goes on to the next if it gets no socket. */
curl_socket_t lfi_easy_open_socket(void *context, curlsocktype purpose,
                                   struct curl_sockaddr *address)
{
    (void)purpose;
    struct easy_handle *easy = context;
    easy->past_lookup = true;
    struct ip_address next = {""};
    getnameinfo(&address->addr, address->addrlen, next.text, sizeof next.text, NULL, 0,
                NI_NUMERICHOST);
    if (!easy->dials_all && lfi_dial_history_has_failed(easy->history, &next)) {
        easy->passed_over = true;
        return CURL_SOCKET_BAD;
    }
    const int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd < 0) {
        easy->socket_error = errno;
        return CURL_SOCKET_BAD;
    }
    /* The address before this one has refused the connection, or is taking too long. */
    if (*easy->address.text && strcmp(easy->address.text, next.text) != 0) {
        lfi_dial_history_add_failure(easy->history, &easy->address);
    }
    easy->address = next;
    return fd;
}

bool lfi_easy_needs_redial(const struct easy_handle *easy, CURLcode result)
{
    /* If it has dialed nothing, libcurl 7.88 repeats a timeout of the handle's last dial. */
    return easy->passed_over && (result == CURLE_COULDNT_CONNECT ||
                                 (result == CURLE_OPERATION_TIMEDOUT && !*easy->address.text));
}

bool lfi_easy_redial(struct easy_handle *easy, CURLM *multi)
{
    easy->history->failed_count = 0;
    easy->passed_over = false;
    easy->dials_all = true;
    lfi_easy_set_address(easy, NULL);
    curl_easy_setopt(easy->curl, CURLOPT_DNS_CACHE_TIMEOUT, NAME_CACHE_S);
    curl_multi_remove_handle(multi, easy->curl);
    return curl_multi_add_handle(multi, easy->curl) == CURLM_OK;
}

static CURLcode set_pem(CURL *curl, const struct transport_options *options)
{
    const CURLoption names[] = {CURLOPT_CAINFO_BLOB, CURLOPT_SSLCERT_BLOB, CURLOPT_SSLKEY_BLOB};
    const struct bytes texts[] = {options->cacert, options->cert, options->key};
    CURLcode result = CURLE_OK;
    for (size_t i = 0; i < sizeof names / sizeof *names && result == CURLE_OK; i++) {
        struct curl_blob blob = {without_const(texts[i].data), texts[i].size, CURL_BLOB_NOCOPY};
        result = blob.len ? curl_easy_setopt(curl, names[i], &blob) : CURLE_OK;
    }
    return result;
}

bool lfi_easy_supports_pem(const struct transport_options *options)
{
    if ((!options->cacert.size && !options->cert.size) ||
        curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        return true;
    }
    CURL *curl = curl_easy_init();
    const bool supported = !curl || set_pem(curl, options) != CURLE_NOT_BUILT_IN;
    curl_easy_cleanup(curl);
    curl_global_cleanup();
    return supported;
}

bool lfi_easy_open(struct easy_handle *easy, const struct transport_options *options, void *owner)
{
    CURL *curl = curl_easy_init();
    *easy = (struct easy_handle){.curl = curl, .options = options};
    if (!curl) {
        return false;
    }
    curl_easy_setopt(curl, CURLOPT_PRIVATE, owner);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, easy->error);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, lfi_easy_open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, easy);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_TCP_NODELAY, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    /* Leaves a slow name lookup to end by itself, instead of joining its thread. */
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
    if (options->cacert.size) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    return curl_easy_setopt(curl, CURLOPT_PROXY, "") == CURLE_OK &&
           set_pem(curl, options) == CURLE_OK;
}

void lfi_easy_close(struct easy_handle *easy)
{
    curl_easy_cleanup(easy->curl);
    easy->curl = NULL;
}

bool lfi_easy_set_target(struct easy_handle *easy, const struct endpoint *endpoint,
                         struct dial_history *history, const char *path)
{
    curl_easy_setopt(easy->curl, CURLOPT_DNS_CACHE_TIMEOUT,
                     history->lookup_outdated ? 0L : NAME_CACHE_S);
    history->lookup_outdated = false;
    easy->endpoint = endpoint;
    easy->history = history;
    lfi_easy_set_address(easy, NULL);
    easy->past_lookup = easy->passed_over = easy->dials_all = false;
    easy->socket_error = 0;
    easy->error[0] = '\0';
    const char *socket_path = endpoint_is_socket(endpoint) ? endpoint->address : NULL;
    struct bytes host = bytes_of(socket_path ? "localhost" : endpoint->address);
    /* As for etcdctl, the certificate must name the socket's file, up to any colon. */
    if (socket_path && endpoint->tls) {
        host.data = strrchr(socket_path, '/') + 1;
        host.size = strcspn(host.data, ":");
    }
    char *url;
    if (curl_easy_setopt(easy->curl, CURLOPT_UNIX_SOCKET_PATH, socket_path) != CURLE_OK ||
        asprintf(&url, "%s://%.*s%s", endpoint->tls ? "https" : "http", (int)host.size, host.data,
                 path) < 0) {
        return false;
    }
    const CURLcode result = curl_easy_setopt(easy->curl, CURLOPT_URL, url);
    free(url);
    return result == CURLE_OK;
}

struct bytes lfi_easy_detail(const struct easy_handle *easy, CURLcode result)
{
    return bytes_of(easy->error[0] ? easy->error : curl_easy_strerror(result));
}

bool lfi_easy_tls_refused(const struct easy_handle *easy, CURLcode result, struct failure *failure)
{
    const struct bytes detail = lfi_easy_detail(easy, result);
    const char *cause = NULL;
    const char *cure = NULL;
    if (!easy->endpoint->tls) {
        return false;
    }
    if (result == CURLE_SSL_CACERT_BADFILE) {
        cause = easy->options->cacert.size ? "cacert is unusable"
                                           : "the system's trust store is missing or unusable";
        cure = easy->options->cacert.size ? NULL : "install ca-certificates, or set cacert";
    } else if (result == CURLE_SSL_CERTPROBLEM) {
        cause = "cert or key is unusable, or they are not a pair";
    } else if (result == CURLE_PEER_FAILED_VERIFICATION) {
        cause = "etcd's certificate is not accepted";
        cure = mentions(detail, "subject name") ? CURE_SERVER_NAME : CURE_SERVER_CERTIFICATE;
    } else if (mentions(detail, " alert ") &&
               (mentions(detail, "certificate") || mentions(detail, "unknown ca"))) {
        /* Under TLS 1.3 this comes after our first bytes were sent, but etcd has not read them. */
        cause = "etcd wants a client certificate that it trusts";
        cure = CURE_CLIENT_CERTIFICATE;
    } else if (result == CURLE_SSL_CONNECT_ERROR && mentions(detail, "SSL routines") &&
               !mentions(detail, "unexpected eof")) {
        cause = "the TLS handshake failed";
        cure = easy->history->has_answered ? NULL : CURE_PLAIN_PORT;
    }
    if (cause) {
        lfi_failure_quote(failure, ETCD_TLS_FAILED, cause, detail, cure);
    }
    return cause;
}

static bool can_open_descriptors(void)
{
    int fds[DESCRIPTORS_FOR_LOOKUP];
    size_t count = 0;
    while (count < DESCRIPTORS_FOR_LOOKUP && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0) {
        count++;
    }
    for (size_t i = 0; i < count; i++) {
        close(fds[i]);
    }
    return count == DESCRIPTORS_FOR_LOOKUP;
}

/* What this process lacked, or NULL if the failure lies elsewhere. */
static const char *shortage(const struct easy_handle *easy, CURLcode result)
{
    /* libcurl does not say why a lookup failed, or why the system's trust store did not open. */
    const bool needed_files = result == CURLE_COULDNT_RESOLVE_HOST ||
                              (result == CURLE_SSL_CACERT_BADFILE && !easy->options->cacert.size);
    if (easy->socket_error == EMFILE || easy->socket_error == ENFILE ||
        (needed_files && !can_open_descriptors())) {
        return "file descriptors";
    }
    if (result == CURLE_OUT_OF_MEMORY || easy->socket_error == ENOMEM ||
        easy->socket_error == ENOBUFS) {
        return "memory";
    }
    return strstr(easy->error, "thread failed to start") ? "threads for a name lookup" : NULL;
}

bool lfi_easy_explain_connect(const struct easy_handle *easy, CURLcode result,
                              struct failure *failure)
{
    const char *lacking = shortage(easy, result);
    if (lacking) {
        return lfi_failure_set(failure, ETCD_NO_RESOURCES, "out of %s", lacking);
    }
    /* This is how libcurl reports a key that does not load. */
    if (lfi_easy_tls_refused(easy,
                             result == CURLE_BAD_FUNCTION_ARGUMENT ? CURLE_SSL_CERTPROBLEM : result,
                             failure)) {
        return false;
    }
    struct bytes detail = lfi_easy_detail(easy, result);
    if (result == CURLE_SSL_CONNECT_ERROR) {
        /* A port without TLS hangs up just as a proxy does that has no etcd to pass on to. */
        return lfi_failure_quote(failure, ETCD_UNREACHED, "the TLS handshake was cut off", detail,
                                 easy->history->has_answered ? HINT_DOWN_BEHIND_PROXY
                                                             : HINT_DOWN_BEHIND_PROXY
                                     ", or this may be its http:// port");
    }
    long os_error = 0;
    char room[128];
    curl_easy_getinfo(easy->curl, CURLINFO_OS_ERRNO, &os_error);
    if (result == CURLE_COULDNT_CONNECT && os_error) {
        detail = bytes_of(strerror_r((int)os_error, room, sizeof room));
    }
    return lfi_failure_quote(failure, ETCD_UNREACHED, "cannot connect", detail, NULL);
}

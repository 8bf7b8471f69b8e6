#include "s3/http.h"

#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <time.h>

#define ATTEMPTS_MAX 6
#define RETRY_WITHIN_MS 20000
#define CONNECT_LIMIT_S 10L
#define POLL_MS 1000
#define STALL_LIMIT_S 40L
#define DISCARD_LIMIT_MS 2000
#define BACK_OFF_FIRST_MS 25
#define BACK_OFF_DOUBLINGS 5

/* One request, through all its attempts. */
struct s3_transfer {
    const lf_s3 *s3;
    const struct s3_request *request;
    struct reply *reply;
    size_t body_offset;
    size_t text_size;
    bool sink_has_data;
    int sink_status;
    char error[CURL_ERROR_SIZE];
};

int64_t lfi_s3_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void lfi_s3_back_off(int attempts)
{
    const long most_ms = (long)BACK_OFF_FIRST_MS
                         << (attempts < BACK_OFF_DOUBLINGS ? attempts : BACK_OFF_DOUBLINGS);
    uint16_t random = 0;
    const long wait_ms =
        getentropy(&random, sizeof random) == 0 ? most_ms / 2 + random % (most_ms / 2) : most_ms;
    nanosleep(&(struct timespec){.tv_nsec = wait_ms * 1000000}, NULL);
}

const char *lfi_s3_element(const char *xml, const char *name, char *out, size_t room)
{
    char tag[32];
    const int tag_length = snprintf(tag, sizeof tag, "<%s>", name);
    const char *text = strstr(xml, tag);
    if (!text) {
        return NULL;
    }
    text += tag_length;
    const size_t length = strcspn(text, "<");
    if (length >= room || !text[length]) {
        return NULL;
    }
    memcpy(out, text, length);
    out[length] = '\0';
    return text + length;
}

/* ---- libcurl's callbacks ---- */

static curl_socket_t open_socket(void *user, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)user;
    (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

/* libcurl repeats a request by itself if a reused connection dies, and each one comes by here. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is libcurl's */
static int count_request(void *user, char *remote, char *local, int remote_port, int local_port)
{
    (void)remote;
    (void)local;
    (void)remote_port;
    (void)local_port;
    struct s3_transfer *transfer = user;
    transfer->reply->sent++;
    return CURL_PREREQFUNC_OK;
}

static size_t give_body(char *buffer, size_t one, size_t room, void *user)
{
    struct s3_transfer *transfer = user;
    const struct s3_request *request = transfer->request;
    const size_t left = request->body_size - transfer->body_offset;
    if (left == 1) {
        request->interlude(request->user);
    }
    const size_t wanted = left > 1 ? left - 1 : left;
    const size_t size = wanted < one * room ? wanted : one * room;
    memcpy(buffer, request->body + transfer->body_offset, size);
    transfer->body_offset += size;
    return size;
}

static bool is_success(long status)
{
    return status / 100 == 2;
}

static size_t take_body(char *data, size_t one, size_t count, void *user)
{
    struct s3_transfer *transfer = user;
    const struct s3_request *request = transfer->request;
    const size_t size = one * count;
    long status = 0;
    curl_easy_getinfo(transfer->s3->connection.curl, CURLINFO_RESPONSE_CODE, &status);
    if (request->sink && is_success(status)) {
        transfer->sink_has_data = true;
        transfer->sink_status = request->sink(data, size, request->user);
        return transfer->sink_status == 0 ? size : CURL_WRITEFUNC_ERROR;
    }
    /* A server that is slow to complete an upload sends blanks first. */
    struct reply *reply = transfer->reply;
    for (size_t i = 0; i < size && transfer->text_size + 1 < sizeof reply->text; i++) {
        if (transfer->text_size > 0 || data[i] > ' ') {
            reply->text[transfer->text_size++] = data[i];
        }
    }
    reply->text[transfer->text_size] = '\0';
    return size;
}

/* ---- Making a request ---- */

/* The signature covers the path, so it is encoded as S3 does it: all but the slashes. */
static char *encode_key(const char *key)
{
    char *path = curl_easy_escape(NULL, key, 0);
    char *to = path;
    for (const char *from = path; from && *from; to++) {
        if (strncmp(from, "%2F", 3) == 0) {
            *to = '/';
            from += 3;
        } else {
            *to = *from++;
        }
    }
    if (to) {
        *to = '\0';
    }
    return path;
}

static char *make_url(const lf_s3 *s3, const struct s3_request *request)
{
    const char *bucket = request->address->bucket;
    const char *domain = strncmp(s3->region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
    char base[256];
    if (s3->endpoint) {
        snprintf(base, sizeof base, "/%s", bucket);
    } else if (strchr(bucket, '.')) { /* AWS's certificate does not cover such a host */
        snprintf(base, sizeof base, "https://s3.%s.%s/%s", s3->region, domain, bucket);
    } else {
        snprintf(base, sizeof base, "https://%s.s3.%s.%s", bucket, s3->region, domain);
    }
    char *path = encode_key(request->to_bucket ? "" : request->address->key);
    char *url = NULL;
    if (!path || asprintf(&url, "%s%s/%s%s%s", s3->endpoint ? s3->endpoint : "", base, path,
                          request->query ? "?" : "", request->query ? request->query : "") < 0) {
        url = NULL;
    }
    curl_free(path);
    return url;
}

/* A header whose value is NULL is left out. */
static bool add_header(struct curl_slist **headers, const char *name, const char *value)
{
    char *line = NULL;
    if (!value || asprintf(&line, "%s: %s", name, value) < 0) {
        return !value;
    }
    struct curl_slist *longer = curl_slist_append(*headers, line);
    free(line);
    *headers = longer ? longer : *headers;
    return longer != NULL;
}

static bool make_headers(const lf_s3 *s3, const struct s3_request *request, struct curl_slist **out)
{
    const char *match = request->match;
    return add_header(out, "x-amz-content-sha256", "UNSIGNED-PAYLOAD") &&
           add_header(out, "x-amz-security-token", s3->session_token) &&
           add_header(out, "Content-Type", request->body ? "application/octet-stream" : NULL) &&
           add_header(out, "If-Match", match && *match ? match : NULL) &&
           add_header(out, "If-None-Match", match && !*match ? "*" : NULL);
}

static void set_body(CURL *curl, struct s3_transfer *transfer)
{
    const struct s3_request *request = transfer->request;
    curl_easy_setopt(curl, CURLOPT_POST, 1L);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
    if (request->interlude) {
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, give_body);
        curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
    } else {
        /* A head then leaves in one piece with its headers. Some servers lock a key for the length
         * of a PUT, so a writer that froze in the middle of one would block its successor. */
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
    }
}

static bool set_options(struct s3_transfer *transfer, const char *url, struct curl_slist *headers)
{
    const lf_s3 *s3 = transfer->s3;
    CURL *curl = s3->connection.curl;
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* does not wait for a slow name lookup */
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, transfer->request->limit_ms);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, count_request);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    if (transfer->request->body) {
        set_body(curl, transfer);
    }
    if (s3->ca_bundle) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    char signer[96];
    snprintf(signer, sizeof signer, "aws:amz:%s:s3", s3->region);
    /* A proxy from the environment sees only a tunnel under TLS, but would see all without it. */
    const bool plain = strncmp(url, "http:", strlen("http:")) == 0;
    return curl_easy_setopt(curl, CURLOPT_URL, url) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, transfer->request->method) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, signer) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_USERNAME, s3->key_id) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_PASSWORD, s3->secret) == CURLE_OK &&
           (!plain || curl_easy_setopt(curl, CURLOPT_PROXY, "") == CURLE_OK) &&
           (!s3->ca_bundle || curl_easy_setopt(curl, CURLOPT_CAINFO, s3->ca_bundle) == CURLE_OK);
}

/* ---- Judging the reply ---- */

/* A server may quote the request in its complaint. */
static void copy_complaint(const lf_s3 *s3, const char *xml, const char *name, char *out,
                           size_t room)
{
    const char *const credentials[] = {s3->key_id, s3->secret, s3->session_token};
    if (!lfi_s3_element(xml, name, out, room)) {
        *out = '\0';
    }
    for (size_t i = 0; i < sizeof credentials / sizeof *credentials; i++) {
        if (credentials[i] && strstr(out, credentials[i])) {
            *out = '\0';
        }
    }
}

static int code_for(long status, const char *code)
{
    if (status == HTTP_PRECONDITION_FAILED || status == HTTP_CONFLICT) {
        return LF_EBUSY;
    }
    if (status == HTTP_NOT_FOUND && strcmp(code, "NoSuchKey") == 0) {
        return LF_ENOTFOUND;
    }
    if (status == 401 || status == 403 || strcmp(code, "ExpiredToken") == 0 ||
        strcmp(code, "InvalidToken") == 0) {
        return LF_EAUTH;
    }
    if (status / 100 == 3 || status == 501 || strcmp(code, "NoSuchBucket") == 0 ||
        strcmp(code, "AuthorizationHeaderMalformed") == 0) {
        return LF_EINVAL;
    }
    const bool passing = status >= 500 || status == 408 || status == 429 || is_success(status) ||
                         strcmp(code, "RequestTimeout") == 0;
    return passing ? LF_EUNAVAILABLE : LF_EIO;
}

static int judge_reply(const struct s3_transfer *transfer)
{
    const struct reply *reply = transfer->reply;
    /* The completion of an upload reports a failure under status 200. */
    if (is_success(reply->status) && !strstr(reply->text, "<Error>")) {
        return 0;
    }
    char code[64];
    char message[512];
    copy_complaint(transfer->s3, reply->text, "Code", code, sizeof code);
    copy_complaint(transfer->s3, reply->text, "Message", message, sizeof message);
    const int status = code_for(reply->status, code);
    const char *hint = "";
    if (status == LF_EAUTH) {
        hint = " (check the AWS_* credentials, and their right to get, put, delete and list)";
    } else if (status == LF_EINVAL || !*code) {
        hint = " (check the bucket, AWS_REGION and AWS_ENDPOINT_URL)";
    }
    return FAIL(status, "the store answered %s " ADDRESS_FORMAT " with %ld %s: %s%s",
                transfer->request->method, ADDRESS_PARTS(transfer->request->address), reply->status,
                code, message, hint);
}

static int judge_failure(const struct s3_transfer *transfer, CURLcode result)
{
    const char *detail = transfer->error[0] ? transfer->error : curl_easy_strerror(result);
    const char *store = transfer->s3->endpoint ? transfer->s3->endpoint : "AWS";
    switch (result) {
    case CURLE_OUT_OF_MEMORY:
        return FAIL(LF_ENOMEM, "out of memory");
    case CURLE_URL_MALFORMAT:
        return FAIL(LF_EINVAL, "AWS_ENDPOINT_URL is malformed: %s", detail);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return FAIL(LF_EINVAL, "the certificate of %s is not accepted (see AWS_CA_BUNDLE): %s",
                    store, detail);
    default:
        return FAIL(LF_EUNAVAILABLE, "no reply from %s to %s " ADDRESS_FORMAT ": %s%s", store,
                    transfer->request->method, ADDRESS_PARTS(transfer->request->address), detail,
                    result == CURLE_SSL_CONNECT_ERROR
                        ? " (for a server without TLS, start AWS_ENDPOINT_URL with http://)"
                        : "");
    }
}

/* As curl_easy_perform, whose own multi handle would leave descriptors to child processes. */
static CURLcode perform(const struct s3_connection *connection)
{
    CURLMcode code = curl_multi_add_handle(connection->multi, connection->curl);
    int left = 0;
    while (code == CURLM_OK && curl_multi_perform(connection->multi, &left) == CURLM_OK &&
           left > 0) {
        code = curl_multi_poll(connection->multi, NULL, 0, POLL_MS, NULL);
    }
    const CURLMsg *done = curl_multi_info_read(connection->multi, &left);
    const CURLcode result = done ? done->data.result : CURLE_OUT_OF_MEMORY;
    curl_multi_remove_handle(connection->multi, connection->curl);
    return result;
}

static int attempt(struct s3_transfer *transfer)
{
    CURL *curl = transfer->s3->connection.curl;
    struct reply *reply = transfer->reply;
    *reply = (struct reply){.sent = reply->sent};
    transfer->body_offset = transfer->text_size = 0;
    const CURLcode result = perform(&transfer->s3->connection);
    if (transfer->sink_status != 0) {
        return transfer->sink_status;
    }
    if (result != CURLE_OK) {
        return judge_failure(transfer, result);
    }
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    struct curl_header *etag = NULL;
    if (curl_easy_header(curl, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK &&
        strlen(etag->value) < sizeof reply->etag) {
        snprintf(reply->etag, sizeof reply->etag, "%s", etag->value);
    }
    return judge_reply(transfer);
}

int lfi_s3_send(lf_s3 *s3, const struct s3_request *request, struct reply *reply)
{
    *reply = (struct reply){0};
    int status = lfi_s3_check_handle(s3);
    if (status != 0) {
        return status;
    }
    struct s3_transfer transfer = {.s3 = s3, .request = request, .reply = reply};
    struct curl_slist *headers = NULL;
    char *url = make_url(s3, request);
    if (url && make_headers(s3, request, &headers) && set_options(&transfer, url, headers)) {
        const int64_t give_up = lfi_s3_now_ms() + RETRY_WITHIN_MS;
        int attempts = 0;
        while ((status = attempt(&transfer)) == LF_EUNAVAILABLE && !transfer.sink_has_data &&
               !request->limit_ms && attempts + 1 < ATTEMPTS_MAX && lfi_s3_now_ms() < give_up) {
            lfi_s3_back_off(attempts++);
        }
    } else {
        status = FAIL(LF_ENOMEM, "out of memory");
    }
    curl_easy_reset(s3->connection.curl); /* the connection stays */
    curl_slist_free_all(headers);
    free(url);
    return status;
}

bool lfi_s3_discard(lf_s3 *s3, const struct address *address, const char *query)
{
    char recorded[ERROR_TEXT_MAX];
    snprintf(recorded, sizeof recorded, "%s", lfi_error_text());
    const struct s3_request request = {
        .method = "DELETE", .address = address, .query = query, .limit_ms = DISCARD_LIMIT_MS};
    struct reply reply;
    const int status = lfi_s3_send(s3, &request, &reply);
    lfi_error_set("%s", recorded);
    return status == 0;
}

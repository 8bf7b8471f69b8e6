#include "http.h"

#include "support.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HTTP_TIMEOUT_MS 10000L

static const cJSON *parse_for_good(const char *text)
{
    const cJSON **kept = harness_alloc(sizeof(const cJSON *));
    *kept = cJSON_Parse(text);
    return *kept;
}

struct http_reply http_request(const struct cluster *cluster, int member, const char *path,
                               const char *body, const char *token)
{
    char *received = NULL;
    size_t size = 0;
    FILE *sink = open_memstream(&received, &size);
    CURL *curl = curl_easy_init();
    if (!sink || !curl) {
        harness_fail("out of memory");
    }
    struct curl_slist *headers =
        token ? curl_slist_append(NULL, format_text("Authorization: %s", token)) : NULL;
    const char *url = format_text("%s%s", cluster->members[member].endpoint, path);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, HTTP_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, sink);
    if (body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    }
    if (cluster->options.tls) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, cluster->cacert);
        curl_easy_setopt(curl, CURLOPT_SSLCERT, cluster->client.cert);
        curl_easy_setopt(curl, CURLOPT_SSLKEY, cluster->client.key);
    }
    const CURLcode result = curl_easy_perform(curl);
    fclose(sink);

    struct http_reply reply = {.text = curl_easy_strerror(result)};
    if (result == CURLE_OK) {
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
        reply.text = format_text("%s", received);
        reply.json = parse_for_good(received);
    }
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    free(received);
    return reply;
}

struct http_reply http_call(const struct cluster *cluster, int member, const char *path,
                            const char *body)
{
    if (cluster->options.gateway_off) {
        harness_fail("%s needs the gateway, which is off; use etcdctl", path);
    }
    const char *token = NULL;
    if (cluster->options.auth != CLUSTER_AUTH_OFF) {
        const struct http_reply login =
            http_request(cluster, member, "/v3/auth/authenticate",
                         "{\"name\":\"root\",\"password\":\"" CLUSTER_ROOT_PASSWORD "\"}", NULL);
        token = login.status == 200 ? json_text(login.json, "token") : NULL;
    }
    return http_request(cluster, member, path, body, token);
}

const char *json_text(const cJSON *object, const char *field)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, field));
    return text ? text : "";
}

#include "keys.h"

#include "http.h"
#include "support.h"

#include <inttypes.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

static struct http_reply ask_any_member(const struct cluster *cluster, const char *path,
                                        const char *body)
{
    struct http_reply reply = {.text = "no member is running"};
    for (const int64_t began = now_ms(); now_ms() - began < PATIENCE_MS; sleep_ms(50)) {
        for (int i = 0; i < cluster->size; i++) {
            if (!cluster_member_serves(cluster, i)) {
                continue;
            }
            reply = http_call(cluster, i, path, body);
            /* 401: the token, which can be short-lived, ran out on the way. */
            if (reply.status != 0 && reply.status != 401 && reply.status < 500) {
                return reply;
            }
        }
    }
    harness_fail("no member answered %s: %s", path, reply.text);
}

static const cJSON *must(const struct cluster *cluster, const char *path, const char *body)
{
    const struct http_reply reply = ask_any_member(cluster, path, body);
    if (reply.status != 200 || !reply.json) {
        harness_fail("%s %.200s gave %ld %s", path, body, reply.status, reply.text);
    }
    return reply.json;
}

const char *cluster_post(const struct cluster *cluster, const char *path, const char *body)
{
    return ask_any_member(cluster, path, body).text;
}

static int64_t number(const cJSON *object, const char *field)
{
    return strtoll(json_text(object, field), NULL, 10);
}

static int64_t revision_of(const cJSON *reply)
{
    return number(cJSON_GetObjectItem(reply, "header"), "revision");
}

static const char *decoded(const cJSON *object, const char *field, size_t *size)
{
    const char *text = json_text(object, field);
    const size_t room = strlen(text) + 1;
    unsigned char *bytes = harness_alloc(room);
    const int length = b64_pton(text, bytes, room);
    if (length < 0) {
        harness_fail("etcd sent bad base64: %s", text);
    }
    if (size) {
        *size = (size_t)length;
    }
    return (const char *)bytes;
}

static const char *key_field(const char *key)
{
    return format_text("\"key\":\"%s\"", base64_text(key, strlen(key)));
}

static const char *prefix_fields(const char *prefix)
{
    const size_t size = strlen(prefix);
    if (size == 0) {
        return "\"key\":\"AA==\",\"range_end\":\"AA==\"";
    }
    unsigned char *end = harness_alloc(size + 1);
    memcpy(end, prefix, size + 1);
    end[size - 1]++;
    return format_text("%s,\"range_end\":\"%s\"", key_field(prefix), base64_text(end, size));
}

static struct stored_keys read_range(const struct cluster *cluster, const char *fields)
{
    const char *body =
        format_text("{%s,\"sort_target\":\"CREATE\",\"sort_order\":\"ASCEND\"}", fields);
    const cJSON *found = cJSON_GetObjectItem(must(cluster, "/v3/kv/range", body), "kvs");
    struct stored_key *keys = harness_alloc((size_t)cJSON_GetArraySize(found) * sizeof *keys);
    size_t count = 0;
    for (const cJSON *item = found ? found->child : NULL; item; item = item->next) {
        struct stored_key *key = &keys[count++];
        key->key = decoded(item, "key", NULL);
        key->value = decoded(item, "value", &key->value_size);
        key->create_revision = number(item, "create_revision");
        key->mod_revision = number(item, "mod_revision");
        key->lease = number(item, "lease");
    }
    return (struct stored_keys){.count = count, .at = keys};
}

struct stored_keys cluster_list(const struct cluster *cluster, const char *prefix)
{
    return read_range(cluster, prefix_fields(prefix));
}

int cluster_count(const struct cluster *cluster, const char *prefix)
{
    const char *body = format_text("{%s,\"count_only\":true}", prefix_fields(prefix));
    return (int)number(must(cluster, "/v3/kv/range", body), "count");
}

const struct stored_key *cluster_get(const struct cluster *cluster, const char *key)
{
    const struct stored_keys found = read_range(cluster, key_field(key));
    return found.count > 0 ? found.at : NULL;
}

int64_t cluster_put(const struct cluster *cluster, const char *key, const char *value,
                    int64_t lease)
{
    const char *body = format_text("{%s,\"value\":\"%s\",\"lease\":\"%" PRId64 "\"}",
                                   key_field(key), base64_text(value, strlen(value)), lease);
    return revision_of(must(cluster, "/v3/kv/put", body));
}

bool cluster_delete(const struct cluster *cluster, const char *key)
{
    const char *body = format_text("{%s}", key_field(key));
    return number(must(cluster, "/v3/kv/deleterange", body), "deleted") > 0;
}

int64_t cluster_grant(const struct cluster *cluster, int64_t id, int64_t ttl_s)
{
    const char *body = format_text("{\"ID\":\"%" PRId64 "\",\"TTL\":\"%" PRId64 "\"}", id, ttl_s);
    return number(must(cluster, "/v3/lease/grant", body), "ID");
}

static const char *lease_body(int64_t lease)
{
    return format_text("{\"ID\":\"%" PRId64 "\"}", lease);
}

bool cluster_revoke(const struct cluster *cluster, int64_t lease)
{
    return ask_any_member(cluster, "/v3/lease/revoke", lease_body(lease)).status == 200;
}

int64_t cluster_lease_ttl(const struct cluster *cluster, int64_t lease)
{
    return number(must(cluster, "/v3/lease/timetolive", lease_body(lease)), "TTL");
}

int64_t cluster_revision(const struct cluster *cluster)
{
    return revision_of(must(cluster, "/v3/kv/range", "{\"key\":\"AA==\"}"));
}

void cluster_compact(const struct cluster *cluster, int64_t revision)
{
    must(cluster, "/v3/kv/compaction",
         format_text("{\"revision\":\"%" PRId64 "\",\"physical\":true}", revision));
}

int64_t cluster_applied_index(const struct cluster *cluster)
{
    return number(must(cluster, "/v3/maintenance/status", "{}"), "raftAppliedIndex");
}

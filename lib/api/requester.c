#include "api/requester.h"

#include <cJSON.h>
#include <inttypes.h>
#include <stdio.h>

#define FORMAT_VERSION 1

/* cJSON's numbers are doubles. Process ids and times in milliseconds stay well below this. */
#define EXACT_MAX 9007199254740992.0

char *lfi_requester_prepare(const struct requester *requester)
{
    char text[REQUESTER_VALUE_MAX];
    cJSON *object = cJSON_CreateObject();
    const bool printed = cJSON_AddNumberToObject(object, "leasefence", FORMAT_VERSION) &&
                         cJSON_AddStringToObject(object, "host", requester->host) &&
                         cJSON_AddNumberToObject(object, "pid", (double)requester->pid) &&
                         cJSON_AddStringToObject(object, "label", requester->label) &&
                         cJSON_PrintPreallocated(object, text, sizeof text, false);
    cJSON_Delete(object);
    /* The object stays open for the time. */
    return printed ? strndup(text, strlen(text) - 1) : NULL;
}

struct bytes lfi_requester_stamp(const char *prepared, int64_t since_unix_ms,
                                 char value[REQUESTER_VALUE_MAX])
{
    const int size = snprintf(value, REQUESTER_VALUE_MAX, "%s,\"since_unix_ms\":%" PRId64 "}",
                              prepared, since_unix_ms);
    return (struct bytes){value, (size_t)size};
}

static bool read_text(const cJSON *object, const char *field, char *out, size_t room)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, field));
    if (!text || strlen(text) >= room) {
        return false;
    }
    bytes_store(out, bytes_of(text));
    return true;
}

static bool read_count(const cJSON *object, const char *field, int64_t *out)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, field);
    if (!cJSON_IsNumber(item) || !(item->valuedouble >= 0 && item->valuedouble <= EXACT_MAX)) {
        return false;
    }
    *out = (int64_t)item->valuedouble;
    return true;
}

bool lfi_requester_decode(struct bytes value, struct requester *out)
{
    if (value.size == 0 || value.size >= REQUESTER_VALUE_MAX) {
        return false;
    }
    cJSON *object = cJSON_ParseWithLength(value.data, value.size);
    struct requester requester = {0};
    int64_t version = 0;
    const bool ours = read_count(object, "leasefence", &version) && version == FORMAT_VERSION &&
                      read_text(object, "host", requester.host, sizeof requester.host) &&
                      read_text(object, "label", requester.label, sizeof requester.label) &&
                      read_count(object, "pid", &requester.pid) &&
                      read_count(object, "since_unix_ms", &requester.since_unix_ms);
    cJSON_Delete(object);
    if (ours) {
        *out = requester;
    }
    return ours;
}

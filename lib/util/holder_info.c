#include "util/holder_info.h"

#include "util/json.h"

#include <inttypes.h>
#include <stdio.h>

#define FORMAT_VERSION 1

/* cJSON's numbers are doubles. Process ids and times in milliseconds stay well below this. */
#define EXACT_MAX 9007199254740992.0

char *lfi_holder_info_prepare(const struct holder_info *info)
{
    char text[HOLDER_VALUE_MAX];
    cJSON *object = cJSON_CreateObject();
    const bool printed = cJSON_AddNumberToObject(object, "leasefence", FORMAT_VERSION) &&
                         cJSON_AddStringToObject(object, "host", info->host) &&
                         cJSON_AddNumberToObject(object, "pid", (double)info->pid) &&
                         cJSON_AddStringToObject(object, "label", info->label) &&
                         cJSON_PrintPreallocated(object, text, sizeof text, false);
    cJSON_Delete(object);
    /* The object stays open for the time. */
    return printed ? strndup(text, strlen(text) - 1) : NULL;
}

struct bytes lfi_holder_info_stamp(const char *prepared, int64_t since_unix_ms,
                                   char value[HOLDER_VALUE_MAX])
{
    const int size = snprintf(value, HOLDER_VALUE_MAX, "%s,\"since_unix_ms\":%" PRId64 "}",
                              prepared, since_unix_ms);
    return (struct bytes){value, (size_t)size};
}

/* Gives the size of the JSON string, or 0 if there is no room for it. */
static size_t quote(char *text, char *out, size_t room)
{
    cJSON item = {.type = cJSON_String};
    item.valuestring = text;
    return cJSON_PrintPreallocated(&item, out, (int)room, false) ? strlen(out) : 0;
}

struct bytes lfi_holder_info_add_names(char value[HOLDER_VALUE_MAX], char *const *names,
                                       size_t count)
{
    size_t size = strlen(value) - 1;
    size += (size_t)snprintf(value + size, HOLDER_VALUE_MAX - size, ",\"names\":[");
    for (size_t i = 0; i < count && size + sizeof "]}" < HOLDER_VALUE_MAX; i++) {
        const size_t added = quote(names[i], value + size, HOLDER_VALUE_MAX - sizeof "]}" - size);
        if (added > 0) {
            size += added;
            value[size++] = ',';
        }
    }
    size -= value[size - 1] == ',';
    memcpy(value + size, "]}", sizeof "]}");
    return (struct bytes){value, size + strlen("]}")};
}

void lfi_holder_names_decode(struct bytes value, struct holder_names *out)
{
    out->count = 0;
    if (value.size == 0 || value.size >= HOLDER_VALUE_MAX ||
        !memmem(value.data, value.size, "\"names\":", strlen("\"names\":"))) {
        return;
    }
    cJSON *object = lfi_json_parse(value);
    const cJSON *names = cJSON_GetObjectItemCaseSensitive(object, "names");
    char *end = out->text;
    for (const cJSON *name = names ? names->child : NULL; name; name = name->next) {
        if (cJSON_IsString(name)) {
            bytes_push(&end, bytes_of(name->valuestring));
            out->count++;
        }
    }
    cJSON_Delete(object);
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

bool lfi_holder_info_decode(struct bytes value, struct holder_info *out)
{
    if (value.size == 0 || value.size >= HOLDER_VALUE_MAX) {
        return false;
    }
    cJSON *object = lfi_json_parse(value);
    struct holder_info info = {0};
    int64_t version = 0;
    const bool ours = read_count(object, "leasefence", &version) && version == FORMAT_VERSION &&
                      read_text(object, "host", info.host, sizeof info.host) &&
                      read_text(object, "label", info.label, sizeof info.label) &&
                      read_count(object, "pid", &info.pid) &&
                      read_count(object, "since_unix_ms", &info.since_unix_ms);
    cJSON_Delete(object);
    if (ours) {
        *out = info;
    }
    return ours;
}

#include "etcd/gateway/json_fields.h"

#include "etcd/gateway/base64.h"
#include "etcd/transport.h"
#include "util/json.h"

#include <errno.h>
#include <stdio.h>

/* cJSON recurses once a level and allocates once a value. etcd's deepest reply has 6 levels. */
#define DEPTH_MAX 32
#define VALUES_MAX ((size_t)1 << 20)

static bool check_structure(struct failure *failure, struct bytes text)
{
    size_t depth = 0;
    size_t values = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        const char byte = text.data[i];
        if (byte == '\0') {
            return lfi_failure_malformed(failure, "a NUL byte");
        }
        if (byte == '"') {
            in_string = !in_string;
        } else if (in_string) {
            i += byte == '\\';
        } else if (byte == '{' || byte == '[') {
            values++;
            if (++depth > DEPTH_MAX) {
                return lfi_failure_malformed(failure, "nested too deeply");
            }
        } else if ((byte == '}' || byte == ']') && depth) {
            depth--;
        } else {
            values += byte == ',';
        }
    }
    return values <= VALUES_MAX ||
           lfi_failure_set(failure, ETCD_BAD_REPLY,
                           "the reply is too large: the limit is %zu JSON values", VALUES_MAX);
}

cJSON *lfi_json_root(struct decoder *decoder, struct bytes text)
{
    if (text.size == 0) {
        lfi_failure_malformed(&decoder->failure, "it is empty");
        return NULL;
    }
    if (text.size > TRANSPORT_REPLY_MAX) {
        lfi_failure_oversized(&decoder->failure);
        return NULL;
    }
    if (!check_structure(&decoder->failure, text)) {
        return NULL;
    }
    cJSON *root = lfi_json_parse(text);
    if (!root && errno == ENOMEM) {
        lfi_failure_no_memory(&decoder->failure);
        return NULL;
    }
    if (!cJSON_IsObject(root)) {
        cJSON_Delete(root);
        lfi_failure_malformed(&decoder->failure, "not one whole JSON object");
        return NULL;
    }
    return root;
}

static void refuse(struct decoder *decoder, const char *name)
{
    char what[64];
    snprintf(what, sizeof what, "a bad value for \"%s\"", name);
    lfi_failure_malformed(&decoder->failure, what);
}

/* `types` is a mask of cJSON types. */
static const cJSON *field(struct decoder *decoder, const cJSON *parent, const char *name, int types)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(parent, name);
    if (!item || item->type & types) {
        return item;
    }
    if (!cJSON_IsNull(item)) {
        refuse(decoder, name);
    }
    return NULL;
}

const cJSON *lfi_json_object(struct decoder *decoder, const cJSON *parent, const char *name)
{
    return field(decoder, parent, name, cJSON_Object);
}

bool lfi_json_bool(struct decoder *decoder, const cJSON *parent, const char *name)
{
    return cJSON_IsTrue(field(decoder, parent, name, cJSON_True | cJSON_False));
}

/* Stricter than strtoull, which takes spaces and signs. */
static bool parse_digits(const char *text, uint64_t *value)
{
    *value = 0;
    do {
        if (*text < '0' || *text > '9' || __builtin_mul_overflow(*value, 10U, value) ||
            __builtin_add_overflow(*value, (unsigned)(*text - '0'), value)) {
            return false;
        }
    } while (*++text);
    return true;
}

/* A bare JSON number is refused: cJSON has rounded it to a double already. */
uint64_t lfi_json_uint64(struct decoder *decoder, const cJSON *parent, const char *name)
{
    const cJSON *item = field(decoder, parent, name, cJSON_String);
    uint64_t value = 0;
    if (item && !parse_digits(item->valuestring, &value)) {
        refuse(decoder, name);
        return 0;
    }
    return value;
}

int64_t lfi_json_int64(struct decoder *decoder, const cJSON *parent, const char *name)
{
    const cJSON *item = field(decoder, parent, name, cJSON_String);
    if (!item) {
        return 0;
    }
    const bool negative = item->valuestring[0] == '-';
    uint64_t magnitude;
    int64_t value;
    if (!parse_digits(item->valuestring + negative, &magnitude) ||
        __builtin_mul_overflow(magnitude, negative ? -1 : 1, &value)) {
        refuse(decoder, name);
        return 0;
    }
    return value;
}

const cJSON *lfi_json_array(struct decoder *decoder, const cJSON *parent, const char *name,
                            int element_type, size_t *count)
{
    const cJSON *array = field(decoder, parent, name, cJSON_Array);
    const cJSON *first = array ? array->child : NULL;
    *count = 0;
    for (const cJSON *element = first; element; element = element->next) {
        if (!(element->type & element_type)) {
            refuse(decoder, name);
            *count = 0;
            return NULL;
        }
        ++*count;
    }
    return first;
}

const char *lfi_json_text(struct decoder *decoder, const cJSON *parent, const char *name)
{
    const cJSON *item = field(decoder, parent, name, cJSON_String);
    const struct bytes text = bytes_of(item ? item->valuestring : "");
    char *copy = text.size ? lfi_decoder_take(decoder, text.size + 1, 1) : NULL;
    return copy ? bytes_store(copy, text).data : "";
}

struct bytes lfi_json_unwrap_bytes(struct decoder *decoder, const cJSON *string)
{
    const struct bytes text = bytes_of(string->valuestring);
    char *plain = lfi_decoder_take(decoder, text.size / 4, 3);
    size_t size = 0;
    if (plain && !lfi_base64_decode(plain, &size, text)) {
        lfi_failure_malformed(&decoder->failure, "bytes that are not base64");
    }
    return (struct bytes){plain, size};
}

struct bytes lfi_json_bytes(struct decoder *decoder, const cJSON *parent, const char *name)
{
    const cJSON *item = field(decoder, parent, name, cJSON_String);
    return item ? lfi_json_unwrap_bytes(decoder, item) : (struct bytes){0};
}

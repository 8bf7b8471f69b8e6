#include "core/lock/key.h"

#include <inttypes.h>
#include <stdio.h>

#define LEASE_DIGITS_MAX 16

struct bytes lfi_key_format(char *out, struct bytes name, int64_t lease, uint64_t sequence,
                            struct lock_rule rule)
{
    bytes_store(out, name);
    char *suffix = out + name.size;
    int size = snprintf(suffix, KEY_SUFFIX_MAX, "/%" PRIx64 "-%" PRIu64 "%s", (uint64_t)lease,
                        sequence, rule.mode == LF_MODE_SHARED ? "-s" : "");
    if (rule.mode == LF_MODE_COUNTED) {
        size += snprintf(suffix + size, KEY_SUFFIX_MAX - (size_t)size, "-c%d", rule.permits);
    }
    return (struct bytes){out, name.size + (size_t)size};
}

/* Steps over a non-empty run of these characters. */
static bool skip(const char **at, const char *characters, size_t most)
{
    const size_t count = strspn(*at, characters);
    *at += count;
    return count > 0 && count <= most;
}

static void parse_suffix(const char *suffix, struct key_parts *parts)
{
    const char *at = suffix;
    struct lock_rule rule = {LF_MODE_EXCLUSIVE, 0};
    uint64_t sequence = 0;
    if (!skip(&at, "0123456789abcdef", LEASE_DIGITS_MAX)) {
        return;
    }
    if (*at == '-') {
        sequence = strtoull(++at, NULL, 10);
        if (!skip(&at, "0123456789", KEY_SUFFIX_MAX)) {
            return;
        }
        if (strncmp(at, "-s", 2) == 0) {
            rule.mode = LF_MODE_SHARED;
            at += 2;
        } else if (strncmp(at, "-c", 2) == 0) {
            at += 2;
            const char *digits = at;
            if (!skip(&at, "0123456789", 9)) {
                return;
            }
            rule = (struct lock_rule){LF_MODE_COUNTED, (int)strtol(digits, NULL, 10)};
        }
    }
    if (*at == '\0' && (rule.mode != LF_MODE_COUNTED || rule.permits >= 2)) {
        parts->lease = (int64_t)strtoull(suffix, NULL, 16);
        parts->rule = rule;
        parts->sequence = sequence;
    }
}

bool lfi_key_parse(struct bytes key, struct key_parts *out)
{
    const char *slash = key.size ? memrchr(key.data, '/', key.size) : NULL;
    if (!slash) {
        return false;
    }
    *out = (struct key_parts){.name = {key.data, (size_t)(slash - key.data)}};
    const struct bytes rest = {slash + 1, key.size - out->name.size - 1};
    if (rest.size < KEY_SUFFIX_MAX && !memchr(rest.data, '\0', rest.size)) {
        char suffix[KEY_SUFFIX_MAX];
        parse_suffix(bytes_store(suffix, rest).data, out);
    }
    return true;
}

bool lfi_key_in_queue(struct bytes key, struct bytes name)
{
    return key.size > name.size && bytes_start_with(key, name) && key.data[name.size] == '/' &&
           !memchr(key.data + name.size + 1, '/', key.size - name.size - 1);
}

int64_t lfi_break_lease(int64_t lease, int64_t create_rev)
{
    const uint64_t mixed = (uint64_t)lease ^ (uint64_t)create_rev * UINT64_C(0x9e3779b97f4a7c15);
    return (int64_t)(mixed >> 1 | 1);
}

bool lfi_rules_mix(struct lock_rule left, struct lock_rule right)
{
    return left.mode != LF_MODE_EXCLUSIVE && left.mode == right.mode &&
           left.permits == right.permits;
}

bool lfi_admit(struct admission *admission, struct lock_rule rule)
{
    if (admission->admitted == 0) {
        admission->oldest = rule;
    } else if (!lfi_rules_mix(admission->oldest, rule) ||
               (rule.mode == LF_MODE_COUNTED && admission->admitted >= rule.permits)) {
        /* Nobody overtakes the first request that has to wait, so none starves. */
        admission->closed = true;
    }
    admission->admitted += !admission->closed;
    return !admission->closed;
}

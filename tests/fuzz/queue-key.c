/* The input is a key in etcd, which any client may have written. */
#include "core/lock/key.h"
#include "fuzz.h"

#include <regex.h>

static bool matches(const regex_t *pattern, struct bytes text)
{
    char *copy = text_of(text);
    const bool matched = strlen(copy) == text.size && regexec(pattern, copy, 0, NULL, 0) == 0;
    free(copy);
    return matched;
}

/* A key of another kind of client must count as exclusive, or we would hold beside it. */
static void check_rule(struct lock_rule rule, struct bytes suffix)
{
    static regex_t shared;
    static regex_t counted;
    static bool compiled;
    if (!compiled) {
        REQUIRE(regcomp(&shared, "^[0-9a-f]+-[0-9]+-s$", REG_EXTENDED | REG_NOSUB) == 0);
        REQUIRE(regcomp(&counted, "^[0-9a-f]+-[0-9]+-c[0-9]+$", REG_EXTENDED | REG_NOSUB) == 0);
        compiled = true;
    }
    REQUIRE(rule.mode != LF_MODE_SHARED || matches(&shared, suffix));
    REQUIRE(rule.mode == LF_MODE_COUNTED ? rule.permits >= 2 && matches(&counted, suffix)
                                         : rule.permits == 0);
}

static void check_any_key(struct bytes key)
{
    struct key_parts parts = {0};
    const bool parsed = lfi_key_parse(key, &parts);
    REQUIRE(parsed == (memchr(key.data, '/', key.size) != NULL));
    /* A key stands in the queue of one lock alone. */
    for (size_t size = 0; size <= key.size; size++) {
        REQUIRE(lfi_key_in_queue(key, (struct bytes){key.data, size}) ==
                (parsed && size == parts.name.size));
    }
    if (parsed) {
        const size_t start = parts.name.size + 1;
        check_rule(parts.rule, (struct bytes){key.data + start, key.size - start});
    }
}

static void check_round_trip(struct bytes input)
{
    static const lf_mode modes[] = {LF_MODE_EXCLUSIVE, LF_MODE_SHARED, LF_MODE_COUNTED};
    const int64_t lease = (int64_t)take_number(&input, sizeof lease);
    const uint64_t sequence = take_number(&input, sizeof sequence);
    struct lock_rule rule = {modes[take_number(&input, 1) % 3], 0};
    if (rule.mode == LF_MODE_COUNTED) {
        rule.permits = 2 + (int)(take_number(&input, 2) % (LF_PERMITS_MAX - 1));
    }
    char *room = malloc(input.size + 1 + KEY_SUFFIX_MAX);
    REQUIRE(room);
    const struct bytes key = lfi_key_format(room, input, lease, sequence, rule);
    struct key_parts parts;
    REQUIRE(lfi_key_parse(key, &parts) && lfi_key_in_queue(key, input));
    REQUIRE(bytes_equal(parts.name, input) && parts.lease == lease);
    REQUIRE(parts.rule.mode == rule.mode && parts.rule.permits == rule.permits);
    free(room);
}

void fuzz(struct bytes input)
{
    check_any_key(input);
    check_round_trip(input);
}

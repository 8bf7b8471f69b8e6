/* The value of a lock's key, which is a stored form. */
#include "util/holder_info.h"

#include "harness/harness.h"

static struct bytes encode(const struct holder_info *info, char value[HOLDER_VALUE_MAX])
{
    char *prepared = lfi_holder_info_prepare(info);
    ck_assert_ptr_nonnull(prepared);
    const struct bytes encoded = lfi_holder_info_stamp(prepared, info->since_unix_ms, value);
    free(prepared);
    return encoded;
}

START_TEST(the_stored_form_is_fixed)
{
    const struct holder_info info = {"web1", "say \"hi\"", 4194304, 1700000000123};
    char value[HOLDER_VALUE_MAX];
    ck_assert_str_eq(encode(&info, value).data,
                     "{\"leasefence\":1,\"host\":\"web1\",\"pid\":4194304,"
                     "\"label\":\"say \\\"hi\\\"\",\"since_unix_ms\":1700000000123}");
}
END_TEST

START_TEST(the_longest_texts_of_any_byte_survive)
{
    for (int byte = 1; byte < 256; byte++) {
        struct holder_info info = {.pid = INT32_MAX, .since_unix_ms = INT64_C(1) << 53};
        memset(info.host, byte, sizeof info.host - 1);
        memset(info.label, byte, sizeof info.label - 1);
        char value[HOLDER_VALUE_MAX];
        struct holder_info decoded;
        ck_assert(lfi_holder_info_decode(encode(&info, value), &decoded));
        ck_assert_str_eq(decoded.host, info.host);
        ck_assert_str_eq(decoded.label, info.label);
        ck_assert_int_eq(decoded.pid, info.pid);
        ck_assert_int_eq(decoded.since_unix_ms, info.since_unix_ms);
    }
}
END_TEST

START_TEST(names_are_added_as_far_as_they_fit)
{
    struct holder_info info = {.pid = INT32_MAX, .since_unix_ms = INT64_C(1) << 53};
    for (size_t size = 0; size < sizeof info.label; size++) {
        memset(info.host, 1, sizeof info.host - 1);
        memset(info.label, 1, size);
        char wide[1001] = "";
        char odd[] = "a\"\n\xff";
        memset(wide, 'x', sizeof wide - 1);
        char value[HOLDER_VALUE_MAX];
        encode(&info, value);
        const struct bytes encoded =
            lfi_holder_info_add_names(value, (char *[]){odd, wide, wide, odd}, 4);
        ck_assert(lfi_holder_info_decode(encoded, &(struct holder_info){0}));
        struct holder_names names;
        lfi_holder_names_decode(encoded, &names);
        ck_assert_uint_ge(names.count, size == 0 ? 3 : 1);
        ck_assert_str_eq(names.text, odd);
    }
}
END_TEST

static bool decodes(const char *version, const char *host, const char *pid)
{
    struct holder_info unused;
    return lfi_holder_info_decode(
        bytes_of(format_text("{\"leasefence\":%s,\"host\":%s,\"pid\":%s,\"label\":\"\","
                             "\"since_unix_ms\":1,\"added_later\":[]}",
                             version, host, pid)),
        &unused);
}

START_TEST(other_values_are_not_taken_for_ours)
{
    ck_assert(decodes("1", "\"h\"", "7"));
    ck_assert(!decodes("2", "\"h\"", "7"));
    ck_assert(!decodes("1", "5", "7"));
    ck_assert(!decodes("1", format_text("\"%65s\"", ""), "7"));
    ck_assert(!decodes("1", "\"h\"", "-7"));
    ck_assert(!decodes("1", "\"h\"", "1e300"));
    struct holder_info unused;
    for (const char *const *text = ARGV("", "10.0.0.7", "[1]", "{\"leasefence\":1"); *text;
         text++) {
        ck_assert(!lfi_holder_info_decode(bytes_of(*text), &unused));
    }
}
END_TEST

int main(void)
{
    TCase *tests = test_case("holder_info");
    tcase_add_test(tests, the_stored_form_is_fixed);
    tcase_add_test(tests, the_longest_texts_of_any_byte_survive);
    tcase_add_test(tests, names_are_added_as_far_as_they_fit);
    tcase_add_test(tests, other_values_are_not_taken_for_ours);
    return test_run();
}

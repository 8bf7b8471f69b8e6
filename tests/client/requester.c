/* The value of a lock's key, which is a stored form. */
#include "api/requester.h"

#include "harness/harness.h"

static struct bytes encode(const struct requester *requester, char value[REQUESTER_VALUE_MAX])
{
    char *prepared = lfi_requester_prepare(requester);
    ck_assert_ptr_nonnull(prepared);
    const struct bytes encoded = lfi_requester_stamp(prepared, requester->since_unix_ms, value);
    free(prepared);
    return encoded;
}

START_TEST(the_stored_form_is_fixed)
{
    const struct requester requester = {"web1", "say \"hi\"", 4194304, 1700000000123};
    char value[REQUESTER_VALUE_MAX];
    ck_assert_str_eq(encode(&requester, value).data,
                     "{\"leasefence\":1,\"host\":\"web1\",\"pid\":4194304,"
                     "\"label\":\"say \\\"hi\\\"\",\"since_unix_ms\":1700000000123}");
}
END_TEST

START_TEST(the_longest_texts_of_any_byte_survive)
{
    for (int byte = 1; byte < 256; byte++) {
        struct requester requester = {.pid = INT32_MAX, .since_unix_ms = INT64_C(1) << 53};
        memset(requester.host, byte, sizeof requester.host - 1);
        memset(requester.label, byte, sizeof requester.label - 1);
        char value[REQUESTER_VALUE_MAX];
        struct requester decoded;
        ck_assert(lfi_requester_decode(encode(&requester, value), &decoded));
        ck_assert_str_eq(decoded.host, requester.host);
        ck_assert_str_eq(decoded.label, requester.label);
        ck_assert_int_eq(decoded.pid, requester.pid);
        ck_assert_int_eq(decoded.since_unix_ms, requester.since_unix_ms);
    }
}
END_TEST

static bool decodes(const char *version, const char *host, const char *pid)
{
    struct requester unused;
    return lfi_requester_decode(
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
    struct requester unused;
    for (const char *const *text = ARGV("", "10.0.0.7", "[1]", "{\"leasefence\":1"); *text;
         text++) {
        ck_assert(!lfi_requester_decode(bytes_of(*text), &unused));
    }
}
END_TEST

int main(void)
{
    TCase *tests = test_case("requester");
    tcase_add_test(tests, the_stored_form_is_fixed);
    tcase_add_test(tests, the_longest_texts_of_any_byte_survive);
    tcase_add_test(tests, other_values_are_not_taken_for_ours);
    return test_run();
}

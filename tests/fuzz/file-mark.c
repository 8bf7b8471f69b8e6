/*
 * The input describes a file's mark: a line of the names in its directory, a line of the names in
 * v1, and then the content of v1/lock. If that starts with "=", the rest is a lock's name, and gets
 * its checksum. The guard must agree with the manual's account of the stored form.
 */
#include "fuzz.h"
#include "leasefence-guard.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIDECAR ".data.leasefence"
#define MARK SIDECAR "/v1"

enum {
    NAMES_MAX = 8,
    CHECKSUM_SIZE = 17 /* with its space */
};

struct expectation {
    bool damaged;
    int64_t token;
    char *lock;
};

/* The number that prints as exactly this text, or -1. */
static int64_t plain_number(struct bytes text)
{
    char *copy = text_of(text);
    const int64_t number = strtoll(copy, NULL, 10);
    free(copy);
    char printed[32];
    snprintf(printed, sizeof printed, "%" PRId64, number);
    return number >= 0 && bytes_equal(text, bytes_of(printed)) ? number : -1;
}

static void expect_in_sidecar(struct bytes name, struct expectation *expected)
{
    const bool draft = bytes_start_with(name, bytes_of("tmp-"));
    take_until(&name, '-');
    const size_t size = name.size;
    const struct bytes token = take_until(&name, '-');
    expected->damaged |= !draft || token.size == size || plain_number(token) < 0;
}

static void expect_in_mark(struct bytes name, struct expectation *expected)
{
    const int64_t token = plain_number(name);
    expected->damaged |= token < 1;
    expected->token = token > expected->token ? token : expected->token;
}

/* Leaves out the names that no entry can have, and those that are taken. */
static void make_directories(const char *parent, struct bytes names,
                             void (*expect)(struct bytes, struct expectation *),
                             struct expectation *expected)
{
    const int at = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    REQUIRE(at >= 0);
    for (int count = 0; names.size && count < NAMES_MAX; count++) {
        char *name = text_of(take_until(&names, ' '));
        if (!strchr(name, '/') && mkdirat(at, name, 0700) == 0) {
            expect(bytes_of(name), expected);
        }
        free(name);
    }
    close(at);
}

static char *record_of(const char *lock)
{
    char *record = NULL;
    REQUIRE(asprintf(&record, "%016" PRIx64 " %s\n", fnv1a(bytes_of(lock)), lock) > 0);
    return record;
}

static void make_record(struct bytes content, struct expectation *expected)
{
    const bool named = bytes_start_with(content, bytes_of("="));
    struct bytes lock = {0};
    if (named) {
        lock = (struct bytes){content.data + 1, content.size - 1};
    } else if (content.size > CHECKSUM_SIZE) {
        lock = (struct bytes){content.data + CHECKSUM_SIZE, content.size - CHECKSUM_SIZE - 1};
    }
    expected->lock = text_of(lock);
    char *record = record_of(expected->lock);
    write_file(MARK "/lock", named ? bytes_of(record) : content);
    expected->damaged |= !*expected->lock || strlen(expected->lock) > LF_NAME_MAX ||
                         !(named || bytes_equal(content, bytes_of(record)));
    free(record);
}

static void check_sound(const struct expectation *expected)
{
    int64_t token = 0;
    char *lock = NULL;
    REQUIRE(lf_file_mark("data", &token, &lock) == 0);
    REQUIRE(token == expected->token && strcmp(lock, expected->lock) == 0);
    REQUIRE(token == 1 || lf_file_write("data", lock, token - 1, "", 0) == LF_ESTALE);
    REQUIRE(lf_file_claim("data", lock, token) == 0);
    REQUIRE(lf_file_mark("data", &token, NULL) == 0 && token == expected->token);
    free(lock);
}

void fuzz(struct bytes input)
{
    work_in_scratch_directory();
    const struct bytes in_sidecar = take_until(&input, '\n');
    const struct bytes in_mark = take_until(&input, '\n');
    struct expectation expected = {0};
    REQUIRE(mkdir(SIDECAR, 0700) == 0 && mkdir(MARK, 0700) == 0);
    make_record(input, &expected);
    make_directories(SIDECAR, in_sidecar, expect_in_sidecar, &expected);
    make_directories(MARK, in_mark, expect_in_mark, &expected);

    if (expected.damaged || expected.token == 0) {
        REQUIRE(lf_file_mark("data", NULL, NULL) == LF_ECORRUPT);
        REQUIRE(lf_file_write("data", "jobs", INT64_MAX, "", 0) == LF_ECORRUPT);
    } else {
        check_sound(&expected);
    }
    REQUIRE(access("data", F_OK) != 0);
    REQUIRE(lf_file_reset("data") == 0 && access(SIDECAR, F_OK) != 0 && errno == ENOENT);
    free(expected.lock);
}

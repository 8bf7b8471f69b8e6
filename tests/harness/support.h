/* Small things that every test needs: time, waiting, text, scratch space and ports. */
#ifndef HARNESS_SUPPORT_H
#define HARNESS_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How long to wait for what must happen. Only a failing test waits that long. */
#define PATIENCE_MS 30000

/* Says why on standard error and ends the process, which fails the test. No call of the harness
 * returns an error: it ends here. */
_Noreturn void harness_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says what is not tested on this machine, and why, and returns. tests/run.sh lists these lines,
 * and fails on them in CI. */
void harness_skip(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The directory with the programs of a package that tests/run.sh got from conda-forge. If it is not
 * there, this reports a skip and gives NULL. */
const char *conda_programs(const char *package);

/* Zeroed memory that lasts as long as the process. All that the harness returns is of this kind:
 * never free it. */
void *harness_alloc(size_t size) __attribute__((returns_nonnull));

const char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *base64_text(const void *bytes, size_t size);

int64_t now_ms(void); /* CLOCK_BOOTTIME, the library's clock */
void sleep_ms(int64_t duration);

/* Evaluates the condition again and again until it is true. */
#define WAIT_UNTIL(condition) WAIT_UNTIL_WITHIN(PATIENCE_MS, condition)
#define WAIT_UNTIL_WITHIN(limit_ms, condition)                                                     \
    for (const int64_t wait_began = now_ms(); !(condition);)                                       \
    wait_a_little(wait_began, (limit_ms), __FILE__, __LINE__, #condition)

/* For a long job: waits until the count is at the goal, and fails only if it stands still. */
#define WAIT_FOR_COUNT(count, goal)                                                                \
    for (int64_t wait_count; (wait_count = (count)) != (goal);)                                    \
    WAIT_UNTIL((count) != wait_count)
void wait_a_little(int64_t began, int64_t limit_ms, const char *file, int line, const char *what);

/* A new, empty directory that goes when the process has ended, however it ends. The first is in
 * memory if /dev/shm has the room. The second is under $TMPDIR, or else /var/tmp. */
const char *scratch_dir(void);
const char *scratch_dir_on_disk(void);

const char *file_text(const char *path); /* the whole file; "" if there is none */
void file_set_text(const char *path, const char *text);

/* A loopback port that no other test gets while this process lives, not even between two runs of a
 * server on it. The server must set SO_REUSEADDR, as etcd, PostgreSQL and Redis do. While nothing
 * listens, connections to it are refused. */
int port_reserve(void);
int port_reserve_ipv6(void);

/* Unsets AWS_*, ETCD_*, ETCDCTL_*, proxy variables and LEASEFENCE_*, except LEASEFENCE_TRANSPORT.
 * Sets LEASEFENCE_SINGLE_HOST. */
void environment_scrub(void);

/* The transport that this run is about: $LEASEFENCE_TRANSPORT, or else "gateway". */
const char *test_transport(void);
bool test_on_grpc(void);

#endif

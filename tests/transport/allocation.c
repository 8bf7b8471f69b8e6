/* Fails each of the transport's own allocations in turn. The linker puts these wrappers in. */
#include "driver.h"

#include "util/error.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>

typedef int comparison(const void *, const void *);

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
char *__real_strdup(const char *text);
void *__real_tsearch(const void *key, void **root, comparison *compare);
void *__real_harness_alloc(size_t size);

void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
char *__wrap_strdup(const char *text);
void *__wrap_tsearch(const void *key, void **root, comparison *compare);
void *__wrap_harness_alloc(size_t size);
int __wrap_asprintf(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The allocation that takes it to 0 fails. */
static _Thread_local int countdown;

static bool fails(void)
{
    return countdown > 0 && --countdown == 0;
}

void *__wrap_malloc(size_t size)
{
    return fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return fails() ? NULL : __real_realloc(memory, size);
}

char *__wrap_strdup(const char *text)
{
    return fails() ? NULL : __real_strdup(text);
}

void *__wrap_tsearch(const void *key, void **root, comparison *compare)
{
    return fails() ? NULL : __real_tsearch(key, root, compare);
}

int __wrap_asprintf(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int size = fails() ? -1 : vasprintf(text, format, arguments);
    va_end(arguments);
    return size;
}

void *__wrap_harness_alloc(size_t size)
{
    const int paused = countdown;
    countdown = 0;
    void *memory = __real_harness_alloc(size);
    countdown = paused;
    return memory;
}

static bool watch_is_created(struct driver *driver, struct watcher **out)
{
    struct watcher *watcher =
        driver_add_watch(driver, (struct etcd_watch_request){.key = bytes_of("key")});
    DRIVE_UNTIL(driver, !watcher->exchange || watcher->times_created || watcher->error);
    *out = watcher;
    return watcher->times_created;
}

/* Gives NULL if all went well, or else the error. */
static const char *watch_and_write(struct driver *driver)
{
    struct watcher *watcher;
    if (!watch_is_created(driver, &watcher)) {
        return watcher->exchange ? watcher->error : "out of memory";
    }
    const struct etcd_op ops[] = {put_op("key", "value"), get_op("key")};
    const struct answer *answer =
        driver_send(driver, (struct etcd_request){ETCD_TXN, .ops = ops, .op_count = 2});
    DRIVE_UNTIL(driver, !answer->exchange || answer->done);
    if (!answer->exchange || answer->reply.error) {
        return answer->exchange ? answer->reply.error : "out of memory";
    }
    DRIVE_UNTIL(driver, watcher->event_count || watcher->error);
    return watcher->error;
}

START_TEST(each_failed_allocation_is_reported_and_survived)
{
    const struct cluster *cluster =
        cluster_start(&(struct cluster_options){.auth = CLUSTER_AUTH_SIMPLE});
    struct driver *login = driver_open(cluster->endpoints);
    const char *token = driver_call(login, (struct etcd_request){ETCD_AUTHENTICATE, .user = "root",
                                                                 .password = CLUSTER_ROOT_PASSWORD})
                            .token;
    int failing = 1;
    for (bool all_passed = false; !all_passed; failing++) {
        struct driver *driver = driver_new(cluster->endpoints, NULL, (struct certificate){0});
        driver->route.token = token;
        countdown = failing;
        const int code = driver_try_open(driver);
        const char *error = code ? NULL : watch_and_write(driver);
        all_passed = countdown > 0;
        countdown = 0;
        if (code) {
            ck_assert_int_eq(code, LF_ENOMEM);
            continue;
        }
        ck_assert_pstr_eq(error, all_passed ? NULL : "out of memory");
        ck_assert_pstr_eq(watch_and_write(driver), NULL);
        driver_close(driver);
    }
    ck_assert_int_gt(failing, 10);
    driver_close(login);
}
END_TEST

int main(void)
{
    tcase_add_test(test_case("allocation"), each_failed_allocation_is_reported_and_survived);
    return test_run();
}

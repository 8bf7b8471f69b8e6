/* Fails each allocation in turn: the transport's own, through wrappers that the linker puts in, and
 * those of libnghttp2 and cJSON, through their hooks. */
#include "driver.h"

#include "util/error.h"

#include <cJSON.h>
#include <errno.h>
#include <malloc.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>

#ifdef HAVE_GRPC
#include <nghttp2/nghttp2.h>
#endif

#define BURST 40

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
    if (countdown == 0 || --countdown > 0) {
        return false;
    }
    errno = ENOMEM;
    return true;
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

#ifdef HAVE_GRPC
int __wrap_nghttp2_session_client_new2(nghttp2_session **session,
                                       const nghttp2_session_callbacks *callbacks, void *context,
                                       const nghttp2_option *options);

static void *http2_malloc(size_t size, void *context)
{
    (void)context;
    return __wrap_malloc(size);
}

static void http2_free(void *memory, void *context)
{
    (void)context;
    free(memory);
}

static void *http2_calloc(size_t count, size_t size, void *context)
{
    (void)context;
    return __wrap_calloc(count, size);
}

static void *http2_realloc(void *memory, size_t size, void *context)
{
    (void)context;
    return __wrap_realloc(memory, size);
}

int __wrap_nghttp2_session_client_new2(nghttp2_session **session,
                                       const nghttp2_session_callbacks *callbacks, void *context,
                                       const nghttp2_option *options)
{
    nghttp2_mem hooks = {NULL, http2_malloc, http2_free, http2_calloc, http2_realloc};
    return nghttp2_session_client_new3(session, callbacks, context, options, &hooks);
}
#endif

static bool watch_is_created(struct transport_driver *driver, struct watcher **out)
{
    struct watcher *watcher =
        driver_add_watch(driver, (struct etcd_watch_request){.key = bytes_of("key")});
    DRIVE_UNTIL(driver, !watcher->exchange || watcher->times_created || watcher->error);
    *out = watcher;
    return watcher->times_created;
}

/* Check's assertions allocate, so they cannot be used during the countdown. */
static void require_no_memory(enum etcd_outcome outcome, const char *error,
                              enum etcd_outcome wanted)
{
    if (outcome != wanted || strcmp(error, "out of memory") != 0) {
        harness_fail("outcome %d, not %d: %s", outcome, wanted, error);
    }
}

/* False if memory ran out. A write gives ETCD_NO_RESOURCES only if it was not applied. */
static bool watch_and_write(struct transport_driver *driver, const char *value)
{
    struct watcher *watcher;
    if (watch_is_created(driver, &watcher)) {
        const struct etcd_op ops[] = {put_op("key", value), get_op("key")};
        const struct answer *answer =
            driver_send(driver, (struct etcd_request){ETCD_TXN, .ops = ops, .op_count = 2});
        DRIVE_UNTIL(driver, !answer->exchange || answer->done);
        if (!answer->exchange) {
            return false;
        }
        const struct etcd_reply reply = answer->reply;
        if (reply.error) {
            const struct etcd_op_result stored =
                ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK).results[0];
            const bool applied = stored.kv_count && strcmp(stored.kvs[0].value.data, value) == 0;
            require_no_memory(reply.outcome, reply.error,
                              applied || reply.outcome == ETCD_UNKNOWN ? ETCD_UNKNOWN
                                                                       : ETCD_NO_RESOURCES);
            return false;
        }
        DRIVE_UNTIL(driver, watcher->event_count || watcher->error);
    }
    if (watcher->error) {
        require_no_memory(watcher->outcome, watcher->error, ETCD_NO_RESOURCES);
    }
    return watcher->exchange && !watcher->error;
}

START_TEST(each_failed_allocation_is_reported_and_survived)
{
    const struct cluster *cluster =
        cluster_start(&(struct cluster_options){.auth = CLUSTER_AUTH_SIMPLE});
    struct transport_driver *login = driver_open(cluster->endpoints);
    const char *token = driver_call(login, (struct etcd_request){ETCD_AUTHENTICATE, .user = "root",
                                                                 .password = CLUSTER_ROOT_PASSWORD})
                            .auth_token;
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, free});
    int failing = 1;
    for (bool all_passed = false; !all_passed; failing++) {
        struct transport_driver *driver =
            driver_new(cluster->endpoints, NULL, (struct certificate){0});
        driver->route.auth_token = token;
        const char *value = format_text("%d", failing);
        countdown = failing;
        const int code = driver_try_open(driver);
        const bool succeeded = code == 0 && watch_and_write(driver, value);
        all_passed = countdown > 0;
        countdown = 0;
        if (code) {
            ck_assert_int_eq(code, LF_ENOMEM);
            continue;
        }
        ck_assert(succeeded || !all_passed);
        ck_assert(watch_and_write(driver, "again"));
        driver_close(driver);
    }
    ck_assert_int_gt(failing, 10);
    driver_close(login);
}
END_TEST

/* The sanitizers have allocators of their own, and offer this in place of mallinfo2. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

static size_t heap_in_use(void)
{
    return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes()
                                                   : mallinfo2().uordblks;
}

static void watch_and_cancel(struct transport_driver *driver, size_t count)
{
    struct watcher *watchers[BURST];
    for (size_t i = 0; i < count; i++) {
        ck_assert(watch_is_created(driver, &watchers[i]));
    }
    for (size_t i = 0; i < count; i++) {
        driver->transport->cancel(driver->transport, watchers[i]->exchange);
    }
    ck_assert_outcome(driver_run(driver, get_op("key")), ETCD_OK);
}

START_TEST(the_memory_of_a_burst_is_given_back)
{
    struct transport_driver *driver = driver_open(cluster_start(NULL)->endpoints);
    watch_and_cancel(driver, 8);
    const size_t before = heap_in_use();
    watch_and_cancel(driver, BURST);
    /* The driver keeps a record of each watch for good. */
    ck_assert_uint_lt(heap_in_use(), before + BURST * sizeof(struct watcher) + (64 << 10));
    driver_close(driver);
}
END_TEST

int main(void)
{
    tcase_add_test(test_case("allocation"), each_failed_allocation_is_reported_and_survived);
    tcase_add_test(test_case("heap"), the_memory_of_a_burst_is_given_back);
    return test_run();
}

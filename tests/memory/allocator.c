#include "allocator.h"

#include <cJSON.h>
#include <curl/curl.h>
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

static atomic_bool is_armed;
static _Thread_local bool is_spared;
static atomic_int countdown; /* fails while this is below 0, and not below -planned */
static atomic_int planned;
static atomic_int failed;

void allocator_plan(int successes, int failures)
{
    countdown = successes;
    planned = failures;
    failed = 0;
}

int allocator_failures(void)
{
    return failed;
}

void allocator_set_armed(bool armed)
{
    is_armed = armed;
}

void allocator_spare_this_thread(bool spared)
{
    is_spared = spared;
}

static bool must_fail(void)
{
    const int position = is_armed && !is_spared ? --countdown : 0;
    if (position >= 0 || position < -planned) {
        return false;
    }
    failed++;
    errno = ENOMEM;
    return true;
}

#define WRAP(type, function, parameters, arguments, fails, failure)                                \
    type __real_##function parameters;                                                             \
    type __wrap_##function parameters;                                                             \
    type __wrap_##function parameters                                                              \
    {                                                                                              \
        return (fails) ? (failure) : __real_##function arguments;                                  \
    }

/* clang-format off */
WRAP(void *, malloc, (size_t size), (size), must_fail(), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), must_fail(), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), must_fail(), NULL)
WRAP(char *, strdup, (const char *text), (text), must_fail(), NULL)
WRAP(char *, strndup, (const char *text, size_t size), (text, size), must_fail(), NULL)
WRAP(FILE *, open_memstream, (char **text, size_t *size), (text, size), must_fail(), NULL)
WRAP(FILE *, fdopen, (int fd, const char *mode), (fd, mode), must_fail(), NULL)
WRAP(DIR *, fdopendir, (int fd), (fd), must_fail(), NULL)
WRAP(void *, tsearch, (const void *key, void **root, int (*compare)(const void *, const void *)),
     (key, root, compare), !tfind(key, root, compare) && must_fail(), NULL)
WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset), must_fail(), MAP_FAILED)
WRAP(void *, mmap64, (void *at, size_t size, int access, int flags, int fd, off64_t offset),
     (at, size, access, flags, fd, offset), must_fail(), MAP_FAILED)
WRAP(int, eventfd, (unsigned count, int flags), (count, flags), must_fail(), -1)
WRAP(int, pthread_create,
     (pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument),
     (thread, attributes, body, argument), must_fail(), ENOMEM)
WRAP(CURL *, curl_easy_init, (void), (), must_fail(), NULL)
WRAP(CURLM *, curl_multi_init, (void), (), must_fail(), NULL)
WRAP(CURLU *, curl_url, (void), (), must_fail(), NULL)
WRAP(struct curl_slist *, curl_slist_append, (struct curl_slist *list, const char *text),
     (list, text), must_fail(), NULL)
WRAP(cJSON *, cJSON_CreateObject, (void), (), must_fail(), NULL)
/* clang-format on */

int __wrap_asprintf(char **out, const char *format, ...) __attribute__((format(printf, 2, 3)));

int __wrap_asprintf(char **out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int size = must_fail() ? -1 : vasprintf(out, format, arguments);
    va_end(arguments);
    return size;
}

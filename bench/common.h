/* What all the benchmark's programs share. They leave out the harness where they are measured. */
#ifndef BENCH_COMMON_H
#define BENCH_COMMON_H

#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    if (clock_gettime(clock, &now) != 0) {
        err(EXIT_FAILURE, "cannot read a clock");
    }
    return (int64_t)now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

static inline int64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline double ms_since(int64_t began_ns)
{
    return (double)(now_ns() - began_ns) / (double)NS_PER_MS;
}

/* Takes what an allocator returned. */
static inline void *allocated(void *memory)
{
    if (!memory) {
        errx(EXIT_FAILURE, "out of memory");
    }
    return memory;
}

/* Gives the array, which has `count` items, room for one more. It doubles at powers of two. */
static inline void *with_room(void *array, size_t count, size_t item_size)
{
    const size_t room = count ? 2 * count : 1;
    return (count & (count - 1)) == 0 ? allocated(reallocarray(array, room, item_size)) : array;
}

/* Reads the number at *text, and moves past it. */
static inline int64_t take_number(const char **text)
{
    char *end = NULL;
    const int64_t number = strtoll(*text, &end, 10);
    if (end == *text || number < 0) {
        errx(EXIT_FAILURE, "expected a number, not \"%s\"", *text);
    }
    *text = end;
    return number;
}

#endif

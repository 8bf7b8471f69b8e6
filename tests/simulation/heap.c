#include "heap.h"

#include "chance.h"
#include "tally.h"
#include "timeline.h"

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void __real_free(void *block);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void __wrap_free(void *block);

struct heap heap;

static bool grants(void)
{
    if (heap.in_core && chance_percent(heap.fail_percent)) {
        tally(TALLY_ALLOCATION_FAILED);
        TELL("", "an allocation fails");
        return false;
    }
    heap.blocks += heap.in_core;
    return true;
}

void *__wrap_malloc(size_t size)
{
    return grants() ? __real_malloc(size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return grants() ? __real_calloc(count, size) : NULL;
}

void __wrap_free(void *block)
{
    heap.blocks -= heap.in_core && block;
    __real_free(block);
}

/* What the fuzz targets share. run.sh builds and runs them. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "util/bytes.h"

#include <stdint.h>
#include <stdio.h>

/* Each target defines this. */
void fuzz(struct bytes input);

/* A property that must hold for every input. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Takes up to eight bytes off the front, as a little-endian number. */
uint64_t take_number(struct bytes *input, size_t size);

/* Takes all up to the separator off the front, and the separator too. */
struct bytes take_until(struct bytes *input, char separator);

/* A terminated copy, for the caller to free. */
char *text_of(struct bytes bytes);

void write_file(const char *path, struct bytes content);

/* Makes a scratch directory the current one, once. */
void work_in_scratch_directory(void);

/* 64-bit FNV-1a, written apart from the guard's own. */
uint64_t fnv1a(struct bytes bytes);

#endif

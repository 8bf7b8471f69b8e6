/* The calling thread's last failure. Each shared library links a private copy. */
#ifndef LF_UTIL_ERROR_H
#define LF_UTIL_ERROR_H

#include "leasefence-error.h"

#include <assert.h>
#include <stdint.h>

#define ERROR_TEXT_MAX 4096

/* Checked only with --enable-assertions: a released library must not abort its host. */
#ifdef ENABLE_ASSERTIONS
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((void)(0 && (condition)))
#endif

/* Records the text and yields the code. A macro, so that static analysis sees the result. */
#define FAIL(code, ...) (lfi_error_set(__VA_ARGS__), (code))

/* The arguments may include lfi_error_text(), to add context. Keeps errno. */
void lfi_error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *lfi_error_text(void);
const char *lfi_error_summary(int code);

/* 0 for a valid lock name, else LF_EINVAL with the cause recorded. */
int lfi_check_name(const char *name);

/* Likewise for a name and a token of it. */
int lfi_check_token(const char *name, int64_t token);

#endif

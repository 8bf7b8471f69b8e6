/* The descriptor from which a guard takes new content. */
#ifndef LF_UTIL_INPUT_H
#define LF_UTIL_INPUT_H

#include "util/error.h"

#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file that was just written, or that an earlier attempt has read, would give empty content. */
static inline int check_input_not_spent(int input)
{
    struct stat info;
    const bool spent = fstat(input, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0 &&
                       lseek(input, 0, SEEK_CUR) >= info.st_size;
    return spent ? FAIL(LF_EINVAL, "the input is already at the end of its file, so the new "
                                   "content would be empty: rewind it, or open it again")
                 : 0;
}

#endif

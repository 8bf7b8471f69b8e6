/* What `file` and `s3` share: the actions on content that a guard's mark protects. */
#ifndef LF_TOOLS_CONTENT_H
#define LF_TOOLS_CONTENT_H

#include "fence.h"

enum {
    CONTENT_FLAG_TRUST_PIPE = FENCE_FLAG_TOKEN + 1
};

#define CONTENT_FLAGS                                                                              \
    FENCE_FLAGS, [CONTENT_FLAG_TRUST_PIPE] = {                                                     \
                     "trust-pipe", 0, NULL,                                                        \
                     "write any standard input, even if its producer fails"}

/* What an action is about. */
struct target {
    const char *name;   /* a path or a URL */
    struct fence fence; /* zero if the action takes no token */
    void *handle;       /* the guard's own */
    void *draft;
};

/* A guard's calls. All but `print` give its result code. */
struct content_guard {
    const char *operand; /* what messages call the target */
    bool reads_without_token;
    const char *(*last_error)(void);
    int (*open)(struct target *target); /* may be NULL, with `close` */
    void (*close)(struct target *target);
    int (*claim)(struct target *target);
    int (*print)(struct target *target); /* reports, and gives the exit status */
    int (*write_input)(struct target *target);
    int (*begin)(struct target *target);
    int (*append)(struct target *target, const void *data, size_t size);
    int (*commit)(struct target *target);
    void (*abort)(struct target *target);
    int (*remove)(struct target *target); /* may be NULL */
    int (*mark)(struct target *target, int64_t *token);
    int (*highest)(struct target *target, int64_t *token);
    int (*reset)(struct target *target);
};

/* Performs the action in the first operand on the second. Gives the exit status. */
int content_run(const struct invocation *call, const struct content_guard *guard);

/* The exit status for a result of the guard, after saying what it reports for a failure. */
int content_checked(const struct content_guard *guard, int code);

#endif

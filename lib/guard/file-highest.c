/* The highest mark in a tree of directories. */
#include "guard/file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

/* Each level holds descriptors and stack. */
#define DEPTH_MAX 100

struct search {
    const char *path; /* of the directory that is being listed */
    int depth;
    int64_t *highest;
    int status;
};

static int read_sidecar(int parent, const char *name, const struct search *search)
{
    struct guarded_file file = {.path = search->path,
                                .parent = fcntl(parent, F_DUPFD_CLOEXEC, 0),
                                .sidecar = -1,
                                .mark = -1,
                                .staging = -1};
    snprintf(file.sidecar_name, sizeof file.sidecar_name, "%s", name);
    struct mark mark;
    const int status =
        file.parent < 0 ? step_failed(&file, "read the mark of") : lfi_mark_read(&file, &mark);
    if (status == 0 && mark.token > *search->highest) {
        *search->highest = mark.token;
    }
    return lfi_file_close(&file, status == LF_ENOTFOUND ? 0 : status);
}

static int visit(int parent, const char *name, void *user);

/* Closes the directory. */
static int search_directory(int directory, struct search *search)
{
    if (directory < 0 || lfi_fs_list(directory, visit, search) < 0) {
        search->status = lfi_guard_fail_io(search->path, "list", errno);
    }
    lfi_fs_close(directory);
    return search->status;
}

static int descend(int parent, const char *name, struct search *search)
{
    if (fnmatch(".?*.leasefence?(-+([0-9a-f]))", name, FNM_EXTMATCH) == 0) {
        return read_sidecar(parent, name, search);
    }
    const int directory = lfi_fs_open_directory(parent, name);
    if (directory < 0 && (errno == ENOTDIR || errno == ELOOP || errno == ENOENT)) {
        return 0;
    }
    if (search->depth > DEPTH_MAX) {
        lfi_fs_close(directory);
        return FAIL(LF_ELIMIT, QUOTED_PATH " is more than %d directories deep", search->path,
                    DEPTH_MAX);
    }
    return search_directory(directory, search);
}

static int visit(int parent, const char *name, void *user)
{
    struct search *outer = user;
    char *path = NULL;
    if (asprintf(&path, "%s/%s", outer->path, name) < 0) {
        outer->status = lfi_guard_fail_io(outer->path, "list", ENOMEM);
        return 1;
    }
    struct search inner = {.path = path, .depth = outer->depth + 1, .highest = outer->highest};
    outer->status = descend(parent, name, &inner);
    free(path);
    return outer->status != 0;
}

int lf_file_highest(const char *directory, int64_t *token)
{
    if (!directory || !*directory || !token) {
        return FAIL(LF_EINVAL, "lf_file_highest needs a directory and a place for the token");
    }
    int64_t highest = 0;
    struct search search = {.path = directory, .highest = &highest};
    const int status =
        search_directory(open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC), &search);
    if (status == 0) {
        *token = highest;
    }
    return status;
}

#include "util/fork.h"

#include "util/error.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

int lfi_fork_detector_init(struct fork_detector *detector)
{
    bool *page =
        mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    if (madvise(page, sizeof *page, MADV_WIPEONFORK) != 0) {
        lfi_error_set("leasefence needs Linux 4.14 or later: MADV_WIPEONFORK: %s", strerror(errno));
        munmap(page, sizeof *page);
        return LF_EINVAL;
    }
    *page = true;
    detector->is_parent = page;
    return 0;
}

void lfi_fork_detector_clear(struct fork_detector *detector)
{
    if (detector->is_parent) {
        munmap(detector->is_parent, sizeof *detector->is_parent);
    }
}

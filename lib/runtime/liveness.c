#include "runtime/liveness.h"

#include "util/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

struct liveness {
    pthread_mutex_t mutex;
    atomic_bool ended; /* so that one child's hold of the mutex does not mislead another */
};

int lfi_liveness_new(struct liveness **out)
{
    struct liveness *liveness =
        mmap(NULL, sizeof *liveness, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (liveness == MAP_FAILED) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&liveness->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    *out = liveness;
    return 0;
}

void lfi_liveness_free(struct liveness *liveness)
{
    if (liveness) {
        munmap(liveness, sizeof *liveness);
    }
}

void lfi_liveness_begin(struct liveness *liveness)
{
    pthread_mutex_lock(&liveness->mutex);
}

void lfi_liveness_end(struct liveness *liveness)
{
    liveness->ended = true;
    pthread_mutex_unlock(&liveness->mutex);
}

bool lfi_liveness_ended(struct liveness *liveness)
{
    const int result = liveness->ended ? EBUSY : pthread_mutex_trylock(&liveness->mutex);
    if (result == 0 || result == EOWNERDEAD) {
        lfi_liveness_end(liveness);
    }
    return liveness->ended;
}

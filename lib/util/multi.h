/* libcurl 7.88 gives each multi handle a socket pair that survives exec, and no way to reach it. */
#ifndef LF_UTIL_MULTI_H
#define LF_UTIL_MULTI_H

#include <curl/curl.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MULTI_TRIES_MAX 8

/* 1 if that queue of the descriptor holds bytes, 0 if it is empty, and -1 if there is none. */
static inline int has_bytes(int fd, unsigned long queue)
{
    int count = 0;
    return ioctl(fd, queue, &count) == 0 ? count > 0 : -1;
}

/* Whether a wake-up of the handle travels between these two descriptors. */
static inline bool is_pair_of(CURLM *multi, const int pair[2])
{
    return has_bytes(pair[0], FIONREAD) == 0 && has_bytes(pair[1], TIOCOUTQ) == 0 &&
           curl_multi_wakeup(multi) == CURLM_OK && has_bytes(pair[0], FIONREAD) == 1 &&
           has_bytes(pair[1], TIOCOUTQ) == 1;
}

/* The pair takes the lowest free descriptors, unless another thread opens or closes one just then.
 * NULL if memory or descriptors are short. */
static inline CURLM *new_multi_closed_on_exec(void)
{
    CURLM *multi = NULL;
    for (int tries = 0; tries < MULTI_TRIES_MAX; tries++) {
        curl_multi_cleanup(multi);
        int pair[2];
        if (pipe2(pair, O_CLOEXEC) != 0) {
            return NULL;
        }
        close(pair[0]);
        close(pair[1]);
        multi = curl_multi_init();
        if (!multi) {
            break;
        }
        if (is_pair_of(multi, pair)) {
            fcntl(pair[0], F_SETFD, FD_CLOEXEC);
            fcntl(pair[1], F_SETFD, FD_CLOEXEC);
            break;
        }
    }
    return multi;
}

#endif

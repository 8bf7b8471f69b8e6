/* libcurl 7.88 gives each multi handle a socket pair that survives exec, and no way to reach it. */
#ifndef LF_UTIL_MULTI_H
#define LF_UTIL_MULTI_H

#include <curl/curl.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

static inline int bytes_waiting(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 ? count : -1;
}

/* The pair takes the lowest free descriptors; a wake-up through it proves that these are the ones.
 * NULL if memory or descriptors are short. */
static inline CURLM *new_multi_closed_on_exec(void)
{
    int pair[2];
    if (pipe2(pair, O_CLOEXEC) != 0) {
        return NULL;
    }
    close(pair[0]);
    close(pair[1]);
    CURLM *multi = curl_multi_init();
    if (multi && bytes_waiting(pair[0]) == 0 && curl_multi_wakeup(multi) == CURLM_OK &&
        bytes_waiting(pair[0]) == 1) {
        fcntl(pair[0], F_SETFD, FD_CLOEXEC);
        fcntl(pair[1], F_SETFD, FD_CLOEXEC);
    }
    return multi;
}

#endif

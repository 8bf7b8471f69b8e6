#include "notify.h"

#include "arguments.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

bool notify_wanted(void)
{
    const char *main_process = getenv("SYSTEMD_EXEC_PID");
    int64_t pid = 0;
    return getenv("NOTIFY_SOCKET") &&
           (!main_process || !parse_number(main_process, &pid) || pid == getpid());
}

bool notify_send(const char *message)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t size = path ? strlen(path) : 0;
    if (size == 0 || size > sizeof address.sun_path) {
        return false;
    }
    memcpy(address.sun_path, path, size);
    if (*path == '@') {
        address.sun_path[0] = '\0';
    }
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) {
        return false;
    }
    const bool sent =
        sendto(fd, message, strlen(message), MSG_NOSIGNAL, (const struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size)) >= 0;
    close(fd);
    return sent;
}

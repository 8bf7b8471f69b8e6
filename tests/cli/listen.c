/* listen PATH: stands in for systemd, and prints each datagram that comes to that socket. A leading
 * "@" means the abstract namespace. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argc > 1 ? argv[1] : "");
    const size_t size = offsetof(struct sockaddr_un, sun_path) + strlen(address.sun_path);
    if (address.sun_path[0] == '@') {
        address.sun_path[0] = '\0';
    }
    const int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, (socklen_t)size) != 0) {
        perror("listen");
        return 1;
    }
    char message[8192] = "listening\n";
    for (ssize_t count = (ssize_t)strlen(message); count >= 0;
         count = recv(fd, message, sizeof message, 0)) {
        fwrite(message, 1, (size_t)count, stdout);
        fflush(stdout);
    }
    return 1;
}

#include "resolver.h"

#include "process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdatomic.h>
#include <unistd.h>

static const char *const *_Atomic answer = ARGV("127.0.0.1");
static atomic_bool lookups_hang;
static atomic_int lookups_begun;

void resolver_set_addresses(const char *const *addresses)
{
    answer = argv_join(addresses, NULL);
}

void resolver_set_hanging(bool hanging)
{
    lookups_hang = hanging;
}

int resolver_lookups_begun(void)
{
    return lookups_begun;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    (void)name;
    lookups_begun++;
    while (lookups_hang) {
        usleep(1000);
    }
    /* A real lookup needs a descriptor for its files and its socket. */
    const int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return EAI_SYSTEM;
    }
    close(fd);
    const union {
        void *symbol;
        __typeof__(getaddrinfo) *function;
    } real = {dlsym(RTLD_NEXT, "getaddrinfo")};
    for (const char *const *address = answer; *address; address++) {
        if (!real.function || real.function(*address, service, req, pai) != 0) {
            return EAI_FAIL;
        }
        while (*pai) {
            pai = &(*pai)->ai_next;
        }
    }
    return 0;
}

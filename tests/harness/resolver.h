/* Takes the place of libc's getaddrinfo, for libcurl too, so that no name server is asked. A test
 * program that wants it lists resolver.c among its own sources. */
#ifndef HARNESS_RESOLVER_H
#define HARNESS_RESOLVER_H

#include <stdbool.h>

/* From now on every name has these loopback addresses, in this order. At first it has 127.0.0.1. */
void resolver_set_addresses(const char *const *addresses);

void resolver_set_hanging(bool hanging);
int resolver_lookups_begun(void);

#endif

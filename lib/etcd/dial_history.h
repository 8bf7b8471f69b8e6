/* What earlier connections have shown about one endpoint. Its name may have several addresses, and
 * libcurl would take the first that accepts a connection, even if nothing answers there. */
#ifndef LF_ETCD_DIAL_HISTORY_H
#define LF_ETCD_DIAL_HISTORY_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define FAILED_ADDRESSES_MAX 16

struct ip_address {
    char text[INET6_ADDRSTRLEN]; /* empty for none */
};

/* It starts zeroed. */
struct dial_history {
    bool has_answered;    /* so the endpoint's scheme and protocol are right */
    bool lookup_outdated; /* a connection has failed since the name was last resolved */
    int64_t left_ms;      /* when a working connection was last given up, on the poller's clock */
    size_t failed_count;
    struct ip_address failed[FAILED_ADDRESSES_MAX]; /* new connections pass over these */
};

void lfi_dial_history_add_failure(struct dial_history *history, const struct ip_address *address);
bool lfi_dial_history_has_failed(const struct dial_history *history,
                                 const struct ip_address *address);

/* Whether to give up a connection that works, but whose server cannot serve. The next one may
 * reach another member, at another address or through a balancer. It says yes at most once a
 * second, since handshakes are costly for a cluster in trouble. */
bool lfi_dial_history_may_leave(struct dial_history *history, int64_t now_ms);

#endif

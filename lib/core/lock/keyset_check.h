/* Shows, after each renewal, that a request's keys still stand on the client's lease.
 *
 * A break moves a holder's key to a lease that nobody renews. That key may go one TTL later, so a
 * hold's deadline counts from the latest check of its keys, as well as from the latest renewal. */
#ifndef LF_CORE_LOCK_KEYSET_CHECK_H
#define LF_CORE_LOCK_KEYSET_CHECK_H

#include "core/lock/request.h"

/* For a standing keyset. True if its keys were checked after the latest renewal. Otherwise a check
 * is under way, and touches their queues when it is done. */
bool lfi_keyset_check(struct keyset *keyset);

/* A key of a standing keyset is on another lease. The request may be freed. */
void lfi_keyset_moved(struct keyset *keyset);

#endif

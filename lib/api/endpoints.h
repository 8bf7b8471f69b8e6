/* The endpoints setting: a comma-separated list, as etcdctl takes it. */
#ifndef LF_API_ENDPOINTS_H
#define LF_API_ENDPOINTS_H

#include "etcd/transport.h"

/* Endpoints without a scheme take `tls_by_default`. On failure the cause is recorded and there is
 * nothing to clear. */
int lfi_endpoints_parse(const char *list, bool tls_by_default,
                        struct endpoint out[TRANSPORT_MEMBERS_MAX], size_t *out_count);
void lfi_endpoints_clear(struct endpoint *endpoints, size_t count);

#endif

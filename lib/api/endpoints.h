/* The endpoints setting: a comma-separated list, as etcdctl takes it. */
#ifndef LF_API_ENDPOINTS_H
#define LF_API_ENDPOINTS_H

#include "runtime/conn_settings.h"

/* What the other settings require of the endpoints. */
struct endpoint_policy {
    const char *tls_source; /* the setting that asks for TLS, as the user wrote it; or NULL */
    bool sends_password;
};

/* An endpoint without a scheme uses TLS if the policy or another endpoint asks for it. No name is
 * looked up. On failure the cause is recorded and there is nothing to clear. */
int lfi_endpoints_parse(const char *list, struct endpoint_policy policy,
                        struct endpoint out[TRANSPORT_MEMBERS_MAX], size_t *out_count);
void lfi_endpoints_clear(struct endpoint *endpoints, size_t count);

/* Takes a URL that a member advertises, if it has no less protection than the given endpoints.
 * Gives NULL, or else the reason not to use it, and then there is nothing to clear. */
const char *lfi_endpoint_parse_advertised(struct bytes url, const struct conn_settings *given,
                                          struct endpoint *out);

/* A copy of the path that survives a change of directory. Links stay links. */
int lfi_absolute_path(const char *path, char **out);

#endif

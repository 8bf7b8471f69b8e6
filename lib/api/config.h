/* Turns a config into what a client runs on. */
#ifndef LF_API_CONFIG_H
#define LF_API_CONFIG_H

#include "api/credential.h"
#include "etcd/transport.h"
#include "leasefence.h"

enum transport_choice {
    TRANSPORT_AUTO,
    TRANSPORT_GATEWAY,
    TRANSPORT_GRPC,
};

/* Checked as a whole, with its files read. It owns every string. */
struct settings {
    struct endpoint endpoints[TRANSPORT_MEMBERS_MAX];
    size_t endpoint_count;
    int64_t ttl_s;
    int connect_timeout_ms;
    enum transport_choice transport;
    char *cacert; /* PEM text, or NULL */
    char *cert;
    char *key;
    char *user; /* NULL, or set together with the password */
    char *password;
    bool password_from_file;
    bool discover;
    char *label;      /* never NULL */
    char *lease_file; /* or NULL */
    lf_log_level log_level;
    lf_log_fn log_hook;
    void *log_user;
    char *paths[CREDENTIAL_COUNT]; /* absolute; NULL unless the file can be read again */
};

/* On failure the cause is recorded and there is nothing to clear. */
int lfi_settings_resolve(const lf_config *config, struct settings *out);
void lfi_settings_clear(struct settings *settings);

#endif

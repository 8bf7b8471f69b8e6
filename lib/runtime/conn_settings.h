/* The settings that a running client can change: where etcd is, and how to log in. */
#ifndef LF_RUNTIME_CONN_SETTINGS_H
#define LF_RUNTIME_CONN_SETTINGS_H

#include "etcd/transport.h"

struct conn_settings {
    struct endpoint endpoints[TRANSPORT_MEMBERS_MAX];
    size_t endpoint_count;
    char *cacert; /* PEM text, or NULL */
    char *cert;
    char *key;
    char *user; /* NULL, or set together with the password */
    char *password;
    bool password_from_file;
    bool discover;
};

/* With strings of its own, for lfi_conn_settings_free. NULL without memory. */
struct conn_settings *lfi_conn_settings_copy(const struct conn_settings *settings);

/* Wipes the secrets. Accepts NULL. */
void lfi_conn_settings_free(struct conn_settings *settings);

bool lfi_conn_settings_equal(const struct conn_settings *left, const struct conn_settings *right);

#endif

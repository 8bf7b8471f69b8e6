/* The table of settings, and the values that a config holds for them. */
#ifndef LF_API_SETTING_H
#define LF_API_SETTING_H

#include "api/config.h"

#include <pthread.h>

enum setting_id {
    SETTING_ENDPOINTS,
    SETTING_TTL,
    SETTING_CONNECT_TIMEOUT,
    SETTING_TRANSPORT,
    SETTING_CACERT,
    SETTING_CERT,
    SETTING_KEY,
    SETTING_USER,
    SETTING_PASSWORD_FILE,
    SETTING_LABEL,
    SETTING_DISCOVER,
    SETTING_LEASE_FILE,
    SETTING_COUNT,
};

struct setting {
    const char *key;
    const char *variable;
    const char *etcdctl_variable; /* NULL if etcdctl has no such setting */
    const char *default_value;    /* if NULL, an empty value unsets the setting */
    const char *help;

    /* Checks one value by itself, and stores it in `out` if it is a number or a choice. */
    int (*parse)(const char *value, struct settings *out);
};

const struct setting *lfi_setting(enum setting_id id);

struct lf_config {
    lf_config *self; /* through it, calls that take a const config lock it and fill `texts` */
    pthread_mutex_t mutex;
    char *values[SETTING_COUNT]; /* NULL: the default. The user's is the name alone. */
    char *texts[SETTING_COUNT];  /* PEM from memory, or the content of a pipe */
    char *password;              /* what followed the user's name */
    char *etcdctl_password;
    char *etcdctl_name;     /* all of ETCDCTL_USER, if ETCDCTL_PASSWORD stands beside it */
    bool etcdctl_wants_srv; /* ETCDCTL_DISCOVERY_SRV is set */
    bool etcdctl_wants_tls; /* ETCDCTL_INSECURE_TRANSPORT is false */
    lf_log_level log_level;
    lf_log_fn log_hook;
    void *log_user;
};

/* The value or its default. The caller holds the mutex. */
static inline const char *config_value(const lf_config *config, enum setting_id id)
{
    return config->values[id] ? config->values[id] : lfi_setting(id)->default_value;
}

/* Takes the spellings that etcdctl takes. */
int lfi_parse_boolean(const char *value, bool *out);

#endif

/* Checks a config as a whole, and reads the files that it names. */
#include "api/endpoints.h"
#include "api/pem.h"
#include "api/setting.h"
#include "util/error.h"

static int copy(const char *text, char **out)
{
    *out = strdup(text);
    return *out ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

static bool is_set(const lf_config *config, enum setting_id id)
{
    return config->values[id] || config->texts[id];
}

/* Later, such a path could name whichever file has been given the descriptor's number. */
static bool names_descriptor(const char *path)
{
    return bytes_start_with(bytes_of(path), bytes_of("/dev/fd/")) ||
           bytes_start_with(bytes_of(path), bytes_of("/proc/")) || strcmp(path, "/dev/stdin") == 0;
}

/* A regular file is read for each client, so that it can be rotated. A pipe gives its content only
 * once, so the config keeps that for later clients. */
static int read_file(lf_config *config, enum setting_id id, enum credential kind, char **out,
                     struct settings *settings)
{
    if (config->texts[id]) {
        return copy(config->texts[id], out);
    }
    const char *path = config->values[id];
    bool regular = false;
    const int code = lfi_credential_read(kind, path, out, &regular);
    if (code != 0) {
        return code;
    }
    if (!regular) {
        return copy(*out, &config->texts[id]);
    }
    return names_descriptor(path) ? 0 : lfi_absolute_path(path, &settings->paths[kind]);
}

static int read_pem(lf_config *config, enum setting_id id, enum credential kind, char **out,
                    struct settings *settings)
{
    const int code = is_set(config, id) ? read_file(config, id, kind, out, settings) : 0;
    return code != 0 || !config->values[id]
               ? code
               : lfi_credential_check_pem(kind, config->values[id], *out);
}

static int resolve_tls(lf_config *config, struct settings *out)
{
    if (is_set(config, SETTING_CERT) && !is_set(config, SETTING_KEY)) {
        return FAIL(LF_EINVAL, "cert is set without key: name the certificate's private key too");
    }
    if (is_set(config, SETTING_KEY) && !is_set(config, SETTING_CERT)) {
        return FAIL(LF_EINVAL, "key is set without cert: name the client's certificate too");
    }
    int code = read_pem(config, SETTING_CACERT, CREDENTIAL_CACERT, &out->cacert, out);
    code = code != 0 ? code : read_pem(config, SETTING_CERT, CREDENTIAL_CERT, &out->cert, out);
    code = code != 0 ? code : read_pem(config, SETTING_KEY, CREDENTIAL_KEY, &out->key, out);
    return code != 0 || !out->cert ? code : lfi_pem_check_pair(out->cert, out->key);
}

static int resolve_login(lf_config *config, struct settings *out)
{
    const char *user = config->values[SETTING_USER];
    const bool has_file = config->values[SETTING_PASSWORD_FILE] != NULL;
    if (!user) {
        return has_file ? FAIL(LF_EINVAL, "password-file is set without user: name the user too")
                        : 0;
    }
    const int code = copy(config->etcdctl_name ? config->etcdctl_name : user, &out->user);
    if (code != 0) {
        return code;
    }
    if (config->password) {
        return copy(config->password, &out->password);
    }
    if (has_file) {
        const int result =
            read_file(config, SETTING_PASSWORD_FILE, CREDENTIAL_PASSWORD, &out->password, out);
        out->password_from_file = out->paths[CREDENTIAL_PASSWORD] != NULL;
        return result;
    }
    if (config->etcdctl_password) {
        return copy(config->etcdctl_password, &out->password);
    }
    return FAIL(LF_EINVAL,
                "user \"%s\" has no password: set password-file, or give user as name:password; to "
                "log in by certificate, unset user",
                user);
}

static const char *tls_source(const lf_config *config)
{
    if (is_set(config, SETTING_CACERT)) {
        return "cacert";
    }
    if (is_set(config, SETTING_CERT)) {
        return "cert";
    }
    return config->etcdctl_wants_tls ? "ETCDCTL_INSECURE_TRANSPORT=false" : NULL;
}

static int resolve(lf_config *config, struct settings *out)
{
    out->log_level = config->log_level;
    out->log_hook = config->log_hook;
    out->log_user = config->log_user;
    const char *label = config->values[SETTING_LABEL];
    int code = copy(label ? label : "", &out->label);
    for (enum setting_id id = 0; id < SETTING_COUNT && code == 0; id++) {
        const char *value = config_value(config, id);
        code = value ? lfi_setting(id)->parse(value, out) : 0;
    }
    if (code == 0 && config->values[SETTING_LEASE_FILE]) {
        code = copy(config->values[SETTING_LEASE_FILE], &out->lease_file);
    }
    if (code == 0) {
        code = resolve_tls(config, out);
    }
    if (code == 0) {
        code = resolve_login(config, out);
    }
    /* The default endpoint could be of another cluster than the one that etcdctl would find. */
    if (code == 0 && config->etcdctl_wants_srv && !config->values[SETTING_ENDPOINTS]) {
        code = FAIL(LF_EINVAL, "ETCDCTL_DISCOVERY_SRV is not supported: set endpoints to some of "
                               "the members, and discover to true");
    }
    if (code == 0) {
        const struct endpoint_policy policy = {tls_source(config), out->password != NULL};
        code = lfi_endpoints_parse(config_value(config, SETTING_ENDPOINTS), policy, out->endpoints,
                                   &out->endpoint_count);
    }
    return code;
}

int lfi_settings_resolve(const lf_config *config, struct settings *out)
{
    if (!config) {
        return FAIL(LF_EINVAL, "the config is NULL: make one with lf_config_new");
    }
    struct settings settings = {0};
    pthread_mutex_lock(&config->self->mutex);
    const int code = resolve(config->self, &settings);
    pthread_mutex_unlock(&config->self->mutex);
    if (code != 0) {
        lfi_settings_clear(&settings);
        return code;
    }
    *out = settings;
    return 0;
}

void lfi_settings_clear(struct settings *settings)
{
    lfi_endpoints_clear(settings->endpoints, settings->endpoint_count);
    free(settings->cacert);
    secret_free(settings->cert); /* one file may hold both the certificate and its key */
    secret_free(settings->key);
    free(settings->user);
    secret_free(settings->password);
    free(settings->label);
    free(settings->lease_file);
    for (size_t i = 0; i < CREDENTIAL_COUNT; i++) {
        free(settings->paths[i]);
    }
    *settings = (struct settings){0};
}

/* The config handle: values as text, each checked when it is set. */
#include "api/setting.h"
#include "util/error.h"

/* A checked value, copied and ready to be stored. */
struct config_change {
    char *value;
    char *password;
};

static enum setting_id find_setting(const char *key)
{
    enum setting_id id = 0;
    while (id < SETTING_COUNT && strcmp(lfi_setting(id)->key, key) != 0) {
        id++;
    }
    return id;
}

static int refuse_key(const char *key)
{
    /* Someone may have passed "user=name:password" as the key. */
    const int shown = (int)strcspn(key, "=: ");
    lfi_error_set("unknown setting \"%.*s%s\": the settings are", shown < 64 ? shown : 64, key,
                  key[shown] ? "..." : "");
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        lfi_error_set("%s%s %s", lfi_error_text(), id > 0 ? "," : "", lfi_setting(id)->key);
    }
    return LF_EINVAL;
}

static void discard(struct config_change *change)
{
    free(change->value);
    secret_free(change->password);
    *change = (struct config_change){0};
}

/* `source` is what the user called the setting: its key or a variable. */
static int prepare(enum setting_id id, const char *source, const char *value,
                   struct config_change *out)
{
    const struct setting *setting = lfi_setting(id);
    if (!*value && !setting->default_value) {
        return 0;
    }
    struct settings unused;
    const int code = setting->parse(value, &unused);
    if (code != 0) {
        return FAIL(code, "%s: %s", source, lfi_error_text());
    }
    const size_t size = id == SETTING_USER ? strcspn(value, ":") : strlen(value);
    const bool has_password = value[size] && value[size + 1];
    out->value = strndup(value, size);
    out->password = has_password ? strdup(value + size + 1) : NULL;
    if (!out->value || (has_password && !out->password)) {
        discard(out);
        return FAIL(LF_ENOMEM, "%s: out of memory", source);
    }
    return 0;
}

/* Takes the change's strings. The caller holds the mutex. */
static void apply(lf_config *config, enum setting_id id, struct config_change *change)
{
    /* Of the two ways to give a password, the later wins: so a flag overrides a variable. */
    if (id == SETTING_USER || (id == SETTING_PASSWORD_FILE && change->value)) {
        secret_free(config->password);
        config->password = change->password;
        change->password = NULL;
    }
    if (id == SETTING_USER) {
        secret_free(config->etcdctl_name);
        config->etcdctl_name = NULL;
    }
    secret_free(config->texts[id]);
    config->texts[id] = NULL;
    free(config->values[id]);
    config->values[id] = change->value;
    change->value = NULL;
}

int lf_config_new(lf_config **out)
{
    if (!out) {
        return FAIL(LF_EINVAL, "lf_config_new needs a place for the config");
    }
    lf_config *config = malloc(sizeof *config);
    if (!config) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    *config = (lf_config){.self = config, .log_level = LF_LOG_WARNING};
    pthread_mutex_init(&config->mutex, NULL);
    *out = config;
    return 0;
}

int lf_config_set(lf_config *config, const char *key, const char *value)
{
    if (!config || !key || !value) {
        return FAIL(LF_EINVAL, "lf_config_set needs a config, a key and a value");
    }
    const enum setting_id id = find_setting(key);
    if (id == SETTING_COUNT) {
        return refuse_key(key);
    }
    struct config_change change = {0};
    const int code = prepare(id, key, value, &change);
    if (code == 0) {
        pthread_mutex_lock(&config->mutex);
        apply(config, id, &change);
        pthread_mutex_unlock(&config->mutex);
    }
    discard(&change);
    return code;
}

int lf_config_set_pem(lf_config *config, const char *key, const char *text)
{
    const enum setting_id id = key ? find_setting(key) : SETTING_COUNT;
    if (!config || !text || (id != SETTING_CACERT && id != SETTING_CERT && id != SETTING_KEY)) {
        return FAIL(LF_EINVAL,
                    "lf_config_set_pem needs a config, one of cacert, cert and key, and a text");
    }
    const enum credential kind = id == SETTING_CACERT ? CREDENTIAL_CACERT
                                 : id == SETTING_CERT ? CREDENTIAL_CERT
                                                      : CREDENTIAL_KEY;
    const int code = lfi_credential_check_pem(kind, "the text", text);
    if (code != 0) {
        return code;
    }
    char *copy = strdup(text);
    if (!copy) {
        return FAIL(LF_ENOMEM, "%s: out of memory", key);
    }
    pthread_mutex_lock(&config->mutex);
    apply(config, id, &(struct config_change){0});
    config->texts[id] = copy;
    pthread_mutex_unlock(&config->mutex);
    return 0;
}

/* NULL if it is unset or empty. */
static const char *read_variable(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    return value && *value ? value : NULL;
}

static int prepare_from_environment(enum setting_id id, struct config_change *out)
{
    const struct setting *setting = lfi_setting(id);
    const char *name =
        read_variable(setting->variable) ? setting->variable : setting->etcdctl_variable;
    const char *value = read_variable(name);
    return value ? prepare(id, name, value, out) : 0;
}

static int copy_secret_variable(const char *name, char **out)
{
    const char *value = read_variable(name);
    if (!value) {
        return 0;
    }
    if (strlen(value) > PASSWORD_MAX) {
        return FAIL(LF_EINVAL, "%s is too long: the limit is %d bytes", name, PASSWORD_MAX);
    }
    *out = strdup(value);
    return *out ? 0 : FAIL(LF_ENOMEM, "%s: out of memory", name);
}

/* A mistyped "false" must not pass for "true". */
static int read_etcdctl_wants_tls(bool *out)
{
    const char *value = read_variable("ETCDCTL_INSECURE_TRANSPORT");
    bool insecure = true;
    if (value && lfi_parse_boolean(value, &insecure) != 0) {
        return FAIL(LF_EINVAL, "ETCDCTL_INSECURE_TRANSPORT: %s", lfi_error_text());
    }
    *out = !insecure;
    return 0;
}

int lf_config_load_env(lf_config *config)
{
    if (!config) {
        return FAIL(LF_EINVAL, "lf_config_load_env needs a config");
    }
    struct config_change changes[SETTING_COUNT] = {0};
    char *password = NULL;
    char *name = NULL;
    bool wants_tls = false;
    int code = read_etcdctl_wants_tls(&wants_tls);
    for (enum setting_id id = 0; id < SETTING_COUNT && code == 0; id++) {
        code = prepare_from_environment(id, &changes[id]);
    }
    if (code == 0) {
        code = copy_secret_variable("ETCDCTL_PASSWORD", &password);
    }
    /* As for etcdctl, a colon is then part of the name. */
    if (code == 0 && password && !read_variable(lfi_setting(SETTING_USER)->variable)) {
        code = copy_secret_variable("ETCDCTL_USER", &name);
    }
    if (name) {
        secret_free(changes[SETTING_USER].password);
        changes[SETTING_USER].password = NULL;
    }
    if (code == 0) {
        pthread_mutex_lock(&config->mutex);
        for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
            if (changes[id].value) {
                apply(config, id, &changes[id]);
            }
        }
        secret_free(config->etcdctl_password);
        config->etcdctl_password = password;
        config->etcdctl_name = name ? name : config->etcdctl_name;
        config->etcdctl_wants_srv = read_variable("ETCDCTL_DISCOVERY_SRV") != NULL;
        config->etcdctl_wants_tls = wants_tls;
        pthread_mutex_unlock(&config->mutex);
    } else {
        secret_free(password);
    }
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        discard(&changes[id]);
    }
    return code;
}

const char *lf_config_get(const lf_config *config, const char *key)
{
    const enum setting_id id = config && key ? find_setting(key) : SETTING_COUNT;
    if (id == SETTING_COUNT) {
        return NULL;
    }
    pthread_mutex_lock(&config->self->mutex);
    const char *value = config_value(config, id);
    pthread_mutex_unlock(&config->self->mutex);
    return value;
}

int lf_config_set_log(lf_config *config, lf_log_level level, lf_log_fn hook, void *user)
{
    if (!config) {
        return FAIL(LF_EINVAL, "lf_config_set_log needs a config");
    }
    if (level < LF_LOG_ERROR || level > LF_LOG_DEBUG) {
        return FAIL(LF_EINVAL, "%d is not a log level: choose from LF_LOG_ERROR to LF_LOG_DEBUG",
                    (int)level);
    }
    pthread_mutex_lock(&config->mutex);
    config->log_level = level;
    config->log_hook = hook;
    config->log_user = user;
    pthread_mutex_unlock(&config->mutex);
    return 0;
}

void lf_config_free(lf_config *config)
{
    if (!config) {
        return;
    }
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        free(config->values[id]);
        secret_free(config->texts[id]);
    }
    secret_free(config->password);
    secret_free(config->etcdctl_password);
    secret_free(config->etcdctl_name);
    pthread_mutex_destroy(&config->mutex);
    free(config);
}

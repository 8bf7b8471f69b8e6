/* Checks a config as a whole, and reads the files that it names. */
#include "api/endpoints.h"
#include "api/setting.h"
#include "util/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PEM_MAX ((size_t)1 << 20)

static int copy(const char *text, char **out)
{
    *out = strdup(text);
    return *out ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

static int refuse_file(const lf_config *config, enum setting_id id, const char *cause)
{
    return FAIL(LF_EINVAL, "%s: cannot use %s: %s", lfi_setting(id)->key, config->values[id],
                cause);
}

/* Reads without stdio, whose buffer would keep a copy of the secret. */
static int read_text(int fd, size_t most, char **out)
{
    char *buffer = malloc(most + 1);
    if (!buffer) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    size_t size = 0;
    ssize_t count = 0;
    do {
        size += (size_t)count;
        count = size > most ? 0 : TEMP_FAILURE_RETRY(read(fd, buffer + size, most + 1 - size));
    } while (count > 0);
    int code = 0;
    if (count < 0) {
        code = FAIL(LF_EINVAL, "%s", strerror(errno));
    } else if (size > most) {
        code = FAIL(LF_EINVAL, "it is too large: the limit is %zu bytes", most);
    } else if (memchr(buffer, '\0', size)) {
        code = FAIL(LF_EINVAL, "it is binary, not PEM or other text");
    } else {
        buffer[size] = '\0';
        code = copy(buffer, out);
    }
    explicit_bzero(buffer, size);
    free(buffer);
    return code;
}

/* A regular file is read for each client, so that it can be rotated. A pipe gives its content only
 * once, so the config keeps that for later clients. */
static int read_file(lf_config *config, enum setting_id id, size_t most, char **out)
{
    if (config->piped[id]) {
        return copy(config->piped[id], out);
    }
    const int fd =
        (int)TEMP_FAILURE_RETRY(open(config->values[id], O_RDONLY | O_CLOEXEC | O_NOCTTY));
    if (fd < 0) {
        return refuse_file(config, id, strerror(errno));
    }
    struct stat status;
    const bool regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    const int code = read_text(fd, most, out);
    close(fd);
    if (code != 0) {
        return code == LF_EINVAL ? refuse_file(config, id, lfi_error_text()) : code;
    }
    return regular ? 0 : copy(*out, &config->piped[id]);
}

static int read_pem(lf_config *config, enum setting_id id, char **out)
{
    if (!config->values[id]) {
        return 0;
    }
    const int code = read_file(config, id, PEM_MAX, out);
    if (code != 0) {
        return code;
    }
    const char *begin = strstr(*out, "-----BEGIN ");
    const char *end = begin ? strstr(begin, "-----END ") : NULL;
    if (id != SETTING_KEY) {
        return end && strstr(end, " CERTIFICATE-----")
                   ? 0
                   : refuse_file(config, id, "it holds no certificate in PEM form");
    }
    if (!end || !strstr(end, " PRIVATE KEY-----")) {
        return refuse_file(config, id, "it holds no private key in PEM form");
    }
    /* The TLS library would ask for the passphrase on the host program's terminal. */
    if (strstr(begin, "BEGIN ENCRYPTED") || strstr(begin, "4,ENCRYPTED")) {
        return refuse_file(config, id, "the key is encrypted; decrypt it with `openssl pkey`");
    }
    return 0;
}

static int resolve_tls(lf_config *config, struct settings *out)
{
    if (config->values[SETTING_CERT] && !config->values[SETTING_KEY]) {
        return FAIL(LF_EINVAL, "cert is set without key: name the certificate's private key too");
    }
    if (config->values[SETTING_KEY] && !config->values[SETTING_CERT]) {
        return FAIL(LF_EINVAL, "key is set without cert: name the client's certificate too");
    }
    int code = read_pem(config, SETTING_CACERT, &out->cacert);
    if (code == 0) {
        code = read_pem(config, SETTING_CERT, &out->cert);
    }
    return code != 0 ? code : read_pem(config, SETTING_KEY, &out->key);
}

static int read_password(lf_config *config, char **out)
{
    const int code = read_file(config, SETTING_PASSWORD_FILE, PASSWORD_MAX, out);
    if (code != 0) {
        return code;
    }
    char *line_end = *out + strcspn(*out, "\r\n");
    if (line_end[strspn(line_end, "\r\n")]) {
        return refuse_file(config, SETTING_PASSWORD_FILE, "it has more than one line");
    }
    *line_end = '\0';
    return **out ? 0 : refuse_file(config, SETTING_PASSWORD_FILE, "it is empty");
}

static int resolve_login(lf_config *config, struct settings *out)
{
    const char *user = config->values[SETTING_USER];
    const bool has_file = config->values[SETTING_PASSWORD_FILE] != NULL;
    if (!user) {
        return has_file ? FAIL(LF_EINVAL, "password-file is set without user: name the user too")
                        : 0;
    }
    const int code = copy(user, &out->user);
    if (code != 0) {
        return code;
    }
    if (config->password) {
        return copy(config->password, &out->password);
    }
    if (has_file) {
        return read_password(config, &out->password);
    }
    if (config->etcdctl_password) {
        return copy(config->etcdctl_password, &out->password);
    }
    return FAIL(LF_EINVAL,
                "user \"%s\" has no password: set password-file, or give user as name:password",
                user);
}

static const char *tls_source(const lf_config *config)
{
    if (config->values[SETTING_CACERT]) {
        return "cacert";
    }
    if (config->values[SETTING_CERT]) {
        return "cert";
    }
    return config->etcdctl_wants_tls ? "ETCDCTL_INSECURE_TRANSPORT=false" : NULL;
}

static int resolve(lf_config *config, struct settings *out)
{
    out->allows_cleartext = strcasestr(config_value(config, SETTING_ENDPOINTS), "http://") != NULL;
    out->log_level = config->log_level;
    out->log_hook = config->log_hook;
    out->log_user = config->log_user;
    const char *label = config->values[SETTING_LABEL];
    int code = copy(label ? label : "", &out->label);
    for (enum setting_id id = 0; id < SETTING_COUNT && code == 0; id++) {
        const char *value = config_value(config, id);
        code = value ? lfi_setting(id)->parse(value, out) : 0;
    }
    if (code == 0) {
        code = resolve_tls(config, out);
    }
    if (code == 0) {
        code = resolve_login(config, out);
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
    *settings = (struct settings){0};
}

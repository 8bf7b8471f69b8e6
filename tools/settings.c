#include "settings.h"

#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* More than the library accepts in any file, so that the refusal is left to it. */
#define PIPED_MAX ((size_t)2 << 20)

static const char *level_name(lf_log_level level)
{
    switch (level) {
    case LF_LOG_ERROR:
        return "error";
    case LF_LOG_WARNING:
        return "warning";
    case LF_LOG_INFO:
        return "info";
    default:
        return "debug";
    }
}

static void print_record(const lf_log_record *record, void *user)
{
    (void)user;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char time_of_day[16];
    strftime(time_of_day, sizeof time_of_day, "%T", gmtime_r(&now.tv_sec, &(struct tm){0}));
    char subject[LF_NAME_MAX + 64] = "";
    if (lf_log_record_lock(record)) {
        snprintf(subject, sizeof subject, "lock=%s token=%" PRId64 " ", lf_log_record_lock(record),
                 lf_log_record_token(record));
    }
    say("%s.%03ldZ %s: %s [%sholder=%s]", time_of_day, now.tv_nsec / 1000000,
        level_name(lf_log_record_level(record)), lf_log_record_message(record), subject,
        lf_log_record_holder(record));
}

/* An error of the whole client, such as denied renewals, explains the loss that follows it, and so
 * do credentials that could not be renewed. The subcommand reports what concerns one lock. */
static void print_client_trouble(const lf_log_record *record, void *user)
{
    (void)user;
    const char *message = lf_log_record_message(record);
    if (!lf_log_record_lock(record) &&
        (lf_log_record_level(record) == LF_LOG_ERROR || strstr(message, "the old credentials"))) {
        say("%s", message);
    }
}

void settings_blank_password(char *user)
{
    char *password = user + strcspn(user, ":");
    explicit_bzero(password, strlen(password));
}

static bool assigns(const char *entry, const char *name)
{
    return strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

/* In place, because /proc/PID/environ goes on showing what unsetenv drops. */
static void blank_inherited_passwords(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (assigns(*entry, "LEASEFENCE_USER") || assigns(*entry, "ETCDCTL_USER")) {
            settings_blank_password(*entry);
        } else if (assigns(*entry, "ETCDCTL_PASSWORD")) {
            char *password = *entry + sizeof "ETCDCTL_PASSWORD";
            explicit_bzero(password, strlen(password));
        }
    }
    unsetenv("ETCDCTL_PASSWORD");
}

int settings_load(const struct invocation *call, lf_config **out)
{
    int code = lf_config_new(out);
    if (code == 0) {
        code = lf_config_load_env(*out);
    }
    blank_inherited_passwords();
    for (size_t i = 0; i < SETTINGS_MAX && code == 0; i++) {
        code = call->settings[i] ? lf_config_set(*out, lf_setting_key(i), call->settings[i]) : 0;
    }
    /* A service's environment also reaches the subcommands that only look at it. */
    if (code == 0 && !call->command->runs_program) {
        code = lf_config_set(*out, "lease-file", "");
    }
    if (code == 0 && call->verbose) {
        code = lf_config_set_log(*out, LF_LOG_DEBUG, print_record, NULL);
    } else if (code == 0 && call->command->runs_program) {
        code = lf_config_set_log(*out, LF_LOG_WARNING, print_client_trouble, NULL);
    }
    return checked(code);
}

static int make_client(const struct invocation *call, int (*make)(const lf_config *, lf_client **),
                       lf_client **out)
{
    lf_config *config = NULL;
    int status = settings_load(call, &config);
    if (status == 0) {
        status = checked(make(config, out));
    }
    lf_config_free(config);
    return status;
}

int settings_connect(const struct invocation *call, lf_client **out)
{
    return make_client(call, lf_client_open, out);
}

int settings_start(const struct invocation *call, lf_client **out)
{
    return make_client(call, lf_client_start, out);
}

int64_t settings_duration_ms(const lf_config *config, const char *key)
{
    int64_t ms = 0;
    lf_parse_duration(lf_config_get(config, key), &ms);
    return ms;
}

/* The path that a setting gives, or NULL. */
static const char *path_of(const lf_config *config, const char *key)
{
    const bool is_path = strcmp(key, "cacert") == 0 || strcmp(key, "cert") == 0 ||
                         strcmp(key, "key") == 0 || strcmp(key, "password-file") == 0;
    return is_path ? lf_config_get(config, key) : NULL;
}

static bool is_pipe(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

/* Makes a path absolute, since the command may change directory. Links stay links, because
 * certificates are often rotated through them. */
static int export_path(const char *variable, const char *path)
{
    char *directory = *path == '/' ? NULL : get_current_dir_name();
    if (!directory) {
        return setenv(variable, path, 1);
    }
    char *absolute = NULL;
    int result = asprintf(&absolute, "%s/%s", directory, path);
    if (result >= 0) {
        result = setenv(variable, absolute, 1);
        free(absolute);
    }
    free(directory);
    return result;
}

int settings_export(const lf_config *config)
{
    for (size_t i = 0; lf_setting_key(i); i++) {
        const char *variable = lf_setting_variable(i);
        const char *value = lf_config_get(config, lf_setting_key(i));
        const char *path = path_of(config, lf_setting_key(i));
        int result = 0;
        if (!value || is_pipe(path) || strcmp(lf_setting_key(i), "lease-file") == 0) {
            result = unsetenv(variable);
        } else {
            result = path ? export_path(variable, path) : setenv(variable, value, 1);
        }
        if (result != 0) {
            return fail(STATUS_SYSTEM, "cannot set %s: %s", variable, strerror(errno));
        }
    }
    return 0;
}

/* Never with the arguments, which may be secret. A name that is too long is left out. */
void settings_default_label(lf_config *config, const char *program)
{
    if (!lf_config_get(config, "label")) {
        const char *slash = strrchr(program, '/');
        lf_config_set(config, "label", slash ? slash + 1 : program);
    }
}

/* Gives a descriptor of a file in memory with the pipe's content, or -1. */
static int drain_pipe(const char *path)
{
    const int input = open(path, O_RDONLY | O_CLOEXEC);
    if (input < 0) {
        return -1;
    }
    const int copy = memfd_create("setting", MFD_CLOEXEC);
    ssize_t count = copy < 0 ? -1 : 1;
    for (size_t size = 0; count > 0 && size < PIPED_MAX; size += (size_t)count) {
        count = splice(input, NULL, copy, NULL, PIPED_MAX, 0);
    }
    close(input);
    if (count < 0 && copy >= 0) {
        close(copy);
    }
    return count < 0 ? -1 : copy;
}

int settings_share_pipes(lf_config *config)
{
    for (size_t i = 0; lf_setting_key(i); i++) {
        const char *key = lf_setting_key(i);
        const char *path = path_of(config, key);
        if (!is_pipe(path)) {
            continue;
        }
        const int copy = drain_pipe(path);
        if (copy < 0) {
            return fail(STATUS_USAGE, "%s: cannot use %s: %s", key, path, strerror(errno));
        }
        char copy_path[32];
        snprintf(copy_path, sizeof copy_path, "/proc/self/fd/%d", copy);
        const int status = checked(lf_config_set(config, key, copy_path));
        if (status != 0) {
            return status;
        }
    }
    return 0;
}

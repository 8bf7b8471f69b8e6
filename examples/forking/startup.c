#include "startup.h"

#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *trim(char *text)
{
    char *end = strchr(text, '\0');
    while (end > text && isspace((unsigned char)end[-1])) {
        *--end = '\0';
    }
    return text + strspn(text, " \t");
}

/* Gives NULL or an error. */
static const char *apply_line(lf_config *config, char *line)
{
    char *value = trim(line);
    if (*value == '\0' || *value == '#') {
        return NULL;
    }
    const char *variable = trim(strsep(&value, "="));
    for (size_t i = 0; value && lf_setting_variable(i); i++) {
        if (strcmp(variable, lf_setting_variable(i)) == 0) {
            return lf_config_set(config, lf_setting_key(i), trim(value)) == 0 ? NULL
                                                                              : lf_last_error();
        }
    }
    return "this is no setting: write a line such as LEASEFENCE_TTL=10s";
}

lf_config *read_config(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        warn("%s", path);
        return NULL;
    }
    lf_config *config = NULL;
    const char *error = lf_config_new(&config) == 0 ? NULL : lf_last_error();
    char *line = NULL;
    size_t capacity = 0;
    int number = 0;
    for (; !error && getline(&line, &capacity, file) >= 0; number++) {
        error = apply_line(config, line);
    }
    if (error || !feof(file)) {
        warnx("%s:%d: %s", path, number, error ? error : "cannot read further");
        lf_config_free(config);
        config = NULL;
    }
    free(line);
    fclose(file);
    return config;
}

int daemonize(const char *pid_path)
{
    int ready[2];
    const pid_t pid = pipe(ready) == 0 ? fork() : -1;
    if (pid < 0) {
        err(EXIT_FAILURE, "cannot fork");
    }
    if (pid > 0) {
        close(ready[1]);
        _exit(read(ready[0], &(char){0}, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    close(ready[0]);
    FILE *file = fopen(pid_path, "we");
    if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file) != 0) {
        err(EXIT_FAILURE, "%s", pid_path);
    }
    /* Standard error stays open, as the log. */
    if (setsid() < 0 || chdir("/") != 0 || !freopen("/dev/null", "r", stdin) ||
        !freopen("/dev/null", "w", stdout)) {
        err(EXIT_FAILURE, "cannot detach");
    }
    return ready[1];
}

void report_ready(int ready_fd)
{
    if (write(ready_fd, "", 1) != 1) {
        warn("cannot report the start");
    }
    close(ready_fd);
}

void become_user(const char *name)
{
    const struct passwd *user = getpwnam(name);
    if (!user) {
        errx(EXIT_FAILURE, "there is no user %s", name);
    }
    if (initgroups(name, user->pw_gid) != 0 || setgid(user->pw_gid) != 0 ||
        setuid(user->pw_uid) != 0) {
        err(EXIT_FAILURE, "cannot become %s", name);
    }
}

#include <leasefence-guard.h>
#include <leasefence.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Adds one to the number in a file, and gives NULL or an error. The read claims the file, so a
 * holder that has stalled past its turn cannot write between it and our write, or afterwards. */
static const char *count(const char *path, int64_t token)
{
    char *old = NULL;
    size_t size = 0;
    long number = 0;
    const int code = lf_file_read(path, "counter", token, &old, &size);
    if (code == 0) {
        char *end = NULL;
        number = strtol(old, &end, 10);
        const bool whole = end != old && end + strspn(end, " \t\r\n") == old + size;
        free(old);
        if (!whole || number < 0 || number == LONG_MAX) {
            return "the file holds something other than a count";
        }
    } else if (code != LF_ENOTFOUND) { /* only a missing file counts as 0 */
        return lf_guard_last_error();
    }
    char text[32];
    snprintf(text, sizeof text, "%ld\n", number + 1);
    return lf_file_write(path, "counter", token, text, strlen(text)) ? lf_guard_last_error() : NULL;
}

int main(void)
{
    lf_config *config = NULL;
    lf_client *client = NULL;
    lf_lock *lock = NULL;
    const char *error = NULL;
    if (lf_config_new(&config) || lf_config_load_env(config) || lf_client_open(config, &client) ||
        lf_lock_new(client, "counter", &lock) || lf_lock_acquire(lock, 30000)) {
        error = lf_last_error();
    } else {
        error = count("counter.txt", lf_lock_token(lock));
    }
    fprintf(stderr, "%s\n", error ? error : "counted");
    lf_lock_free(lock); /* releases */
    lf_client_close(client);
    lf_config_free(config);
    return error != NULL;
}

#include <leasefence-guard.h>
#include <leasefence.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Adds one to the number in a file. The guard refuses a holder that has stalled past its turn. */
static int count(const char *path, int64_t token)
{
    char text[32] = "0";
    const int code = lf_file_claim(path, "counter", token); /* before the first read */
    FILE *file = fopen(path, "r");
    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    snprintf(text, sizeof text, "%ld\n", strtol(text, NULL, 10) + 1);
    return code ? code : lf_file_write(path, "counter", token, text, strlen(text));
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
    } else if (count("counter.txt", lf_lock_token(lock))) {
        error = lf_guard_last_error();
    }
    fprintf(stderr, "%s\n", error ? error : "counted");
    lf_lock_free(lock); /* releases */
    lf_client_close(client);
    lf_config_free(config);
    return error != NULL;
}

/* Reads and checks the credentials that may come from files. Calls give 0, or a negative code with
 * the cause recorded. */
#ifndef LF_API_CREDENTIAL_H
#define LF_API_CREDENTIAL_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define PASSWORD_MAX 4096

enum credential {
    CREDENTIAL_CACERT,
    CREDENTIAL_CERT,
    CREDENTIAL_KEY,
    CREDENTIAL_PASSWORD,
    CREDENTIAL_COUNT,
};

/* Gives PEM text as it is, or a password without its line ends, for secret_free. With `regular`, it
 * also takes a pipe, waits for its writer, and tells whether the file was a regular one. */
int lfi_credential_read(enum credential kind, const char *path, char **out, bool *regular);

/* Checks that the text is whole, and holds what that kind needs. `source` is for the message. */
int lfi_credential_check_pem(enum credential kind, const char *source, const char *text);

/* Wipes and frees a string, which may be NULL. */
static inline void secret_free(char *secret)
{
    if (secret) {
        explicit_bzero(secret, strlen(secret));
        free(secret);
    }
}

#endif

#include "expiry.h"

#include <stdio.h>

#ifdef HAVE_LIBCRYPTO

#include <openssl/pem.h>
#include <sys/param.h>
#include <sys/stat.h>

#define DAY_S 86400
#define SOON_S (INT64_C(30) * DAY_S)

/* Certificates that live for hours are renewed by a machine, well before this part is left. */
#define SOON_PARTS_OF_LIFE 5

static int64_t seconds_until(const ASN1_TIME *time)
{
    int days = 0;
    int seconds = 0;
    ASN1_TIME_diff(&days, &seconds, NULL, time);
    return (int64_t)days * DAY_S + seconds;
}

static const char *trouble_of(const X509 *certificate)
{
    const int64_t begins_s = seconds_until(X509_get0_notBefore(certificate));
    const int64_t ends_s = seconds_until(X509_get0_notAfter(certificate));
    if (begins_s > 0) {
        return "is not valid yet: check this host's clock";
    }
    if (ends_s <= 0) {
        return "has expired: replace the file";
    }
    return ends_s < MIN(SOON_S, (ends_s - begins_s) / SOON_PARTS_OF_LIFE)
               ? "expires soon: replace the file, and running clients will take it"
               : NULL;
}

bool expiry_warn(const char *setting, const char *path, bool authorities)
{
    /* A pipe has been read already. */
    struct stat status;
    FILE *file =
        path && stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file) {
        return false;
    }
    const char *trouble = NULL;
    bool has_valid = false;
    char no_passphrase[] = "";
    for (X509 *certificate; (certificate = PEM_read_X509(file, NULL, NULL, no_passphrase));) {
        const char *found = trouble_of(certificate);
        trouble = found ? found : trouble;
        has_valid |= !found;
        X509_free(certificate);
    }
    fclose(file);
    if (!trouble || (authorities && has_valid)) {
        return false;
    }
    printf("warning: a certificate in %s %s\n", setting, trouble);
    return true;
}

#else

bool expiry_warn(const char *setting, const char *path, bool authorities)
{
    (void)authorities;
    if (path) {
        printf("%s is not checked for expiry: this build lacks libcrypto\n", setting);
    }
    return false;
}

#endif

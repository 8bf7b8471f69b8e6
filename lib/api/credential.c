#include "api/credential.h"

#include "api/pem.h"
#include "leasefence.h"
#include "util/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PEM_MAX ((size_t)1 << 20)
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static int refuse(enum credential kind, const char *source, const char *cause)
{
    static const char *const keys[CREDENTIAL_COUNT] = {"cacert", "cert", "key", "password-file"};
    return FAIL(LF_EINVAL, "%s: cannot use %s: %s", keys[kind], source, cause);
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
        code = FAIL(LF_EINVAL, "it is binary or UTF-16: save it as text in UTF-8");
    } else {
        buffer[size] = '\0';
        const size_t mark = strlen(BYTE_ORDER_MARK);
        *out = strdup(strncmp(buffer, BYTE_ORDER_MARK, mark) == 0 ? buffer + mark : buffer);
        code = *out ? 0 : FAIL(LF_ENOMEM, "out of memory");
    }
    explicit_bzero(buffer, size);
    free(buffer);
    return code;
}

static int cut_to_password(const char *path, char *text)
{
    char *line_end = text + strcspn(text, "\r\n");
    if (line_end[strspn(line_end, " \t\r\n")]) {
        return refuse(CREDENTIAL_PASSWORD, path, "it has more than one line");
    }
    *line_end = '\0';
    return *text ? 0 : refuse(CREDENTIAL_PASSWORD, path, "it is empty");
}

int lfi_credential_read(enum credential kind, const char *path, char **out, bool *regular)
{
    const int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY | (regular ? 0 : O_NONBLOCK);
    const int fd = (int)TEMP_FAILURE_RETRY(open(path, flags));
    if (fd < 0) {
        const int code = errno == EMFILE || errno == ENFILE ? LF_ENOMEM : LF_EINVAL;
        refuse(kind, path, strerror(errno));
        return code;
    }
    struct stat status;
    const bool is_regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    char *text = NULL;
    int code = is_regular || regular
                   ? read_text(fd, kind == CREDENTIAL_PASSWORD ? PASSWORD_MAX : PEM_MAX, &text)
                   : FAIL(LF_EINVAL, "it is no longer a regular file");
    close(fd);
    if (code != 0) {
        return code == LF_EINVAL ? refuse(kind, path, lfi_error_text()) : code;
    }
    code = kind == CREDENTIAL_PASSWORD ? cut_to_password(path, text) : 0;
    if (code != 0) {
        secret_free(text);
        return code;
    }
    if (regular) {
        *regular = is_regular;
    }
    *out = text;
    return 0;
}

int lfi_credential_check_pem(enum credential kind, const char *source, const char *text)
{
    if (strlen(text) > PEM_MAX) {
        return refuse(kind, source, "it is too large: the limit is 1 MiB");
    }
    if (kind == CREDENTIAL_KEY && !strstr(text, " PRIVATE KEY-----")) {
        return refuse(kind, source, "it holds no private key in PEM form");
    }
    if (kind != CREDENTIAL_KEY && !strstr(text, " CERTIFICATE-----")) {
        return refuse(kind, source, "it holds no certificate in PEM form");
    }
    /* The TLS library would ask for the passphrase on the host program's terminal. */
    if (kind == CREDENTIAL_KEY &&
        (strstr(text, "BEGIN ENCRYPTED") || strstr(text, "4,ENCRYPTED"))) {
        return refuse(kind, source, "the key is encrypted; decrypt it with `openssl pkey`");
    }
    const int code = lfi_pem_check_blocks(text);
    return code != LF_EINVAL
               ? code
               : refuse(
                     kind, source,
                     "a PEM block is cut short, indented or damaged, or its lines end in CR alone");
}

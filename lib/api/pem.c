#include "api/pem.h"

#include "util/error.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#ifdef HAVE_LIBCRYPTO
#include <openssl/err.h>
#include <openssl/pem.h>
#endif

static size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (const char *at = strstr(text, part); at; at = strstr(at + 1, part)) {
        count++;
    }
    return count;
}

#ifdef HAVE_LIBCRYPTO

/* Whether every block that begins can be decoded. OpenSSL stops at the first that cannot. */
static bool is_whole(BIO *input, const char *text)
{
    size_t blocks = 0;
    char *name = NULL;
    char *header = NULL;
    unsigned char *data = NULL;
    for (long size = 0; PEM_read_bio(input, &name, &header, &data, &size); blocks++) {
        OPENSSL_free(name);
        OPENSSL_free(header);
        OPENSSL_clear_free(data, (size_t)size);
    }
    return blocks == occurrences(text, "-----BEGIN ");
}

int lfi_pem_check_blocks(const char *text)
{
    BIO *input = BIO_new_mem_buf(text, -1);
    ERR_set_mark(); /* this thread's queue of errors is the host program's */
    errno = 0;
    const bool whole = input && is_whole(input, text);
    const bool lacked_memory = !input || errno == ENOMEM;
    ERR_pop_to_mark();
    BIO_free(input);
    return whole ? 0 : lacked_memory ? FAIL(LF_ENOMEM, "out of memory") : LF_EINVAL;
}

int lfi_pem_check_pair(const char *cert, const char *key)
{
    char no_passphrase[] = "";
    ERR_set_mark();
    errno = 0;
    BIO *cert_input = BIO_new_mem_buf(cert, -1);
    BIO *key_input = BIO_new_mem_buf(key, -1);
    X509 *leaf = cert_input ? PEM_read_bio_X509_AUX(cert_input, NULL, NULL, no_passphrase) : NULL;
    EVP_PKEY *secret =
        key_input ? PEM_read_bio_PrivateKey(key_input, NULL, NULL, no_passphrase) : NULL;
    int code = 0;
    if ((!leaf || !secret) && errno == ENOMEM) {
        code = FAIL(LF_ENOMEM, "out of memory");
    } else if (!leaf || !secret) {
        code = FAIL(LF_EINVAL, "%s is damaged: OpenSSL cannot read it", leaf ? "key" : "cert");
    } else if (X509_check_private_key(leaf, secret) != 1) {
        code = FAIL(LF_EINVAL, "cert and key are not a pair: the key must be that of the first "
                               "certificate in cert");
    }
    EVP_PKEY_free(secret);
    X509_free(leaf);
    BIO_free(key_input);
    BIO_free(cert_input);
    ERR_pop_to_mark();
    return code;
}

#else

int lfi_pem_check_blocks(const char *text)
{
    return occurrences(text, "-----BEGIN ") == occurrences(text, "\n-----END ") ? 0 : LF_EINVAL;
}

int lfi_pem_check_pair(const char *cert, const char *key)
{
    (void)cert;
    (void)key;
    return 0;
}

#endif

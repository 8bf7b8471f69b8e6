#include "etcd/options.h"

#include "etcd/easy.h"
#include "util/error.h"

int lfi_transport_check_options(const struct transport_options *options)
{
    if (options->endpoint_count == 0 || options->endpoint_count > TRANSPORT_MEMBERS_MAX) {
        return FAIL(LF_EINVAL, "endpoints: list from 1 to %d members", TRANSPORT_MEMBERS_MAX);
    }
    if (options->cacert.size && !mentions(options->cacert, "CERTIFICATE-----")) {
        return FAIL(LF_EINVAL, "cacert: the file holds no certificate in PEM form");
    }
    if (options->cert.size && !mentions(options->cert, "CERTIFICATE-----")) {
        return FAIL(LF_EINVAL, "cert: the file holds no certificate in PEM form");
    }
    if (options->key.size && !mentions(options->key, "PRIVATE KEY-----")) {
        return FAIL(LF_EINVAL, "key: the file holds no private key in PEM form");
    }
    /* OpenSSL would ask for the passphrase on the terminal. */
    if (mentions(options->key, "BEGIN ENCRYPTED") || mentions(options->key, ",ENCRYPTED")) {
        return FAIL(LF_EINVAL, "key: the private key is encrypted; decrypt it with `openssl pkey`");
    }
    if (!options->cert.size != !options->key.size) {
        return FAIL(LF_EINVAL, "cert and key go together: set both, or neither");
    }
    if (!lfi_easy_supports_pem(options)) {
        return FAIL(LF_EINVAL, "cacert, cert and key need a libcurl that is built on OpenSSL; on "
                               "Debian, build against libcurl4-openssl-dev");
    }
    return 0;
}

#include "etcd/options.h"

#include "etcd/easy.h"
#include "util/error.h"

int lfi_transport_check_options(const struct transport_options *options)
{
    if (options->endpoint_count == 0 || options->endpoint_count > TRANSPORT_MEMBERS_MAX) {
        return FAIL(LF_EINVAL, "endpoints: list from 1 to %d members", TRANSPORT_MEMBERS_MAX);
    }
    if (!lfi_easy_supports_pem(options)) {
        return FAIL(LF_EINVAL, "cacert, cert and key need a libcurl that is built on OpenSSL; on "
                               "Debian, build against libcurl4-openssl-dev");
    }
    return 0;
}

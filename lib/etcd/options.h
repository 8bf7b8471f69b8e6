#ifndef LF_ETCD_OPTIONS_H
#define LF_ETCD_OPTIONS_H

#include "etcd/transport.h"

/* 0, or LF_EINVAL with the setting at fault recorded. The caller has checked the PEM texts. */
int lfi_transport_check_options(const struct transport_options *options);

#endif

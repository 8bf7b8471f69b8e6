include_HEADERS += lib/leasefence.h lib/leasefence-error.h

include lib/util/local.mk
include lib/etcd/local.mk
include lib/core/local.mk
include lib/guard/local.mk
include lib/api/local.mk

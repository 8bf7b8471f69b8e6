include tests/harness/local.mk
include tests/unit/local.mk
include tests/transport/local.mk
include tests/integration/local.mk
include tests/features/local.mk
include tests/cli/local.mk
include tests/guard/local.mk
include tests/stores/local.mk

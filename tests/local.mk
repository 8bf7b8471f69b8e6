# A test that talks to etcd goes in ETCD_TESTS instead of TESTS. It then runs once for each transport
# that is built, as NAME.gateway.run and NAME.grpc.run, which set LEASEFENCE_TRANSPORT.
ETCD_TESTS =
ETCD_RUNS = $(ETCD_TESTS:=.gateway.run)
if HAVE_GRPC
ETCD_RUNS += $(ETCD_TESTS:=.grpc.run)
endif
TESTS += $(ETCD_RUNS)
CLEANFILES += $(ETCD_RUNS)
TEST_EXTENSIONS = .run .sh

TEST_DIRECTORIES = TEST_SOURCE_DIR='$(abs_top_srcdir)' TEST_BUILD_DIR='$(abs_top_builddir)'
AM_TESTS_ENVIRONMENT = unset LEASEFENCE_TRANSPORT; export $(TEST_DIRECTORIES);

# LeakSanitizer can misjudge the size of a loaded library's thread-local block, and then crashes.
# A cancelled thread leaves its frames poisoned, which trips ASan unless they are off the real stack.
ASAN_SETTINGS = intercept_tls_get_addr=0:detect_stack_use_after_return=1
AM_TESTS_ENVIRONMENT += export ASAN_OPTIONS="$(ASAN_SETTINGS):$${ASAN_OPTIONS-}";

$(ETCD_RUNS): Makefile
	$(AM_V_at)$(MKDIR_P) $(@D)
	$(AM_V_at)run=$@; run=$${run%.run}; test=$${run%.*}; \
	case $$test in *.sh) test='$(abs_top_srcdir)'/$$test;; *) test='$(abs_top_builddir)'/$$test;; esac; \
	printf '%s\n' '#!/bin/sh' "export $(TEST_DIRECTORIES) LEASEFENCE_TRANSPORT=$${run##*.}" \
		"exec '$$test'" >$@ && chmod +x $@

EXTRA_DIST += tests/run.sh scripts/build scripts/build-release scripts/go \
	scripts/get-newer-etcd scripts/install-packages scripts/install-conda-packages

.PHONY: list-tests
list-tests:
	@printf '%s\n' $(TESTS)

include tests/harness/local.mk
# The longest test comes first, so that it does not end alone.
include tests/memory/local.mk
include tests/unit/local.mk
include tests/simulation/local.mk
include tests/transport/local.mk
include tests/client/local.mk
include tests/cli/local.mk
include tests/guard/local.mk
include tests/stores/local.mk
include tests/faults/local.mk
include tests/fuzz/local.mk
include tests/package/local.mk

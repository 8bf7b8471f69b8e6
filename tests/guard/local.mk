check_LTLIBRARIES += tests/guard/libcommon.la
tests_guard_libcommon_la_SOURCES = \
	tests/guard/common.c tests/guard/common.h \
	tests/guard/stepper.c tests/guard/stepper.h
tests_guard_libcommon_la_CFLAGS = $(HARNESS_CFLAGS)
GUARD_TEST_LIBS = tests/guard/libcommon.la $(HARNESS_LIBS)

GUARD_TESTS = \
	tests/guard/faults \
	tests/guard/file \
	tests/guard/file-permissions \
	tests/guard/file-stalls \
	tests/guard/file-systems \
	tests/guard/gate \
	tests/guard/gate-marks \
	tests/guard/store-example
check_PROGRAMS += $(GUARD_TESTS)
TESTS += $(GUARD_TESTS)

tests_guard_file_CFLAGS = $(HARNESS_CFLAGS)
tests_guard_file_LDADD = $(GUARD_TEST_LIBS) lib/libleasefence-guard.la

tests_guard_file_permissions_CFLAGS = $(HARNESS_CFLAGS)
tests_guard_file_permissions_LDADD = $(GUARD_TEST_LIBS) lib/libleasefence-guard.la

tests_guard_file_stalls_CFLAGS = $(HARNESS_CFLAGS)
tests_guard_file_stalls_LDADD = $(GUARD_TEST_LIBS) lib/libleasefence-guard.la

tests_guard_file_systems_CFLAGS = $(HARNESS_CFLAGS)
tests_guard_file_systems_LDADD = $(GUARD_TEST_LIBS) lib/libguard.la
tests_guard_file_systems_LDFLAGS = \
	-Wl,--wrap=fstatfs64,--wrap=fstat64,--wrap=fstatat64,--wrap=fchown,--wrap=fsetxattr

tests_guard_gate_CFLAGS = $(HARNESS_CFLAGS)
tests_guard_gate_LDADD = $(GUARD_TEST_LIBS) lib/libleasefence-guard.la

tests_guard_gate_marks_CFLAGS = $(HARNESS_CFLAGS)
tests_guard_gate_marks_LDADD = $(GUARD_TEST_LIBS) lib/libleasefence-guard.la

tests_guard_store_example_CFLAGS = $(HARNESS_CFLAGS)
tests_guard_store_example_LDADD = $(GUARD_TEST_LIBS) lib/libleasefence-guard.la
EXTRA_tests_guard_store_example_DEPENDENCIES = examples/store/client examples/store/server

tests_guard_faults_SOURCES = tests/guard/faults.c tests/guard/disk.c tests/guard/disk.h
tests_guard_faults_CFLAGS = $(HARNESS_CFLAGS)
tests_guard_faults_LDADD = $(GUARD_TEST_LIBS) lib/libguard.la
tests_guard_faults_LDFLAGS = \
	-Wl,--wrap=fsync,--wrap=fdatasync,--wrap=pwrite64,--wrap=ftruncate64 \
	-Wl,--wrap=renameat,--wrap=mkdirat,--wrap=unlinkat

EXTRA_PROGRAMS += tests/guard/bench-gate
CLEANFILES += tests/guard/bench-gate
tests_guard_bench_gate_LDADD = lib/libleasefence-guard.la

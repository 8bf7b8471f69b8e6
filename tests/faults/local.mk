EXTRA_DIST += tests/faults/README.md tests/faults/checker.sh
FAULTS_CFLAGS = $(AM_CFLAGS) -I$(top_srcdir)/tests
FAULTS_LIBS = tests/faults/libchecker.la tests/harness/libharness.la

check_LTLIBRARIES += tests/faults/libchecker.la
tests_faults_libchecker_la_SOURCES = \
	tests/faults/history.c tests/faults/history.h \
	tests/faults/analysis.c tests/faults/analysis.h \
	tests/faults/timeline.c tests/faults/timeline.h \
	tests/faults/rules.c tests/faults/rules.h
tests_faults_libchecker_la_CFLAGS = $(FAULTS_CFLAGS)

check_PROGRAMS += tests/faults/check
TESTS += tests/faults/checker.sh
tests_faults_check_CFLAGS = $(FAULTS_CFLAGS)
tests_faults_check_LDADD = $(FAULTS_LIBS)

.PHONY: faults
if HAVE_LIBPQ
check_PROGRAMS += tests/faults/run tests/faults/worker
tests_faults_run_SOURCES = \
	tests/faults/prng.h \
	tests/faults/nemesis.c tests/faults/nemesis.h \
	tests/faults/run.c \
	tests/faults/testbed.c tests/faults/testbed.h \
	tests/faults/workload.h
tests_faults_run_CFLAGS = $(HARNESS_CFLAGS)
tests_faults_run_LDADD = tests/stores/libpostgres.la tests/stores/libschema.la $(FAULTS_LIBS) \
	lib/libleasefence.la

tests_faults_worker_SOURCES = tests/faults/register.c tests/faults/register.h tests/faults/worker.c
tests_faults_worker_CFLAGS = $(FAULTS_CFLAGS) $(LIBPQ_CFLAGS)
tests_faults_worker_LDADD = $(FAULTS_LIBS) lib/libleasefence.la lib/libleasefence-guard.la \
	$(LIBPQ_LIBS)
# No wrapper script, which a fault could hit in the worker's place.
tests_faults_worker_LDFLAGS = -no-install

faults: all
	$(MAKE) $(AM_MAKEFLAGS) tests/faults/run tests/faults/worker tests/faults/check
	tests/faults/run $(FAULTS)
else
faults:
	@echo "make faults needs libpq; install the Debian package libpq-dev" >&2; exit 1
endif

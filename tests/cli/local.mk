cli_etcd_tests = \
	tests/cli/advance.sh \
	tests/cli/availability.sh \
	tests/cli/bad-server.sh \
	tests/cli/elect.sh \
	tests/cli/health.sh \
	tests/cli/large.sh \
	tests/cli/loss.sh \
	tests/cli/once.sh \
	tests/cli/operate.sh \
	tests/cli/paused.sh \
	tests/cli/reap.sh \
	tests/cli/run.sh \
	tests/cli/scripts.sh \
	tests/cli/secrets.sh \
	tests/cli/shards.sh \
	tests/cli/signals.sh \
	tests/cli/strays.sh \
	tests/cli/supervision.sh \
	tests/cli/terminal.sh \
	tests/cli/transfer.sh
cli_tests = tests/cli/demo.sh tests/cli/file.sh tests/cli/hidden.sh tests/cli/manual.sh tests/cli/usage.sh

ETCD_TESTS += $(cli_etcd_tests)
TESTS += $(cli_tests)
EXTRA_DIST += $(cli_etcd_tests) $(cli_tests) tests/cli/common.sh \
	tests/cli/commands/linger tests/cli/commands/none-alive tests/cli/commands/stubborn

check_PROGRAMS += tests/cli/listen

check_PROGRAMS += tests/cli/etcd-bugs
tests_cli_etcd_bugs_SOURCES = tests/cli/etcd-bugs.c tools/etcd-bugs.c
tests_cli_etcd_bugs_CFLAGS = $(HARNESS_CFLAGS) -I$(top_srcdir)
tests_cli_etcd_bugs_LDADD = $(HARNESS_LIBS)
TESTS += tests/cli/etcd-bugs

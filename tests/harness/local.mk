# A test program takes these two, and includes "harness/harness.h":
#   tests_x_y_CFLAGS = $(HARNESS_CFLAGS)
#   tests_x_y_LDADD = $(HARNESS_LIBS) lib/libleasefence.la
HARNESS_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(CJSON_CFLAGS) -I$(top_srcdir)/tests \
	-DTEST_SOURCE_DIR='"$(abs_top_srcdir)"' -DTEST_BUILD_DIR='"$(abs_top_builddir)"'
HARNESS_LIBS = tests/harness/libsuite.la tests/harness/libharness.la $(CHECK_LIBS)

# The part that needs no Check, for the demo and for programs that are not tests.
check_LTLIBRARIES += tests/harness/libharness.la
tests_harness_libharness_la_SOURCES = \
	tests/harness/cluster.c tests/harness/cluster.h \
	tests/harness/connection.c tests/harness/connection.h \
	tests/harness/credentials.c tests/harness/credentials.h \
	tests/harness/http.c tests/harness/http.h \
	tests/harness/keys.c tests/harness/keys.h \
	tests/harness/process.c tests/harness/process.h \
	tests/harness/proxy.c tests/harness/proxy.h \
	tests/harness/support.c tests/harness/support.h \
	tests/harness/wire.c tests/harness/wire.h
tests_harness_libharness_la_CFLAGS = $(AM_CFLAGS) $(CURL_CFLAGS) $(CJSON_CFLAGS) $(GRPC_CFLAGS)
tests_harness_libharness_la_LIBADD = $(CURL_LIBS) $(CJSON_LIBS) $(GRPC_LIBS) -lresolv

check_LTLIBRARIES += tests/harness/libsuite.la
tests_harness_libsuite_la_SOURCES = \
	tests/harness/harness.h tests/harness/suite.c tests/harness/suite.h
tests_harness_libsuite_la_CFLAGS = $(HARNESS_CFLAGS)

check_PROGRAMS += tests/harness/tool
tests_harness_tool_SOURCES = tests/harness/tool.c
tests_harness_tool_LDADD = tests/harness/libharness.la

EXTRA_DIST += tests/harness/harness.sh tests/harness/selftest.sh
TESTS += tests/harness/selftest.sh

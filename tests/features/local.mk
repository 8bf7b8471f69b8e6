# Settings and stored forms, without etcd.
features_unit_libs = $(HARNESS_LIBS) lib/libinternal.la

check_PROGRAMS += tests/features/credentials
tests_features_credentials_CFLAGS = $(HARNESS_CFLAGS)
tests_features_credentials_LDADD = $(features_unit_libs)
TESTS += tests/features/credentials

check_PROGRAMS += tests/features/requester
tests_features_requester_CFLAGS = $(HARNESS_CFLAGS)
tests_features_requester_LDADD = $(features_unit_libs)
TESTS += tests/features/requester

check_PROGRAMS += tests/features/settings
tests_features_settings_CFLAGS = $(HARNESS_CFLAGS)
tests_features_settings_LDADD = $(features_unit_libs)
TESTS += tests/features/settings

# The public API, against etcd.
check_LTLIBRARIES += tests/features/libfixture.la
tests_features_libfixture_la_SOURCES = tests/features/fixture.c tests/features/fixture.h
tests_features_libfixture_la_CFLAGS = $(HARNESS_CFLAGS)
features_libs = tests/features/libfixture.la $(HARNESS_LIBS) lib/libleasefence.la

check_PROGRAMS += tests/features/succession
tests_features_succession_CFLAGS = $(HARNESS_CFLAGS)
tests_features_succession_LDADD = $(features_libs)
ETCD_TESTS += tests/features/succession

check_PROGRAMS += tests/features/listing
tests_features_listing_CFLAGS = $(HARNESS_CFLAGS)
tests_features_listing_LDADD = $(features_libs)
ETCD_TESTS += tests/features/listing

check_PROGRAMS += tests/features/telemetry
tests_features_telemetry_CFLAGS = $(HARNESS_CFLAGS)
tests_features_telemetry_LDADD = $(features_libs)
ETCD_TESTS += tests/features/telemetry

check_PROGRAMS += tests/features/election
tests_features_election_CFLAGS = $(HARNESS_CFLAGS)
tests_features_election_LDADD = $(features_libs) lib/libleasefence-guard.la
ETCD_TESTS += tests/features/election

check_PROGRAMS += tests/features/etcdctl
tests_features_etcdctl_CFLAGS = $(HARNESS_CFLAGS)
tests_features_etcdctl_LDADD = $(features_libs)
ETCD_TESTS += tests/features/etcdctl

check_PROGRAMS += tests/features/fenced
tests_features_fenced_CFLAGS = $(HARNESS_CFLAGS)
tests_features_fenced_LDADD = $(features_libs)
ETCD_TESTS += tests/features/fenced

check_PROGRAMS += tests/features/limit
tests_features_limit_CFLAGS = $(HARNESS_CFLAGS)
tests_features_limit_LDADD = $(features_libs)
ETCD_TESTS += tests/features/limit

check_PROGRAMS += tests/features/names
tests_features_names_CFLAGS = $(HARNESS_CFLAGS)
tests_features_names_LDADD = $(features_libs)
ETCD_TESTS += tests/features/names

check_PROGRAMS += tests/features/reentry
tests_features_reentry_CFLAGS = $(HARNESS_CFLAGS)
tests_features_reentry_LDADD = $(features_libs)
ETCD_TESTS += tests/features/reentry

check_PROGRAMS += tests/features/roles
tests_features_roles_CFLAGS = $(HARNESS_CFLAGS)
tests_features_roles_LDADD = $(features_libs)
ETCD_TESTS += tests/features/roles

check_PROGRAMS += tests/features/sharing
tests_features_sharing_CFLAGS = $(HARNESS_CFLAGS)
tests_features_sharing_LDADD = $(features_libs)
ETCD_TESTS += tests/features/sharing

check_PROGRAMS += tests/features/examples
tests_features_examples_CFLAGS = $(HARNESS_CFLAGS)
tests_features_examples_LDADD = $(features_libs)
ETCD_TESTS += tests/features/examples
if HAVE_LIBUV
tests_features_examples_CFLAGS += -DHAVE_UV_DAEMON
endif

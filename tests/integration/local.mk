# The exclusive lock and the client, through the public API. The slowest programs come first.
check_LTLIBRARIES += tests/integration/libscene.la
tests_integration_libscene_la_SOURCES = tests/integration/scene.c tests/integration/scene.h
tests_integration_libscene_la_CFLAGS = $(HARNESS_CFLAGS)
integration_libs = tests/integration/libscene.la $(features_libs)

check_PROGRAMS += tests/integration/members
tests_integration_members_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_members_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/members

check_PROGRAMS += tests/integration/links
tests_integration_links_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_links_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/links

check_PROGRAMS += tests/integration/loss
tests_integration_loss_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_loss_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/loss

check_PROGRAMS += tests/integration/connecting
tests_integration_connecting_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_connecting_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/connecting

check_PROGRAMS += tests/integration/login
tests_integration_login_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_login_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/login

check_PROGRAMS += tests/integration/history
tests_integration_history_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_history_LDADD = $(integration_libs) lib/libleasefence-guard.la
ETCD_TESTS += tests/integration/history

check_PROGRAMS += tests/integration/scale
tests_integration_scale_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_scale_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/scale

check_PROGRAMS += tests/integration/callbacks
tests_integration_callbacks_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_callbacks_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/callbacks

check_PROGRAMS += tests/integration/waiting
tests_integration_waiting_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_waiting_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/waiting

check_PROGRAMS += tests/integration/lifetime
tests_integration_lifetime_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_lifetime_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/lifetime

check_PROGRAMS += tests/integration/batching
tests_integration_batching_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_batching_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/batching

check_PROGRAMS += tests/integration/delivery
tests_integration_delivery_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_delivery_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/delivery

check_PROGRAMS += tests/integration/aftermath
tests_integration_aftermath_CFLAGS = $(HARNESS_CFLAGS)
tests_integration_aftermath_LDADD = $(integration_libs)
ETCD_TESTS += tests/integration/aftermath

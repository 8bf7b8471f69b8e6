# Settings and stored forms, without etcd.
client_unit_libs = $(HARNESS_LIBS) lib/libinternal.la

check_PROGRAMS += tests/client/credentials
tests_client_credentials_CFLAGS = $(HARNESS_CFLAGS)
tests_client_credentials_LDADD = $(client_unit_libs)
TESTS += tests/client/credentials

check_PROGRAMS += tests/client/settings
tests_client_settings_CFLAGS = $(HARNESS_CFLAGS)
tests_client_settings_LDADD = $(client_unit_libs)
TESTS += tests/client/settings

# The public API, against etcd. The slowest programs come first.
check_LTLIBRARIES += tests/client/libfixture.la
tests_client_libfixture_la_SOURCES = tests/client/fixture.c tests/client/fixture.h
tests_client_libfixture_la_CFLAGS = $(HARNESS_CFLAGS)
client_libs = tests/client/libfixture.la $(HARNESS_LIBS) lib/libleasefence.la

check_PROGRAMS += tests/client/members
tests_client_members_CFLAGS = $(HARNESS_CFLAGS)
tests_client_members_LDADD = $(client_libs)
ETCD_TESTS += tests/client/members

check_PROGRAMS += tests/client/proxies
tests_client_proxies_SOURCES = tests/client/proxies.c tests/harness/resolver.c
tests_client_proxies_CFLAGS = $(HARNESS_CFLAGS)
tests_client_proxies_LDADD = $(client_libs) -ldl
ETCD_TESTS += tests/client/proxies

check_PROGRAMS += tests/client/clusters
tests_client_clusters_CFLAGS = $(HARNESS_CFLAGS)
tests_client_clusters_LDADD = $(client_libs)
ETCD_TESTS += tests/client/clusters

check_PROGRAMS += tests/client/links
tests_client_links_CFLAGS = $(HARNESS_CFLAGS)
tests_client_links_LDADD = $(client_libs)
ETCD_TESTS += tests/client/links

check_PROGRAMS += tests/client/loss
tests_client_loss_CFLAGS = $(HARNESS_CFLAGS)
tests_client_loss_LDADD = $(client_libs)
ETCD_TESTS += tests/client/loss

check_PROGRAMS += tests/client/connecting
tests_client_connecting_CFLAGS = $(HARNESS_CFLAGS)
tests_client_connecting_LDADD = $(client_libs)
ETCD_TESTS += tests/client/connecting

check_PROGRAMS += tests/client/once
tests_client_once_CFLAGS = $(HARNESS_CFLAGS)
tests_client_once_LDADD = $(client_libs)
ETCD_TESTS += tests/client/once

check_PROGRAMS += tests/client/shards
tests_client_shards_CFLAGS = $(HARNESS_CFLAGS)
tests_client_shards_LDADD = $(client_libs)
ETCD_TESTS += tests/client/shards

check_PROGRAMS += tests/client/login
tests_client_login_CFLAGS = $(HARNESS_CFLAGS)
tests_client_login_LDADD = $(client_libs)
ETCD_TESTS += tests/client/login

check_PROGRAMS += tests/client/rotation
tests_client_rotation_CFLAGS = $(HARNESS_CFLAGS)
tests_client_rotation_LDADD = $(client_libs)
ETCD_TESTS += tests/client/rotation

check_PROGRAMS += tests/client/restore
tests_client_restore_CFLAGS = $(HARNESS_CFLAGS)
tests_client_restore_LDADD = $(client_libs) lib/libleasefence-guard.la
ETCD_TESTS += tests/client/restore

check_PROGRAMS += tests/client/scale
tests_client_scale_CFLAGS = $(HARNESS_CFLAGS)
tests_client_scale_LDADD = $(client_libs)
ETCD_TESTS += tests/client/scale

check_PROGRAMS += tests/client/awareness
tests_client_awareness_CFLAGS = $(HARNESS_CFLAGS)
tests_client_awareness_LDADD = $(client_libs)
ETCD_TESTS += tests/client/awareness

check_PROGRAMS += tests/client/breaking
tests_client_breaking_CFLAGS = $(HARNESS_CFLAGS)
tests_client_breaking_LDADD = $(client_libs)
ETCD_TESTS += tests/client/breaking

check_PROGRAMS += tests/client/callbacks
tests_client_callbacks_CFLAGS = $(HARNESS_CFLAGS)
tests_client_callbacks_LDADD = $(client_libs)
ETCD_TESTS += tests/client/callbacks

check_PROGRAMS += tests/client/waiting
tests_client_waiting_CFLAGS = $(HARNESS_CFLAGS)
tests_client_waiting_LDADD = $(client_libs)
ETCD_TESTS += tests/client/waiting

check_PROGRAMS += tests/client/lifetime
tests_client_lifetime_CFLAGS = $(HARNESS_CFLAGS)
tests_client_lifetime_LDADD = $(client_libs)
ETCD_TESTS += tests/client/lifetime

check_PROGRAMS += tests/client/workers
tests_client_workers_CFLAGS = $(HARNESS_CFLAGS)
tests_client_workers_LDADD = $(client_libs)
ETCD_TESTS += tests/client/workers

check_PROGRAMS += tests/client/reaping
tests_client_reaping_CFLAGS = $(HARNESS_CFLAGS)
tests_client_reaping_LDADD = $(client_libs)
ETCD_TESTS += tests/client/reaping

check_PROGRAMS += tests/client/forking-example
tests_client_forking_example_CFLAGS = $(HARNESS_CFLAGS)
tests_client_forking_example_LDADD = $(client_libs)
ETCD_TESTS += tests/client/forking-example

check_PROGRAMS += tests/client/batching
tests_client_batching_CFLAGS = $(HARNESS_CFLAGS)
tests_client_batching_LDADD = $(client_libs)
ETCD_TESTS += tests/client/batching

check_PROGRAMS += tests/client/succession
tests_client_succession_CFLAGS = $(HARNESS_CFLAGS)
tests_client_succession_LDADD = $(client_libs)
ETCD_TESTS += tests/client/succession

check_PROGRAMS += tests/client/listing
tests_client_listing_CFLAGS = $(HARNESS_CFLAGS)
tests_client_listing_LDADD = $(client_libs)
ETCD_TESTS += tests/client/listing

check_PROGRAMS += tests/client/telemetry
tests_client_telemetry_CFLAGS = $(HARNESS_CFLAGS)
tests_client_telemetry_LDADD = $(client_libs)
ETCD_TESTS += tests/client/telemetry

check_PROGRAMS += tests/client/transfer
tests_client_transfer_CFLAGS = $(HARNESS_CFLAGS)
tests_client_transfer_LDADD = $(client_libs)
ETCD_TESTS += tests/client/transfer

check_PROGRAMS += tests/client/election
tests_client_election_CFLAGS = $(HARNESS_CFLAGS)
tests_client_election_LDADD = $(client_libs)
ETCD_TESTS += tests/client/election

check_PROGRAMS += tests/client/etcdctl
tests_client_etcdctl_CFLAGS = $(HARNESS_CFLAGS)
tests_client_etcdctl_LDADD = $(client_libs)
ETCD_TESTS += tests/client/etcdctl

check_PROGRAMS += tests/client/fenced
tests_client_fenced_CFLAGS = $(HARNESS_CFLAGS)
tests_client_fenced_LDADD = $(client_libs)
ETCD_TESTS += tests/client/fenced

check_PROGRAMS += tests/client/prefix
tests_client_prefix_CFLAGS = $(HARNESS_CFLAGS)
tests_client_prefix_LDADD = $(client_libs)
ETCD_TESTS += tests/client/prefix

check_PROGRAMS += tests/client/txn
tests_client_txn_CFLAGS = $(HARNESS_CFLAGS)
tests_client_txn_LDADD = $(client_libs)
ETCD_TESTS += tests/client/txn

check_PROGRAMS += tests/client/limit
tests_client_limit_CFLAGS = $(HARNESS_CFLAGS)
tests_client_limit_LDADD = $(client_libs)
ETCD_TESTS += tests/client/limit

check_PROGRAMS += tests/client/names
tests_client_names_CFLAGS = $(HARNESS_CFLAGS)
tests_client_names_LDADD = $(client_libs)
ETCD_TESTS += tests/client/names

check_PROGRAMS += tests/client/reentry
tests_client_reentry_CFLAGS = $(HARNESS_CFLAGS)
tests_client_reentry_LDADD = $(client_libs)
ETCD_TESTS += tests/client/reentry

check_PROGRAMS += tests/client/roles
tests_client_roles_CFLAGS = $(HARNESS_CFLAGS)
tests_client_roles_LDADD = $(client_libs)
ETCD_TESTS += tests/client/roles

check_PROGRAMS += tests/client/sharing
tests_client_sharing_CFLAGS = $(HARNESS_CFLAGS)
tests_client_sharing_LDADD = $(client_libs)
ETCD_TESTS += tests/client/sharing

check_PROGRAMS += tests/client/scheduler
tests_client_scheduler_CFLAGS = $(HARNESS_CFLAGS)
tests_client_scheduler_LDADD = $(client_libs)
ETCD_TESTS += tests/client/scheduler

# The model of etcd, and the transport that leads to it.
check_LTLIBRARIES += tests/simulation/libmodel.la
tests_simulation_libmodel_la_SOURCES = \
	tests/simulation/agenda.c tests/simulation/agenda.h \
	tests/simulation/chance.c tests/simulation/chance.h \
	tests/simulation/model.c tests/simulation/model.h \
	tests/simulation/network.c tests/simulation/network.h \
	tests/simulation/pool.c tests/simulation/pool.h \
	tests/simulation/store.c tests/simulation/store.h \
	tests/simulation/stream.c tests/simulation/stream.h \
	tests/simulation/tally.c tests/simulation/tally.h \
	tests/simulation/timeline.c tests/simulation/timeline.h

# Clients on that model, and the checks.
check_LTLIBRARIES += tests/simulation/libworld.la
tests_simulation_libworld_la_SOURCES = \
	tests/simulation/client.c tests/simulation/client.h \
	tests/simulation/heap.c tests/simulation/heap.h \
	tests/simulation/ledger.c tests/simulation/ledger.h \
	tests/simulation/operator.c tests/simulation/operator.h \
	tests/simulation/referee.c tests/simulation/referee.h \
	tests/simulation/register.c tests/simulation/register.h \
	tests/simulation/checked_observer.c tests/simulation/checked_observer.h \
	tests/simulation/checked_watch.c tests/simulation/checked_watch.h \
	tests/simulation/caller.c tests/simulation/caller.h \
	tests/simulation/shard_members.c tests/simulation/shard_members.h \
	tests/simulation/world.c tests/simulation/world.h
WORLD_LIBS = tests/simulation/libworld.la tests/simulation/libmodel.la lib/libcore.la \
	lib/libjson.la lib/libutil.la
WORLD_LINK_FLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=free

check_PROGRAMS += tests/simulation/simulate
TESTS += tests/simulation/simulate
tests_simulation_simulate_SOURCES = \
	tests/simulation/nemesis.c tests/simulation/nemesis.h \
	tests/simulation/shard_trial.c tests/simulation/shard_trial.h \
	tests/simulation/simulate.c \
	tests/simulation/trial.c tests/simulation/trial.h \
	tests/simulation/workload.c tests/simulation/workload.h
tests_simulation_simulate_LDADD = $(WORLD_LIBS)
tests_simulation_simulate_LDFLAGS = $(WORLD_LINK_FLAGS)

check_PROGRAMS += tests/simulation/scenarios
TESTS += tests/simulation/scenarios
tests_simulation_scenarios_SOURCES = \
	tests/simulation/availability.c \
	tests/simulation/regressions.c \
	tests/simulation/safety.c \
	tests/simulation/shard_moves.c \
	tests/simulation/scenario.c tests/simulation/scenario.h \
	tests/simulation/transfers.c
tests_simulation_scenarios_CFLAGS = $(HARNESS_CFLAGS)
tests_simulation_scenarios_LDADD = $(WORLD_LIBS) $(HARNESS_LIBS)
tests_simulation_scenarios_LDFLAGS = $(WORLD_LINK_FLAGS)

check_PROGRAMS += tests/simulation/conformance
ETCD_TESTS += tests/simulation/conformance
tests_simulation_conformance_SOURCES = \
	tests/simulation/conformance.c \
	tests/simulation/comparison.c tests/simulation/comparison.h
tests_simulation_conformance_CFLAGS = $(HARNESS_CFLAGS)
tests_simulation_conformance_LDADD = tests/simulation/libmodel.la $(HARNESS_LIBS) lib/libinternal.la

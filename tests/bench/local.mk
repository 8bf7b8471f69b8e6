# `make bench BENCH_FLAGS=--help` lists the options. `make check` builds these programs and runs none.
bench_binaries = tests/bench/bench tests/bench/holder tests/bench/worker-leasefence
check_PROGRAMS += $(bench_binaries)

tests_bench_bench_SOURCES = \
	tests/bench/bench.c tests/bench/bench.h \
	tests/bench/checks.c \
	tests/bench/child.c tests/bench/child.h \
	tests/bench/common.h \
	tests/bench/cycles-report.c \
	tests/bench/cycles.c tests/bench/cycles.h \
	tests/bench/entrant.c tests/bench/entrant.h \
	tests/bench/footprint.c \
	tests/bench/history.c tests/bench/history.h \
	tests/bench/holding.c tests/bench/holding.h \
	tests/bench/plan.c tests/bench/plan.h \
	tests/bench/report.c tests/bench/report.h \
	tests/bench/scale.c \
	tests/bench/series.c tests/bench/series.h
tests_bench_bench_CFLAGS = $(HARNESS_CFLAGS)
tests_bench_bench_LDADD = tests/harness/libharness.la -lm

# With -no-install these are programs, and not libtool's scripts.
tests_bench_holder_SOURCES = tests/bench/holder.c tests/bench/library.h
tests_bench_holder_LDADD = lib/libleasefence.la
tests_bench_holder_LDFLAGS = -no-install

tests_bench_worker_leasefence_SOURCES = \
	tests/bench/worker-leasefence.c tests/bench/worker.c tests/bench/worker.h
tests_bench_worker_leasefence_LDADD = lib/libleasefence.la
tests_bench_worker_leasefence_LDFLAGS = -no-install

if HAVE_HIREDIS
check_PROGRAMS += tests/bench/worker-redis
tests_bench_worker_redis_SOURCES = tests/bench/worker-redis.c tests/bench/worker.c
tests_bench_worker_redis_CFLAGS = $(AM_CFLAGS) $(HIREDIS_CFLAGS)
tests_bench_worker_redis_LDADD = $(HIREDIS_LIBS)
endif

EXTRA_DIST += tests/bench/Worker.java tests/bench/prepare.sh tests/bench/worker.go

.PHONY: bench clean-bench
bench: all
	@$(MAKE) $(AM_MAKEFLAGS) $(bench_binaries)
	@tests/bench/bench $(BENCH_FLAGS)

clean-local: clean-bench
clean-bench:
	rm -rf tests/bench/built

# `make bench BENCH_FLAGS=--help` lists the options. `make check` builds these programs and runs none.
bench_binaries = bench/bench bench/candidates bench/holder bench/worker-leasefence
check_PROGRAMS += $(bench_binaries)

bench_bench_SOURCES = \
	bench/bench.c bench/bench.h \
	bench/checks.c \
	bench/child.c bench/child.h \
	bench/common.h \
	bench/cycles-report.c \
	bench/cycles.c bench/cycles.h \
	bench/footprint.c \
	bench/hold-log.c bench/hold-log.h \
	bench/holder-process.c bench/holder-process.h \
	bench/library-table.c bench/library-table.h \
	bench/plan.c bench/plan.h \
	bench/report.c bench/report.h \
	bench/scale.c \
	bench/series.c bench/series.h \
	bench/transfer.c \
	bench/worker-process.c bench/worker-process.h
bench_bench_CFLAGS = $(HARNESS_CFLAGS)
bench_bench_LDADD = tests/harness/libharness.la -lm

# With -no-install these are programs, and not libtool's scripts.
bench_candidates_SOURCES = bench/candidates.c
bench_candidates_LDADD = lib/libleasefence.la
bench_candidates_LDFLAGS = -no-install

bench_holder_SOURCES = bench/holder.c bench/library.h
bench_holder_LDADD = lib/libleasefence.la
bench_holder_LDFLAGS = -no-install

bench_worker_leasefence_SOURCES = \
	bench/worker-leasefence.c bench/worker.c bench/worker.h
bench_worker_leasefence_LDADD = lib/libleasefence.la
bench_worker_leasefence_LDFLAGS = -no-install

check_PROGRAMS += bench/shards
bench_shards_SOURCES = bench/shards.c bench/report.c bench/series.c
bench_shards_CFLAGS = $(HARNESS_CFLAGS)
bench_shards_LDADD = lib/libleasefence.la tests/harness/libharness.la -lm

if HAVE_HIREDIS
check_PROGRAMS += bench/worker-redis
bench_worker_redis_SOURCES = bench/worker-redis.c bench/worker.c
bench_worker_redis_CFLAGS = $(AM_CFLAGS) $(HIREDIS_CFLAGS)
bench_worker_redis_LDADD = $(HIREDIS_LIBS)
endif

if HAVE_LIBPQ
if HAVE_MARIADB
if HAVE_SQLITE
if HAVE_HIREDIS
check_PROGRAMS += bench/guards
bench_guards_SOURCES = bench/guards.c bench/guards-library.c bench/guards-library.h \
	bench/report.c bench/series.c
bench_guards_CFLAGS = $(HARNESS_CFLAGS) $(LIBPQ_CFLAGS) $(MARIADB_CFLAGS) $(SQLITE_CFLAGS) \
	$(HIREDIS_CFLAGS) $(CURL_CFLAGS)
bench_guards_LDADD = lib/libleasefence.la lib/libleasefence-guard.la lib/libleasefence-s3.la \
	tests/stores/libs3server.la tests/stores/libpostgres.la tests/stores/libmysqlserver.la \
	tests/stores/libschema.la tests/harness/libharness.la $(SQLITE_LIBS) $(HIREDIS_LIBS) -lm
endif
endif
endif
endif

EXTRA_DIST += bench/Worker.java bench/prepare.sh bench/worker.go

.PHONY: bench
bench: all
	@$(MAKE) $(AM_MAKEFLAGS) $(bench_binaries)
	@bench/bench $(BENCH_FLAGS)

EXTRA_DIST += $(mysql_guard) $(postgres_guard) lib/guard/sqlite.sql lib/guard/redis.lua
EXTRA_DIST += lib/guard/sqlite-hold.sql tests/stores/sqlite-0.1.0.sql tests/stores/redis-0.1.0.lua

# These need no Check, because the fault run and the benchmark use them too.
check_LTLIBRARIES += tests/stores/libschema.la
tests_stores_libschema_la_SOURCES = tests/stores/schema.c tests/stores/schema.h
tests_stores_libschema_la_CFLAGS = $(HARNESS_CFLAGS)

check_LTLIBRARIES += tests/stores/libs3server.la
tests_stores_libs3server_la_SOURCES = tests/stores/s3-server.c tests/stores/s3-server.h
tests_stores_libs3server_la_CFLAGS = $(HARNESS_CFLAGS)

if HAVE_LIBPQ
check_LTLIBRARIES += tests/stores/libpostgres.la
tests_stores_libpostgres_la_SOURCES = tests/stores/postgres-server.c tests/stores/postgres-server.h
tests_stores_libpostgres_la_CFLAGS = $(HARNESS_CFLAGS) $(LIBPQ_CFLAGS)
tests_stores_libpostgres_la_LIBADD = $(LIBPQ_LIBS)
endif

if HAVE_MARIADB
check_LTLIBRARIES += tests/stores/libmysqlserver.la
tests_stores_libmysqlserver_la_SOURCES = tests/stores/mysql-server.c tests/stores/mysql-server.h
tests_stores_libmysqlserver_la_CFLAGS = $(HARNESS_CFLAGS) $(MARIADB_CFLAGS)
tests_stores_libmysqlserver_la_LIBADD = $(MARIADB_LIBS)
endif

if HAVE_CHECK
STORES_LIBS = tests/stores/libconformance.la tests/stores/libschema.la $(HARNESS_LIBS)

check_LTLIBRARIES += tests/stores/libconformance.la
tests_stores_libconformance_la_SOURCES = tests/stores/conformance.c tests/stores/conformance.h
tests_stores_libconformance_la_CFLAGS = $(HARNESS_CFLAGS)

check_PROGRAMS += tests/stores/guard-library
TESTS += tests/stores/guard-library
tests_stores_guard_library_CFLAGS = $(HARNESS_CFLAGS)
tests_stores_guard_library_LDADD = $(STORES_LIBS) lib/libleasefence-guard.la

check_PROGRAMS += tests/stores/etcd
ETCD_TESTS += tests/stores/etcd
tests_stores_etcd_CFLAGS = $(HARNESS_CFLAGS)
tests_stores_etcd_LDADD = $(STORES_LIBS) lib/libleasefence.la

check_PROGRAMS += tests/stores/s3
TESTS += tests/stores/s3
tests_stores_s3_SOURCES = tests/stores/s3-bad-server.c tests/stores/s3-command.c \
	tests/stores/s3-conformance.c tests/stores/s3-objects.c tests/stores/s3-suite.c \
	tests/stores/s3-suite.h
tests_stores_s3_CFLAGS = $(HARNESS_CFLAGS)
tests_stores_s3_LDADD = tests/stores/libs3server.la $(STORES_LIBS) lib/libleasefence-s3.la

if HAVE_SQLITE
check_LTLIBRARIES += tests/stores/libsqlitetest.la
tests_stores_libsqlitetest_la_SOURCES = tests/stores/sqlite-database.c tests/stores/sqlite-database.h
tests_stores_libsqlitetest_la_CFLAGS = $(HARNESS_CFLAGS) $(SQLITE_CFLAGS)

check_PROGRAMS += tests/stores/sqlite tests/stores/sqlite-protect
TESTS += tests/stores/sqlite tests/stores/sqlite-protect
tests_stores_sqlite_CFLAGS = $(HARNESS_CFLAGS) $(SQLITE_CFLAGS)
tests_stores_sqlite_LDADD = tests/stores/libsqlitetest.la $(STORES_LIBS) $(SQLITE_LIBS)
tests_stores_sqlite_protect_CFLAGS = $(HARNESS_CFLAGS) $(SQLITE_CFLAGS)
tests_stores_sqlite_protect_LDADD = tests/stores/libsqlitetest.la $(STORES_LIBS) $(SQLITE_LIBS)
endif

if HAVE_HIREDIS
check_LTLIBRARIES += tests/stores/libredistest.la
tests_stores_libredistest_la_SOURCES = tests/stores/redis-server.c tests/stores/redis-server.h
tests_stores_libredistest_la_CFLAGS = $(HARNESS_CFLAGS) $(HIREDIS_CFLAGS)

check_PROGRAMS += tests/stores/redis tests/stores/redis-marks
TESTS += tests/stores/redis tests/stores/redis-marks
tests_stores_redis_CFLAGS = $(HARNESS_CFLAGS) $(HIREDIS_CFLAGS)
tests_stores_redis_LDADD = tests/stores/libredistest.la $(STORES_LIBS) $(HIREDIS_LIBS)
tests_stores_redis_marks_CFLAGS = $(HARNESS_CFLAGS) $(HIREDIS_CFLAGS)
tests_stores_redis_marks_LDADD = tests/stores/libredistest.la $(STORES_LIBS) $(HIREDIS_LIBS)
endif

# One program, because MySQL takes seconds to set up.
if HAVE_MARIADB
check_PROGRAMS += tests/stores/mysql
TESTS += tests/stores/mysql
tests_stores_mysql_SOURCES = tests/stores/mysql-conformance.c tests/stores/mysql-fence.c \
	tests/stores/mysql-protect.c tests/stores/mysql-suite.c tests/stores/mysql-suite.h
tests_stores_mysql_CFLAGS = $(HARNESS_CFLAGS) $(MARIADB_CFLAGS)
tests_stores_mysql_LDADD = tests/stores/libmysqlserver.la $(STORES_LIBS)
endif

EXTRA_DIST += tests/stores/postgres-0.1.0.sql
if HAVE_LIBPQ
POSTGRES_TEST_CFLAGS = $(HARNESS_CFLAGS) $(LIBPQ_CFLAGS)
POSTGRES_TEST_LIBS = tests/stores/libsession.la tests/stores/libpostgres.la $(STORES_LIBS)

check_LTLIBRARIES += tests/stores/libsession.la
tests_stores_libsession_la_SOURCES = tests/stores/postgres-session.c tests/stores/postgres-session.h
tests_stores_libsession_la_CFLAGS = $(POSTGRES_TEST_CFLAGS)

postgres_tests = tests/stores/postgres-conformance tests/stores/postgres-fence \
	tests/stores/postgres-protect tests/stores/postgres-install tests/stores/postgres-copy \
	tests/stores/postgres-rows tests/stores/recipes
check_PROGRAMS += $(postgres_tests) tests/stores/flash-sale
TESTS += $(postgres_tests)
ETCD_TESTS += tests/stores/flash-sale
tests_stores_postgres_conformance_CFLAGS = $(POSTGRES_TEST_CFLAGS)
tests_stores_postgres_conformance_LDADD = $(POSTGRES_TEST_LIBS)
tests_stores_postgres_fence_CFLAGS = $(POSTGRES_TEST_CFLAGS)
tests_stores_postgres_fence_LDADD = $(POSTGRES_TEST_LIBS)
tests_stores_postgres_protect_CFLAGS = $(POSTGRES_TEST_CFLAGS)
tests_stores_postgres_protect_LDADD = $(POSTGRES_TEST_LIBS)
tests_stores_postgres_install_CFLAGS = $(POSTGRES_TEST_CFLAGS)
tests_stores_postgres_install_LDADD = $(POSTGRES_TEST_LIBS)
tests_stores_postgres_copy_CFLAGS = $(POSTGRES_TEST_CFLAGS)
tests_stores_postgres_copy_LDADD = $(POSTGRES_TEST_LIBS)
tests_stores_postgres_rows_CFLAGS = $(POSTGRES_TEST_CFLAGS)
tests_stores_postgres_rows_LDADD = $(POSTGRES_TEST_LIBS)
tests_stores_flash_sale_CFLAGS = $(POSTGRES_TEST_CFLAGS)
tests_stores_flash_sale_LDADD = $(POSTGRES_TEST_LIBS)
tests_stores_recipes_CFLAGS = $(POSTGRES_TEST_CFLAGS)
tests_stores_recipes_LDADD = $(POSTGRES_TEST_LIBS)
endif
endif

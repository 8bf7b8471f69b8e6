noinst_LTLIBRARIES += lib/libapi.la
lib_libapi_la_SOURCES = \
	lib/api/acquisition.c lib/api/acquisition.h \
	lib/api/break.c \
	lib/api/client.c lib/api/client.h \
	lib/api/commit.c lib/api/commit.h \
	lib/api/config.c lib/api/config.h \
	lib/api/credential.c lib/api/credential.h \
	lib/api/duration.c \
	lib/api/election.c \
	lib/api/endpoints.c lib/api/endpoints.h \
	lib/api/event.c \
	lib/api/handle.c lib/api/handle.h \
	lib/api/kv.c \
	lib/api/lock.c \
	lib/api/log_record.c \
	lib/api/metrics.c \
	lib/api/mirror.c lib/api/mirror.h \
	lib/api/observer.c \
	lib/api/once.c \
	lib/api/reap.c \
	lib/api/reentry.c lib/api/reentry.h \
	lib/api/pem.c lib/api/pem.h \
	lib/api/reloader.c lib/api/reloader.h \
	lib/api/request.c \
	lib/api/resolve.c \
	lib/api/result.c \
	lib/api/server.c \
	lib/api/setting.c lib/api/setting.h \
	lib/api/shards.c \
	lib/api/txn.c \
	lib/api/validity.h \
	lib/api/watch.c
lib_libapi_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS) $(CRYPTO_CFLAGS) $(CJSON_CFLAGS)
lib_libapi_la_LIBADD = $(CURL_LIBS) $(CRYPTO_LIBS) $(CJSON_LIBS)

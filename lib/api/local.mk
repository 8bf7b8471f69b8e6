noinst_LTLIBRARIES += lib/libapi.la
lib_libapi_la_SOURCES = \
	lib/api/bid.c lib/api/bid.h \
	lib/api/call.c lib/api/call.h \
	lib/api/client.c lib/api/client.h \
	lib/api/config.c lib/api/config.h \
	lib/api/duration.c \
	lib/api/election.c \
	lib/api/endpoints.c lib/api/endpoints.h \
	lib/api/event.c lib/api/event.h \
	lib/api/evict.c \
	lib/api/handle.c lib/api/handle.h \
	lib/api/holder.c lib/api/holder.h \
	lib/api/kv.c \
	lib/api/list.c \
	lib/api/lock.c \
	lib/api/mailbox.c lib/api/mailbox.h \
	lib/api/metrics.c \
	lib/api/observer.c \
	lib/api/reentry.c lib/api/reentry.h \
	lib/api/request.c lib/api/request.h \
	lib/api/requester.c lib/api/requester.h \
	lib/api/resolve.c \
	lib/api/server.c lib/api/server.h \
	lib/api/setting.c lib/api/setting.h \
	lib/api/validity.h
lib_libapi_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS) $(CJSON_CFLAGS)
lib_libapi_la_LIBADD = $(CURL_LIBS) $(CJSON_LIBS)

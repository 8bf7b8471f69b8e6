noinst_LTLIBRARIES += lib/libetcd.la
lib_libetcd_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS) $(CJSON_CFLAGS)
lib_libetcd_la_LIBADD = $(CURL_LIBS) $(CJSON_LIBS)
lib_libetcd_la_SOURCES = \
	lib/etcd/arena.c \
	lib/etcd/arena.h \
	lib/etcd/exchange.h \
	lib/etcd/failure.c \
	lib/etcd/failure.h \
	lib/etcd/messages.h \
	lib/etcd/options.c \
	lib/etcd/options.h \
	lib/etcd/rpc.c \
	lib/etcd/rpc.h \
	lib/etcd/transport.h \
	lib/etcd/gateway/base64.c \
	lib/etcd/gateway/base64.h \
	lib/etcd/gateway/buffer.c \
	lib/etcd/gateway/buffer.h \
	lib/etcd/gateway/framing.c \
	lib/etcd/gateway/framing.h \
	lib/etcd/gateway/gateway.c \
	lib/etcd/gateway/http.c \
	lib/etcd/gateway/http.h \
	lib/etcd/gateway/http_failure.c \
	lib/etcd/gateway/json_decode.c \
	lib/etcd/gateway/json_decode.h \
	lib/etcd/gateway/json_encode.c \
	lib/etcd/gateway/json_encode.h \
	lib/etcd/gateway/json_fields.c \
	lib/etcd/gateway/json_fields.h \
	lib/etcd/gateway/poller.c \
	lib/etcd/gateway/poller.h \
	lib/etcd/gateway/watches.c \
	lib/etcd/gateway/watches.h

noinst_LTLIBRARIES += lib/libetcd.la
lib_libetcd_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS) $(CJSON_CFLAGS)
lib_libetcd_la_LIBADD = lib/libjson.la $(CURL_LIBS) $(CJSON_LIBS)
lib_libetcd_la_SOURCES = \
	lib/etcd/arena.c \
	lib/etcd/arena.h \
	lib/etcd/buffer.c \
	lib/etcd/buffer.h \
	lib/etcd/dial_history.c \
	lib/etcd/dial_history.h \
	lib/etcd/easy.c \
	lib/etcd/easy.h \
	lib/etcd/exchange.h \
	lib/etcd/failure.c \
	lib/etcd/failure.h \
	lib/etcd/messages.h \
	lib/etcd/options.c \
	lib/etcd/options.h \
	lib/etcd/poller.c \
	lib/etcd/poller.h \
	lib/etcd/rpc.c \
	lib/etcd/rpc.h \
	lib/etcd/transport.h \
	lib/etcd/gateway/base64.c \
	lib/etcd/gateway/base64.h \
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
	lib/etcd/gateway/watches.c \
	lib/etcd/gateway/watches.h

EXTRA_DIST += lib/etcd/grpc/etcd.proto

if HAVE_GRPC
lib_libetcd_la_CPPFLAGS += $(GRPC_CFLAGS)
lib_libetcd_la_LIBADD += lib/libetcdproto.la $(GRPC_LIBS)
lib_libetcd_la_SOURCES += \
	lib/etcd/grpc/connection.c \
	lib/etcd/grpc/connection.h \
	lib/etcd/grpc/grpc.c \
	lib/etcd/grpc/pool.c \
	lib/etcd/grpc/pool.h \
	lib/etcd/grpc/proto_decode.c \
	lib/etcd/grpc/proto_decode.h \
	lib/etcd/grpc/proto_encode.c \
	lib/etcd/grpc/proto_encode.h \
	lib/etcd/grpc/session.c \
	lib/etcd/grpc/session.h \
	lib/etcd/grpc/stream.c \
	lib/etcd/grpc/stream.h \
	lib/etcd/grpc/watches.c \
	lib/etcd/grpc/watches.h

# Generated code is a library of its own, to keep it out of the strict warnings.
ETCD_PROTO_OUTPUT = lib/etcd/grpc/etcd.pb-c.c lib/etcd/grpc/etcd.pb-c.h
noinst_LTLIBRARIES += lib/libetcdproto.la
nodist_lib_libetcdproto_la_SOURCES = $(ETCD_PROTO_OUTPUT)
lib_libetcdproto_la_CFLAGS = $(GRPC_CFLAGS) $(SANITIZER_FLAGS)
BUILT_SOURCES += $(ETCD_PROTO_OUTPUT)
CLEANFILES += $(ETCD_PROTO_OUTPUT)

lib/etcd/grpc/etcd.pb-c.c: lib/etcd/grpc/etcd.proto
	$(AM_V_GEN)$(MKDIR_P) lib && \
	$(PROTOC_C) --proto_path=$(top_srcdir)/lib --c_out=lib $(top_srcdir)/lib/etcd/grpc/etcd.proto
lib/etcd/grpc/etcd.pb-c.h: lib/etcd/grpc/etcd.pb-c.c
	@test -f $@ || { rm -f lib/etcd/grpc/etcd.pb-c.c && $(MAKE) lib/etcd/grpc/etcd.pb-c.c; }

# BUILT_SOURCES covers only `make all`, `make check` and `make install`.
$(lib_libetcd_la_OBJECTS): | lib/etcd/grpc/etcd.pb-c.h
endif

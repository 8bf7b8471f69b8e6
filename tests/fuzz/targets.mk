# Builds the fuzz targets in the current directory, for run.sh. They need clang and flags of their
# own throughout, and a second configure is not possible beside a build in the source tree.
FUZZ_CC ?= clang
SANITIZERS = -fsanitize=address,undefined,fuzzer -fno-sanitize-recover=all
FLAGS := -std=c11 -D_GNU_SOURCE -DHAVE_LIBCRYPTO -O1 -g -Wall -Wextra -Wconversion -Werror $(SANITIZERS) \
	-I. -I$(SOURCE)/lib -I$(SOURCE)/tests $(shell pkg-config --cflags libcurl libcjson)
LIBS := $(shell pkg-config --libs libcurl libcjson) -lresolv

vpath %.c $(SOURCE)/lib $(SOURCE)/tests
vpath %.proto $(SOURCE)/lib
objects = $(patsubst $(SOURCE)/lib/%.c,%.o,$(wildcard $(addprefix $(SOURCE)/lib/,$1)))

GUARD := $(call objects,guard/*.c) util/fork.o
REPLIES := fuzz/replies.o etcd/arena.o etcd/failure.o etcd/rpc.o

bin/file-mark bin/gate-marks: $(GUARD)
bin/gateway-reply: $(REPLIES) etcd/gateway/base64.o etcd/gateway/json_decode.o \
	etcd/gateway/json_fields.o util/json.o
bin/grpc-reply: $(REPLIES) etcd/grpc/etcd.pb-c.o etcd/grpc/proto_decode.o
bin/grpc-reply: LIBS += $(shell pkg-config --libs libprotobuf-c)
bin/grpc-session: $(REPLIES) etcd/buffer.o etcd/grpc/etcd.pb-c.o etcd/grpc/proto_encode.o \
	etcd/grpc/session.o etcd/grpc/stream.o
bin/grpc-session: LIBS += $(shell pkg-config --libs libnghttp2 libprotobuf-c)
bin/lock-value: util/holder_info.o util/json.o
bin/queue-key: core/lock/key.o
bin/s3-head: $(GUARD) s3/address.o s3/head.o
bin/settings: api/config.o api/credential.o api/duration.o api/endpoints.o api/pem.o \
	api/resolve.o api/setting.o
bin/settings: LIBS += $(shell pkg-config --libs libcrypto)
bin/stream-framing: etcd/buffer.o etcd/gateway/framing.o

bin/%: fuzz/%.o fuzz/fuzz.o harness/support.o util/error.o
	mkdir -p $(@D)
	$(FUZZ_CC) $(SANITIZERS) -o $@ $^ $(LIBS)

%.o: %.c
	mkdir -p $(@D)
	$(FUZZ_CC) $(FLAGS) -MMD -MP -c -o $@ $<

%.pb-c.c: %.proto
	protoc-c --proto_path=$(SOURCE)/lib --c_out=. $<
etcd/grpc/proto_decode.o etcd/grpc/proto_encode.o: etcd/grpc/etcd.pb-c.c

.SECONDARY:
-include $(wildcard */*.d */*/*.d)

TRANSPORT_TEST_LIBS = $(HARNESS_LIBS) lib/libetcd.la lib/libutil.la

check_PROGRAMS += tests/transport/contract
ETCD_TESTS += tests/transport/contract
tests_transport_contract_SOURCES = \
	tests/transport/contract.c \
	tests/transport/contract_calls.c \
	tests/transport/contract_faults.c \
	tests/transport/contract_host.c \
	tests/transport/contract_security.c \
	tests/transport/contract_watches.c \
	tests/transport/driver.c \
	tests/transport/driver.h
tests_transport_contract_CFLAGS = $(HARNESS_CFLAGS)
tests_transport_contract_LDADD = $(TRANSPORT_TEST_LIBS)

check_PROGRAMS += tests/transport/allocation
ETCD_TESTS += tests/transport/allocation
tests_transport_allocation_SOURCES = tests/transport/allocation.c tests/transport/driver.c
tests_transport_allocation_CFLAGS = $(HARNESS_CFLAGS)
tests_transport_allocation_LDADD = $(TRANSPORT_TEST_LIBS)
tests_transport_allocation_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup \
	-Wl,--wrap=asprintf,--wrap=tsearch,--wrap=harness_alloc

check_PROGRAMS += tests/transport/codec
TESTS += tests/transport/codec
tests_transport_codec_SOURCES = \
	tests/transport/codec.c \
	tests/transport/codec.h \
	tests/transport/codec_json.c \
	tests/transport/codec_stream.c
tests_transport_codec_CFLAGS = $(HARNESS_CFLAGS) $(GRPC_CFLAGS)
tests_transport_codec_LDADD = $(TRANSPORT_TEST_LIBS)
if HAVE_GRPC
tests_transport_codec_SOURCES += tests/transport/codec_proto.c
endif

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
tests_transport_allocation_CFLAGS = $(HARNESS_CFLAGS) $(CURL_CFLAGS) $(GRPC_CFLAGS)
tests_transport_allocation_LDADD = $(TRANSPORT_TEST_LIBS)
tests_transport_allocation_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup \
	-Wl,--wrap=asprintf,--wrap=tsearch,--wrap=harness_alloc
if HAVE_GRPC
tests_transport_allocation_LDFLAGS += -Wl,--wrap=nghttp2_session_client_new2
endif

check_PROGRAMS += tests/transport/shortage
ETCD_TESTS += tests/transport/shortage
tests_transport_shortage_SOURCES = tests/transport/shortage.c tests/transport/driver.c \
	tests/harness/resolver.c tests/harness/resolver.h
tests_transport_shortage_CFLAGS = $(HARNESS_CFLAGS)
tests_transport_shortage_LDADD = $(TRANSPORT_TEST_LIBS) -ldl

check_PROGRAMS += tests/transport/addresses
ETCD_TESTS += tests/transport/addresses
tests_transport_addresses_SOURCES = tests/transport/addresses.c tests/transport/driver.c \
	tests/harness/resolver.c
tests_transport_addresses_CFLAGS = $(HARNESS_CFLAGS)
tests_transport_addresses_LDADD = $(TRANSPORT_TEST_LIBS) -ldl

if HAVE_GRPC
check_PROGRAMS += tests/transport/http2
TESTS += tests/transport/http2
tests_transport_http2_SOURCES = \
	tests/transport/driver.c \
	tests/transport/http2.c \
	tests/transport/mock_http2.c \
	tests/transport/mock_http2.h
tests_transport_http2_CFLAGS = $(HARNESS_CFLAGS) $(CURL_CFLAGS) $(GRPC_CFLAGS)
tests_transport_http2_LDADD = $(TRANSPORT_TEST_LIBS)
tests_transport_http2_LDFLAGS = -Wl,--wrap=clock_gettime,--wrap=curl_version_info
endif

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

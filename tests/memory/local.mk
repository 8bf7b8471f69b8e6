check_PROGRAMS += tests/memory/sweep
ETCD_TESTS += tests/memory/sweep
tests_memory_sweep_SOURCES = \
	tests/memory/allocator.c tests/memory/allocator.h \
	tests/memory/guards.c \
	tests/memory/locks.c \
	tests/memory/others.c \
	tests/memory/sweep.c tests/memory/sweep.h
tests_memory_sweep_CFLAGS = $(HARNESS_CFLAGS)
tests_memory_sweep_LDADD = $(GUARD_TEST_LIBS) lib/libguard.la lib/libinternal.la
tests_memory_sweep_LDFLAGS = \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=strndup \
	-Wl,--wrap=asprintf,--wrap=open_memstream,--wrap=fdopen,--wrap=fdopendir,--wrap=tsearch \
	-Wl,--wrap=mmap,--wrap=mmap64,--wrap=eventfd,--wrap=pthread_create \
	-Wl,--wrap=curl_easy_init,--wrap=curl_multi_init,--wrap=curl_slist_append,--wrap=curl_url \
	-Wl,--wrap=cJSON_CreateObject

noinst_LTLIBRARIES += lib/libutil.la
lib_libutil_la_SOURCES = \
	lib/util/bytes.h \
	lib/util/error.c lib/util/error.h \
	lib/util/fork.c lib/util/fork.h \
	lib/util/list.h \
	lib/util/multi.h \
	lib/util/random.h \
	lib/util/telemetry.c lib/util/telemetry.h \
	lib/util/timer.c lib/util/timer.h \
	lib/util/tree.c lib/util/tree.h

# Apart from libutil, because the guard library does not link cJSON.
noinst_LTLIBRARIES += lib/libjson.la
lib_libjson_la_SOURCES = \
	lib/util/holder_info.c lib/util/holder_info.h \
	lib/util/json.c lib/util/json.h
lib_libjson_la_CPPFLAGS = $(AM_CPPFLAGS) $(CJSON_CFLAGS)
lib_libjson_la_LIBADD = $(CJSON_LIBS)

noinst_LTLIBRARIES += lib/libutil.la
lib_libutil_la_SOURCES = \
	lib/util/bytes.h \
	lib/util/error.c lib/util/error.h \
	lib/util/list.h \
	lib/util/tree.c lib/util/tree.h

# Apart from libutil, because the guard library does not link cJSON.
noinst_LTLIBRARIES += lib/libjson.la
lib_libjson_la_SOURCES = lib/util/json.c lib/util/json.h
lib_libjson_la_CPPFLAGS = $(AM_CPPFLAGS) $(CJSON_CFLAGS)
lib_libjson_la_LIBADD = $(CJSON_LIBS)

noinst_LTLIBRARIES += lib/libutil.la
lib_libutil_la_SOURCES = \
	lib/util/bytes.h \
	lib/util/error.c lib/util/error.h \
	lib/util/list.h \
	lib/util/tree.c lib/util/tree.h

noinst_LTLIBRARIES += lib/libcore.la
lib_libcore_la_SOURCES = lib/core/key.c lib/core/key.h lib/core/scan.c lib/core/scan.h

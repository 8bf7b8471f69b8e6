include_HEADERS += lib/leasefence-s3.h

lib_LTLIBRARIES += lib/libleasefence-s3.la
lib_libleasefence_s3_la_SOURCES = \
	lib/guard/guard.c \
	lib/runtime/thread.c \
	lib/s3/address.c lib/s3/address.h \
	lib/s3/handle.c lib/s3/handle.h \
	lib/s3/head.c lib/s3/head.h \
	lib/s3/http.c lib/s3/http.h \
	lib/s3/listing.c lib/s3/listing.h \
	lib/s3/mark.c lib/s3/mark.h \
	lib/s3/probe.c lib/s3/probe.h \
	lib/s3/read.c \
	lib/s3/write.c
lib_libleasefence_s3_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS) -D_FILE_OFFSET_BITS=64
lib_libleasefence_s3_la_LIBADD = lib/libutil.la $(CURL_LIBS)
lib_libleasefence_s3_la_LDFLAGS = -version-info 0:0:0 \
	-Wl,--version-script=$(srcdir)/lib/leasefence-s3.sym
EXTRA_lib_libleasefence_s3_la_DEPENDENCIES = lib/leasefence-s3.sym

pkgconfig_DATA += lib/leasefence-s3.pc
CLEANFILES += lib/leasefence-s3.pc
EXTRA_DIST += lib/leasefence-s3.pc.in lib/leasefence-s3.sym

lib/leasefence-s3.pc: lib/leasefence-s3.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) lib && $(SHELL) ./config.status --quiet --file=$@

include_HEADERS += lib/leasefence.h lib/leasefence-error.h

include lib/util/local.mk
include lib/etcd/local.mk
include lib/core/local.mk
include lib/runtime/local.mk
include lib/guard/local.mk
include lib/s3/local.mk
include lib/api/local.mk

# The whole library with its internal symbols, for tests.
noinst_LTLIBRARIES += lib/libinternal.la
lib_libinternal_la_SOURCES =
lib_libinternal_la_LIBADD = \
	lib/libapi.la lib/libruntime.la lib/libcore.la lib/libetcd.la lib/libutil.la

lib_LTLIBRARIES += lib/libleasefence.la
lib_libleasefence_la_SOURCES =
lib_libleasefence_la_LIBADD = lib/libinternal.la
lib_libleasefence_la_LDFLAGS = -version-info 1:0:1 -Wl,--version-script=$(srcdir)/lib/leasefence.sym
EXTRA_lib_libleasefence_la_DEPENDENCIES = lib/leasefence.sym

pkgconfig_DATA += lib/leasefence.pc
CLEANFILES += lib/leasefence.pc
EXTRA_DIST += lib/leasefence.pc.in lib/leasefence.sym

lib/leasefence.pc: lib/leasefence.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) lib && $(SHELL) ./config.status --quiet --file=$@

cmakedir = $(libdir)/cmake/leasefence
cmake_DATA = lib/leasefence-config.cmake lib/leasefence-config-version.cmake
CLEANFILES += $(cmake_DATA)
EXTRA_DIST += lib/leasefence-config.cmake.in lib/leasefence-config-version.cmake.in

$(cmake_DATA): lib/leasefence-config.cmake.in lib/leasefence-config-version.cmake.in Makefile
	$(AM_V_GEN)$(MKDIR_P) lib && $(SED) -e 's|[@]VERSION@|$(VERSION)|' \
		-e "s|[@]RELATIVE_INCLUDEDIR@|$$(realpath -sm --relative-to='$(cmakedir)' '$(includedir)')|" \
		$(srcdir)/$@.in >$@

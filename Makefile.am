# One Makefile for the whole tree. Each directory adds its part through a local.mk.
ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/lib -I$(top_builddir)/lib
AM_CFLAGS = -std=c11 -pthread $(WARNING_CFLAGS) $(SANITIZER_FLAGS)

bin_PROGRAMS =
check_LTLIBRARIES =
check_PROGRAMS =
include_HEADERS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
noinst_PROGRAMS =
pkgconfig_DATA =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CONTRIBUTING.md NEWS README.md autogen.sh debian docs
EXTRA_PROGRAMS =
TESTS =

include lib/local.mk
include tools/local.mk
include examples/local.mk
include tests/local.mk
include bench/local.mk
include docs/local.mk

aclocaldir = $(datadir)/aclocal
dist_aclocal_DATA = m4/leasefence.m4

# Projects of their own, which build against the installed library.
EXTRA_DIST += examples/autotools/Makefile.am examples/autotools/configure.ac \
	examples/autotools/counter.c examples/cmake/CMakeLists.txt examples/meson/meson.build

# Programs have no suffix by which git could ignore them, so a build lists them.
ignore_lists = bench/.gitignore examples/.gitignore tests/.gitignore
BUILT_SOURCES += $(ignore_lists)
DISTCLEANFILES = $(ignore_lists)
$(ignore_lists): Makefile
	$(AM_V_at)$(MKDIR_P) $(@D) && printf '%s\n' $@ $(check_PROGRAMS) $(noinst_PROGRAMS) \
		$(EXTRA_PROGRAMS) | $(SED) -n 's|^$(@D)/|/|p' >$@

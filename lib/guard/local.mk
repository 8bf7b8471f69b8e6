include_HEADERS += lib/leasefence-guard.h

# The code by itself, for tests that wrap its system calls.
noinst_LTLIBRARIES += lib/libguard.la
lib_libguard_la_SOURCES = \
	lib/guard/attributes.c lib/guard/attributes.h \
	lib/guard/file-claim.c \
	lib/guard/file-highest.c \
	lib/guard/file-mark.c \
	lib/guard/file-path.c \
	lib/guard/file-write.c \
	lib/guard/file.c lib/guard/file.h \
	lib/guard/fs.c lib/guard/fs.h \
	lib/guard/gate-format.c lib/guard/gate-format.h \
	lib/guard/gate-journal.c lib/guard/gate-journal.h \
	lib/guard/gate-table.c lib/guard/gate-table.h \
	lib/guard/gate.c \
	lib/guard/guard.c lib/guard/guard.h \
	lib/guard/permissions.c lib/guard/permissions.h
lib_libguard_la_CPPFLAGS = $(AM_CPPFLAGS) -D_FILE_OFFSET_BITS=64
lib_libguard_la_LIBADD = lib/libutil.la

lib_LTLIBRARIES += lib/libleasefence-guard.la
lib_libleasefence_guard_la_SOURCES =
lib_libleasefence_guard_la_LIBADD = lib/libguard.la
lib_libleasefence_guard_la_LDFLAGS = -version-info 1:0:1 \
	-Wl,--version-script=$(srcdir)/lib/leasefence-guard.sym
EXTRA_lib_libleasefence_guard_la_DEPENDENCIES = lib/leasefence-guard.sym

pkgconfig_DATA += lib/leasefence-guard.pc
CLEANFILES += lib/leasefence-guard.pc
EXTRA_DIST += lib/leasefence-guard.pc.in lib/leasefence-guard.sym

lib/leasefence-guard.pc: lib/leasefence-guard.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) lib && $(SHELL) ./config.status --quiet --file=$@

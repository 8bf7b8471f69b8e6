AC_PREREQ([2.69])
AC_INIT([leasefence], [0.2.0])
AC_CONFIG_SRCDIR([lib/leasefence.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([pic-only])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

dnl LF_REQUIRE(VARIABLE, MODULE, DEBIAN-PACKAGE)
AC_DEFUN([LF_REQUIRE], [PKG_CHECK_MODULES([$1], [$2], [],
    [AC_MSG_ERROR([$2 is missing; install the Debian package $3])])])

dnl LF_OPTIONAL(VARIABLE, MODULE, DEBIAN-PACKAGE, WHAT-NEEDS-IT) sets the conditional HAVE_VARIABLE.
AC_DEFUN([LF_OPTIONAL], [PKG_CHECK_MODULES([$1], [$2], [have_$1=yes], [have_$1=no
    AC_MSG_WARN([$2 is missing; install the Debian package $3 for $4])])
    AM_CONDITIONAL([HAVE_$1], [test "$have_$1" = yes])])

LF_REQUIRE([CURL], [libcurl >= 7.87], [libcurl4-openssl-dev])
LF_REQUIRE([CJSON], [libcjson >= 1.7.13], [libcjson-dev])
LF_OPTIONAL([CHECK], [check], [check], [the tests])
LF_OPTIONAL([LIBPQ], [libpq], [libpq-dev], [the PostgreSQL example and tests])
LF_OPTIONAL([MARIADB], [libmariadb], [libmariadb-dev], [the MySQL tests])
LF_OPTIONAL([SQLITE], [sqlite3], [libsqlite3-dev], [the SQLite tests])
LF_OPTIONAL([HIREDIS], [hiredis], [libhiredis-dev], [the Redis tests])

AC_ARG_WITH([libcrypto],
    [AS_HELP_STRING([--without-libcrypto], [do not check certificates with OpenSSL before their use])])
AS_IF([test "$with_libcrypto" != no], [PKG_CHECK_MODULES([CRYPTO], [libcrypto >= 1.1.1], [
    AC_DEFINE([HAVE_LIBCRYPTO], [1], [Certificates and keys are checked before their use.])
    AC_SUBST([CRYPTO_MODULE], [libcrypto])],
    [AC_MSG_WARN([libcrypto is missing; install the Debian package libssl-dev to check certificates])])])

AC_ARG_WITH([grpc],
    [AS_HELP_STRING([--without-grpc], [leave out the gRPC transport (default: use it if found)])],
    [], [with_grpc=auto])
have_grpc=no
AS_IF([test "$with_grpc" != no], [
    AC_CHECK_PROGS([PROTOC_C], [protoc-c])
    PKG_CHECK_MODULES([GRPC], [libnghttp2 >= 1.43 libprotobuf-c], [test -z "$PROTOC_C" || have_grpc=yes], [:])
    grpc_missing="gRPC is missing; install the Debian packages libnghttp2-dev, libprotobuf-c-dev and protobuf-c-compiler"
    AS_CASE([$have_grpc:$with_grpc],
        [no:yes], [AC_MSG_ERROR([$grpc_missing])],
        [no:*], [AC_MSG_NOTICE([$grpc_missing])])])
AS_IF([test "$have_grpc" = yes], [
    AC_DEFINE([HAVE_GRPC], [1], [The gRPC transport is built.])
    AC_SUBST([GRPC_MODULES], ["libnghttp2 libprotobuf-c"])
    GRPC_LIBS="$GRPC_LIBS -ldl"], [GRPC_LIBS=])
AM_CONDITIONAL([HAVE_GRPC], [test "$have_grpc" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla \
-Wcast-qual -Wwrite-strings -Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

AC_ARG_ENABLE([assertions],
    [AS_HELP_STRING([--enable-assertions], [abort on an illegal internal state, for tests])])
AS_IF([test "$enable_assertions" = yes],
    [AC_DEFINE([ENABLE_ASSERTIONS], [1], [Internal states are checked.])])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST (address,undefined)])])
AS_CASE([$enable_sanitizers], [yes], [enable_sanitizers=address,undefined], [no], [enable_sanitizers=])
AS_IF([test -n "$enable_sanitizers"],
    [SANITIZER_FLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER_FLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([leasefence $VERSION: prefix $prefix, gRPC $have_grpc, tests $have_CHECK])

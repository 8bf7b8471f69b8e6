# leasefence.m4 - find the leasefence libraries                            -*- Autoconf -*-
# serial 2
#
# LEASEFENCE_CHECK([MINIMUM-VERSION], [IF-FOUND], [IF-NOT-FOUND])
#     Sets LEASEFENCE_CFLAGS and LEASEFENCE_LIBS, for <leasefence.h>.
#
# LEASEFENCE_GUARD_CHECK([MINIMUM-VERSION], [IF-FOUND], [IF-NOT-FOUND])
#     Sets LEASEFENCE_GUARD_CFLAGS and LEASEFENCE_GUARD_LIBS, for <leasefence-guard.h>.
#
# LEASEFENCE_S3_CHECK([MINIMUM-VERSION], [IF-FOUND], [IF-NOT-FOUND])
#     Sets LEASEFENCE_S3_CFLAGS and LEASEFENCE_S3_LIBS, for <leasefence-s3.h>.
#
# Without IF-NOT-FOUND, a missing library stops configure.

# _LEASEFENCE_FIND(VARIABLE, MODULE, CALL, MINIMUM-VERSION, IF-FOUND, IF-NOT-FOUND)
AC_DEFUN([_LEASEFENCE_FIND], [dnl
AC_REQUIRE([AC_PROG_CC])dnl
AC_REQUIRE([PKG_PROG_PKG_CONFIG])dnl
PKG_CHECK_MODULES([$1], [$2 >= m4_default([$4], [0])], [
    leasefence_saved_CPPFLAGS=$CPPFLAGS
    leasefence_saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $$1_CFLAGS"
    LIBS="$$1_LIBS $LIBS"
    AC_MSG_CHECKING([whether a program links with $2])
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <$2.h>]], [[return !$3;]])],
        [leasefence_problem=; AC_MSG_RESULT([yes])],
        [leasefence_problem="a program does not link with $2; see config.log"; AC_MSG_RESULT([no])])
    CPPFLAGS=$leasefence_saved_CPPFLAGS
    LIBS=$leasefence_saved_LIBS],
    [leasefence_problem="$2[]m4_ifval([$4], [ $4 or later]) is missing; install it, or add PREFIX/lib/pkgconfig to PKG_CONFIG_PATH"])
AS_IF([test -z "$leasefence_problem"], [$5], [m4_default([$6], [AC_MSG_ERROR([$leasefence_problem])])])
])

AC_DEFUN([LEASEFENCE_CHECK],
    [_LEASEFENCE_FIND([LEASEFENCE], [leasefence], [lf_strerror(0)], [$1], [$2], [$3])])

AC_DEFUN([LEASEFENCE_GUARD_CHECK],
    [_LEASEFENCE_FIND([LEASEFENCE_GUARD], [leasefence-guard], [lf_guard_strerror(0)], [$1], [$2], [$3])])

AC_DEFUN([LEASEFENCE_S3_CHECK],
    [_LEASEFENCE_FIND([LEASEFENCE_S3], [leasefence-s3], [lf_s3_last_error()], [$1], [$2], [$3])])

# autoconf && ./configure CC=keymoat-cc LDFLAGS=--keymoat-tags=../tags.toml && make

AC_INIT([seal], [1])
AC_PROG_CC
AC_PROG_RANLIB
AC_CHECK_FUNC([sscanf], [], [AC_MSG_ERROR([there is no sscanf])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT

EXTRA_DIST += \
	tests/package/constants.txt \
	tests/package/debian.sh \
	tests/package/documents.sh \
	tests/package/example.sh \
	tests/package/fragment.h \
	tests/package/interface.sh \
	tests/package/languages.sh \
	tests/package/old-writers.sh \
	tests/package/recipes.go \
	tests/package/released.sh \
	tests/package/tutorial.sh

# released.sh runs it.
if HAVE_LIBPQ
check_PROGRAMS += tests/package/released
tests_package_released_CFLAGS = $(HARNESS_CFLAGS)
tests_package_released_LDADD = tests/stores/libpostgres.la tests/stores/libschema.la $(HARNESS_LIBS)
endif

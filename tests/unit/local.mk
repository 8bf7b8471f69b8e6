UNIT_TESTS = tests/unit/holder-info tests/unit/key tests/unit/multi tests/unit/sequence \
	tests/unit/timer tests/unit/validity
check_PROGRAMS += $(UNIT_TESTS)
TESTS += $(UNIT_TESTS)

tests_unit_holder_info_CFLAGS = $(HARNESS_CFLAGS)
tests_unit_holder_info_LDADD = $(HARNESS_LIBS) lib/libjson.la
tests_unit_key_CFLAGS = $(HARNESS_CFLAGS)
tests_unit_key_LDADD = $(HARNESS_LIBS) lib/libcore.la
tests_unit_multi_CFLAGS = $(HARNESS_CFLAGS)
tests_unit_multi_LDADD = $(HARNESS_LIBS)
tests_unit_sequence_CFLAGS = $(HARNESS_CFLAGS)
tests_unit_sequence_LDADD = $(HARNESS_LIBS) lib/libcore.la
tests_unit_timer_CFLAGS = $(HARNESS_CFLAGS)
tests_unit_timer_LDADD = $(HARNESS_LIBS) lib/libutil.la
tests_unit_validity_CFLAGS = $(HARNESS_CFLAGS)
tests_unit_validity_LDADD = $(HARNESS_LIBS) lib/libinternal.la

/*
 * The main function of a test program:
 *
 *     TCase *tests = test_case("queue");
 *     tcase_add_test(tests, waiters_are_served_in_order);
 *     return test_run();
 *
 * Each test runs in a process of its own, with a scrubbed environment.
 */
#ifndef HARNESS_SUITE_H
#define HARNESS_SUITE_H

#include <check.h>

/* A new case whose tests may take ten minutes each. CK_RUN_CASE=name runs just that case. */
TCase *test_case(const char *name);

/* Runs every case, and gives main's result. A run without tests fails. */
int test_run(void);

/* Fails unless `part` occurs in `text`, and shows both. */
#define ck_assert_contains(text, part) assert_contains_at((text), (part), __FILE__, __LINE__)
void assert_contains_at(const char *text, const char *part, const char *file, int line);

#endif

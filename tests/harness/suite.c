#include "suite.h"

#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Long enough for a busy machine, so that it ends only a test that hangs. */
#define TEST_TIMEOUT_S 600

static Suite *suite;

TCase *test_case(const char *name)
{
    if (!suite) {
        suite = suite_create(program_invocation_short_name);
    }
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, TEST_TIMEOUT_S);
    suite_add_tcase(suite, tests);
    return tests;
}

int test_run(void)
{
    environment_scrub();
    setvbuf(stdout, NULL, _IOLBF, 0);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK_GETENV);
    srunner_run_all(runner, CK_VERBOSE);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

void assert_contains_at(const char *text, const char *part, const char *file, int line)
{
    if (!text || !strstr(text, part)) {
        ck_abort_msg("%s:%d: \"%s\" is missing from \"%.2000s\"", file, line, part,
                     text ? text : "(null)");
    }
}

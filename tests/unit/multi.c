/* libcurl's own descriptors, in a process whose other threads open files meanwhile. */
#include "util/multi.h"

#include "harness/process.h"
#include "harness/suite.h"

#include <sys/socket.h>
#include <sys/syscall.h>

static int intruder = -1;

/* Takes the place of libc's. The first call finds one of the lowest free descriptors taken. */
int socketpair(int domain, int type, int protocol, int fds[2])
{
    if (intruder < 0) {
        intruder = open("/dev/null", O_RDONLY);
    }
    return (int)syscall(SYS_socketpair, domain, type, protocol, fds);
}

START_TEST(only_libcurls_descriptors_are_closed_on_exec)
{
    const int before = count_inheritable_descriptors();
    CURLM *multi = new_multi_closed_on_exec();
    ck_assert_ptr_nonnull(multi);
    ck_assert_int_eq(count_inheritable_descriptors(), before + (intruder >= 0));
    curl_multi_cleanup(multi);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("multi");
    tcase_add_test(tests, only_libcurls_descriptors_are_closed_on_exec);
    return test_run();
}

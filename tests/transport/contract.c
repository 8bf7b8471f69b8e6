/* What lib/etcd/transport.h promises, checked against real etcd on each transport. */
#include "driver.h"

/* c-ares 1.18, under libgrpc, loses a copy of the name each time it looks up "localhost". */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libcares.so";
}

int main(void)
{
    add_call_tests();
    add_watch_tests();
    add_fault_tests();
    add_security_tests();
    add_host_tests();
    return test_run();
}

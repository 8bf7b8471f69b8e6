/* What lib/etcd/transport.h promises, checked against real etcd on each transport. */
#include "driver.h"

int main(void)
{
    add_call_tests();
    add_watch_tests();
    add_fault_tests();
    add_security_tests();
    add_host_tests();
    return test_run();
}

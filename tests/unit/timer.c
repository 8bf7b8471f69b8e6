/* The heap of timers, against a plain search of the same timers. */
#include "util/timer.h"
#include "harness/suite.h"

#include <stdlib.h>

#define TIMER_COUNT 64
#define STEPS 20000

static struct timer *earliest(struct timer *all, const int64_t *due, const int *armed_at)
{
    int best = -1;
    for (int i = 0; i < TIMER_COUNT; i++) {
        if (due[i] != NEVER && (best < 0 || due[i] < due[best] ||
                                (due[i] == due[best] && armed_at[i] < armed_at[best]))) {
            best = i;
        }
    }
    return best < 0 ? NULL : &all[best];
}

START_TEST(timers_fire_by_time_and_then_in_the_order_of_arming)
{
    unsigned short seed[3] = {1, 2, (unsigned short)_i};
    struct timers timers = {0};
    struct timer all[TIMER_COUNT];
    int64_t due[TIMER_COUNT];
    int armed_at[TIMER_COUNT] = {0};
    for (int i = 0; i < TIMER_COUNT; i++) {
        all[i] = timer_of(&timers, NULL);
        due[i] = NEVER;
    }
    int mismatches = 0;
    for (int step = 0; step < STEPS; step++) {
        const long which = nrand48(seed) % TIMER_COUNT;
        const int64_t time = 1 + nrand48(seed) % 40;
        const long action = nrand48(seed) % 4;
        if (action < 2) {
            lfi_timer_arm_at(&all[which], time);
            due[which] = time;
            armed_at[which] = step;
        } else if (action == 2) {
            lfi_timer_stop(&all[which]);
            due[which] = NEVER;
        } else {
            struct timer *first = earliest(all, due, armed_at);
            mismatches += lfi_timers_next(&timers) != (first ? due[first - all] : NEVER);
            first = first && due[first - all] <= time ? first : NULL;
            timers.now = time;
            mismatches += lfi_timers_pop(&timers) != first;
            if (first) {
                due[first - all] = NEVER;
            }
        }
        mismatches += timer_armed(&all[which]) != (due[which] != NEVER);
    }
    ck_assert_int_eq(mismatches, 0);
}
END_TEST

int main(void)
{
    TCase *tests = test_case("timer");
    tcase_add_loop_test(tests, timers_fire_by_time_and_then_in_the_order_of_arming, 0, 8);
    return test_run();
}

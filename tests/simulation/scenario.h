/* For scripted scenarios: a world without faults but those that the script makes. The referee
 * watches as in a random run, and a failure prints the timeline. */
#ifndef SIMULATION_SCENARIO_H
#define SIMULATION_SCENARIO_H

#include "harness/suite.h"
#include "world.h"

#define SCENARIO_TTL_S 4
#define SCENARIO_TTL (SCENARIO_TTL_S * SECOND)

/* Ample for some round trips, and too short for any periodic read or renewal. */
#define A_MOMENT (30 * MILLISECOND)

/* Its tests begin with a fresh world. After each, everything must come to rest and close. */
TCase *scenario_case(const char *name);

struct client *scenario_client(void); /* open, and talking to member 0, which leads */

/* Both let a moment pass. */
struct caller *scenario_ask(struct client *client, struct caller_spec spec);
struct caller *scenario_lock(struct client *client, const char *name);

void scenario_break(const struct caller *caller); /* deletes its first key from outside */

/* Also fails if the referee has seen a rule broken. */
#define EXPECT(condition)                                                                          \
    ((condition) ? scenario_check_rules() : scenario_fail(#condition, __LINE__))
void scenario_check_rules(void);
_Noreturn void scenario_fail(const char *condition, int line);

#define EXPECT_WITHIN(duration, condition)                                                         \
    do {                                                                                           \
        const int64_t limit = agenda_now() + (duration);                                           \
        while (!(condition) && world_step(limit)) {                                                \
        }                                                                                          \
        EXPECT(condition);                                                                         \
    } while (0)

/* The sets of scenarios. */
void add_availability_scenarios(void);
void add_safety_scenarios(void);
void add_shard_scenarios(void);
void add_regression_scenarios(void);
void add_transfer_scenarios(void);

#endif

/* For scripted scenarios: a world without faults but those that the script makes. The referee
 * watches as in a random run, and a failure prints the timeline. */
#ifndef SIMULATION_STAGE_H
#define SIMULATION_STAGE_H

#include "harness/suite.h"
#include "world.h"

#define STAGE_TTL_S 4
#define STAGE_TTL (STAGE_TTL_S * SECOND)

/* Ample for some round trips, and too short for any periodic read or renewal. */
#define A_MOMENT (30 * MILLISECOND)

/* Its tests begin with a fresh world. After each, everything must come to rest and close. */
TCase *stage_case(const char *name);

struct client *stage_client(void); /* open, and talking to member 0, which leads */

/* Both let a moment pass. */
struct wish *stage_ask(struct client *client, struct wish_spec spec);
struct wish *stage_lock(struct client *client, const char *name);

void stage_break(const struct wish *wish); /* deletes its first key from outside */

/* Also fails if the referee has seen a rule broken. */
#define EXPECT(condition) ((condition) ? stage_check_rules() : stage_fail(#condition, __LINE__))
void stage_check_rules(void);
_Noreturn void stage_fail(const char *condition, int line);

#define EXPECT_WITHIN(duration, condition)                                                         \
    do {                                                                                           \
        const int64_t limit = agenda_now() + (duration);                                           \
        while (!(condition) && world_step(limit)) {                                                \
        }                                                                                          \
        EXPECT(condition);                                                                         \
    } while (0)

/* The two sets of scenarios. */
void add_safety_scenarios(void);
void add_regression_scenarios(void);

#endif

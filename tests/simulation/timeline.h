/* The timeline_text of a run, and the first rule that it broke. */
#ifndef SIMULATION_TIMELINE_H
#define SIMULATION_TIMELINE_H

#include "etcd/messages.h"

#include <stdio.h>

/* Where the timeline_text goes; NULL for nowhere. It has no effect on the run. */
extern FILE *timeline;

#define TELL(...) (timeline ? timeline_tell(__VA_ARGS__) : (void)0)
void timeline_tell(const char *who, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define REQUIRE(condition, ...) ((condition) ? (void)0 : timeline_violate(__VA_ARGS__))
void timeline_violate(const char *format, ...) __attribute__((format(printf, 1, 2)));

void timeline_reset(void);
const char *timeline_violation(void); /* or NULL */

/* Messages in words. The text lasts until the next of these calls. */
const char *describe_request(const struct etcd_request *request);
const char *describe_reply(const struct etcd_request *request, const struct etcd_reply *reply);
const char *describe_watch_reply(const struct etcd_watch_reply *reply);

#endif

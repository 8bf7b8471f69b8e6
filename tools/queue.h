/* Tells people who stands in a lock's queue. */
#ifndef LF_TOOLS_QUEUE_H
#define LF_TOOLS_QUEUE_H

#include <leasefence.h>

#define REQUESTER_TEXT_MAX 1024

/* Who made the request. Not escaped, and possibly cut short. */
void queue_describe_requester(const lf_request *request, char out[REQUESTER_TEXT_MAX]);

/* Says, for each of the names, whom this client waits for. */
void queue_say_ahead(lf_client *client, char *const *names, size_t count);

#endif

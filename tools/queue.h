/* Tells people who stands in a lock's queue. A stray key is one in the queue that is no request,
 * such as data put directly under NAME/. It blocks the lock until someone removes it. */
#ifndef LF_TOOLS_QUEUE_H
#define LF_TOOLS_QUEUE_H

#include <leasefence.h>

#define HOLDER_TEXT_MAX 1024

bool queue_is_candidate(const lf_request *request);

/* Who made the request, or which stray key it is. Not escaped, and possibly cut short. */
void queue_describe(const lf_request *request, char out[HOLDER_TEXT_MAX]);

/* What to say of the holder. */
enum queue_news {
    QUEUE_SILENT,
    QUEUE_WAITING, /* whom this client waits for */
    QUEUE_GAVE_UP  /* who has the lock */
};

/* Names the stray keys that stand ahead of this client in the lock's queue, and the cure. Gives
 * their number, or the library's code if the queue cannot be read. */
int queue_report(lf_client *client, const char *name, enum queue_news news);

#endif

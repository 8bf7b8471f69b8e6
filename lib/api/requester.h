/* The value of a lock's key, which says who asks: {"leasefence":1,"host":…,"pid":…,…} in JSON. */
#ifndef LF_API_REQUESTER_H
#define LF_API_REQUESTER_H

#include "util/bytes.h"

#include <stdint.h>

#define REQUESTER_LABEL_MAX 256

/* Room for a value whose host and label are escaped throughout. */
#define REQUESTER_VALUE_MAX 2304

struct requester {
    char host[65];
    char label[REQUESTER_LABEL_MAX + 1];
    int64_t pid;
    int64_t since_unix_ms;
};

/* Encodes all but the time, once a client. The caller frees it. NULL without memory. */
char *lfi_requester_prepare(const struct requester *requester);

/* Completes a prepared value, cheaply: this runs for every acquire. */
struct bytes lfi_requester_stamp(const char *prepared, int64_t since_unix_ms,
                                 char value[REQUESTER_VALUE_MAX]);

/* False if the value is not one of ours. */
bool lfi_requester_decode(struct bytes value, struct requester *out);

#endif

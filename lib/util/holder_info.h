/* The value of a lock's key, which says who asks: {"leasefence":1,"host":…,"pid":…,…} in JSON. */
#ifndef LF_UTIL_HOLDER_INFO_H
#define LF_UTIL_HOLDER_INFO_H

#include "util/bytes.h"

#include <stdint.h>

#define HOLDER_LABEL_MAX 256

/* Room for a value whose host and label are escaped throughout. */
#define HOLDER_VALUE_MAX 2304

struct holder_info {
    char host[65];
    char label[HOLDER_LABEL_MAX + 1];
    int64_t pid;
    int64_t since_unix_ms;
};

/* The names of a request for several, each terminated. */
struct holder_names {
    size_t count;
    char text[HOLDER_VALUE_MAX];
};

/* Encodes all but the time, once a client. The caller frees it. NULL without memory. */
char *lfi_holder_info_prepare(const struct holder_info *info);

/* Completes a prepared value, cheaply: this runs for every acquire. */
struct bytes lfi_holder_info_stamp(const char *prepared, int64_t since_unix_ms,
                                   char value[HOLDER_VALUE_MAX]);

/* Adds the names of a request for several to a stamped value, as many as fit. They let a listing
 * tell whether it holds. */
struct bytes lfi_holder_info_add_names(char value[HOLDER_VALUE_MAX], char *const *names,
                                       size_t count);

/* Gives none for a request for one name. */
void lfi_holder_names_decode(struct bytes value, struct holder_names *out);

/* False if the value is not one of ours. */
bool lfi_holder_info_decode(struct bytes value, struct holder_info *out);

#endif

/* Lists the objects whose keys start with a prefix. */
#ifndef LF_S3_LISTING_H
#define LF_S3_LISTING_H

#include "s3/handle.h"

/* The visitor may send requests. A result other than 0 ends the listing, which returns it. */
typedef int (*object_visitor)(lf_s3 *s3, const struct address *object, int64_t size, void *user);

/* Memory does not grow with the number of objects. A failure has its cause recorded. */
int lfi_s3_list(lf_s3 *s3, const struct address *prefix, object_visitor visit, void *user);

#endif

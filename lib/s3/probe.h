/* Finds out whether a store obeys the conditions of a write. Some accept them and ignore them. */
#ifndef LF_S3_PROBE_H
#define LF_S3_PROBE_H

#include "s3/handle.h"

/* Tries them on a scratch object in the guarded object's folder, unless the handle has done so in
 * this bucket. With `overlap` it also tries two writes at once, which takes longer. LF_EINVAL if
 * the store fails; any failure has its cause recorded. */
int lfi_s3_probe(lf_s3 *s3, const struct address *guarded, bool overlap);

#endif

/* The one way into cJSON's parser. It writes a global error record, so threads must take turns. */
#ifndef LF_UTIL_JSON_H
#define LF_UTIL_JSON_H

#include "util/bytes.h"

#include <cJSON.h>

/* Parses one JSON value, which only white space may follow. The caller deletes the result. NULL if
 * the text is anything else, or if memory ran out: errno is ENOMEM in that case alone. Safe in a
 * child that was forked while another thread was parsing. */
cJSON *lfi_json_parse(struct bytes text);

#endif

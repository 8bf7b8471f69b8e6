/* Encoding and decoding on plain buffers. */
#ifndef TRANSPORT_CODEC_H
#define TRANSPORT_CODEC_H

#include "etcd/rpc.h"
#include "harness/harness.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PAST_DOUBLE INT64_C(9007199254740993) /* 2^53 + 1 */

/* Ready for a new reply. The last one's parts end here. */
struct decoder *fresh_decoder(const char *secret);

void add_json_tests(void);
void add_stream_tests(void);
void add_proto_tests(void);

#endif

/* What the core relies on in a decoded reply, whichever transport brought it. */
#ifndef TESTS_FUZZ_REPLIES_H
#define TESTS_FUZZ_REPLIES_H

#include "etcd/rpc.h"
#include "fuzz.h"

/* The request's credential, which no message may repeat. */
#define SECRET "open-sesame"

typedef bool (*reply_decoder)(struct decoder *decoder, const struct request_shape *shape,
                              struct bytes encoded, struct etcd_reply *reply);
typedef bool (*watch_decoder)(struct decoder *decoder, struct bytes encoded,
                              struct watch_message *message);

/* Reads the input as the reply to each kind of request, and as a message of a watch. */
void check_as_every_reply(struct bytes input, reply_decoder decode_reply,
                          watch_decoder decode_watch);

void check_failure(const struct failure *failure);

#endif

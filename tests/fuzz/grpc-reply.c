/* The input is a protobuf message from etcd. */
#include "etcd/grpc/proto_decode.h"
#include "replies.h"

void fuzz(struct bytes input)
{
    check_as_every_reply(input, lfi_proto_decode_reply, lfi_proto_decode_watch);
}

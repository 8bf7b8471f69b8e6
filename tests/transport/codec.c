#include "codec.h"

struct decoder *fresh_decoder(const char *secret)
{
    static struct decoder decoder;
    lfi_decoder_begin(&decoder, secret);
    return &decoder;
}

int main(void)
{
    add_json_tests();
    add_stream_tests();
#ifdef HAVE_GRPC
    add_proto_tests();
#endif
    return test_run();
}

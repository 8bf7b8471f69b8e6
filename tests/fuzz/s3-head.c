/* The input is the object at a guarded key, which anyone with access to the bucket may have
 * written. */
#include "fuzz.h"
#include "s3/head.h"

static struct bytes object;

/* In place of the store. */
int lfi_s3_send(lf_s3 *s3, const struct s3_request *request, struct reply *reply)
{
    (void)s3;
    *reply = (struct reply){.etag = WRONG_ETAG};
    return request->sink(object.data, object.size, request->user);
}

void fuzz(struct bytes input)
{
    object = input;
    struct head head;
    enum head_condition condition;
    const int code = lfi_s3_head_get(NULL, &(struct address){"bucket", "key"}, &head, &condition);
    REQUIRE((code == 0) == (condition == HEAD_SOUND));
    if (condition == HEAD_SOUND || condition == HEAD_DAMAGED) {
        /* A reset deletes the object of that name. */
        REQUIRE(!*head.data || lfi_s3_data_token(head.data) > 0);
    }
    if (condition == HEAD_SOUND) {
        char text[HEAD_MAX];
        REQUIRE(bytes_equal((struct bytes){text, lfi_s3_head_format(&head, text)}, input));
    }
}

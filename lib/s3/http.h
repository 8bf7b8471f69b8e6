/* Signed requests to the store. Failures have their cause recorded. */
#ifndef LF_S3_HTTP_H
#define LF_S3_HTTP_H

#include "s3/handle.h"

/* No object has this one. */
#define WRONG_ETAG "\"00000000000000000000000000000000\""

enum {
    ETAG_SIZE = 128,
    HTTP_NOT_FOUND = 404,
    HTTP_CONFLICT = 409,
    HTTP_PRECONDITION_FAILED = 412
};

/* Takes the next part of a body. Gives 0, or a failure with its cause recorded. */
typedef int (*body_sink)(const char *data, size_t size, void *user);

struct s3_request {
    const char *method;
    const struct address *address;
    bool to_bucket;    /* the address's key is left out */
    const char *query; /* encoded, and sorted for the signature; may be NULL */
    const char *match; /* the ETag that the object must have, "" for no object, or NULL */
    const char *body;  /* NULL for none */
    size_t body_size;
    void (*interlude)(void *user); /* if set, it runs with all but the body's end sent */
    body_sink sink;                /* if set, it takes a successful reply's body */
    void *user;
    long limit_ms; /* if set, there is one attempt, of at most this long */
};

struct reply {
    long status; /* of the last attempt; 0 if no whole reply came */
    int sent;    /* how often the request may have reached the server */
    char etag[ETAG_SIZE];
    char text[4096]; /* the start of a body that went to no sink */
};

/* Repeats the request for a while if no reply comes or the server fails, but not once the sink has
 * data. Gives 0 for success, LF_ENOTFOUND for a missing key, and LF_EBUSY for a condition that does
 * not hold or a write that met another. */
int lfi_s3_send(lf_s3 *s3, const struct s3_request *request, struct reply *reply);

/* A DELETE whose failure only leaves something unused behind. It keeps the recorded failure, and
 * gives up soon, since some servers make it wait for a frozen reader. `query` may be NULL. */
bool lfi_s3_discard(lf_s3 *s3, const struct address *address, const char *query);

/* Copies the text of the first XML element of that name. Gives where it ends, or NULL if there is
 * none or it does not fit. */
const char *lfi_s3_element(const char *xml, const char *name, char *out, size_t room);

int64_t lfi_s3_now_ms(void);

/* Sleeps for a random time that grows with the number of attempts so far. */
void lfi_s3_back_off(int attempts);

#endif

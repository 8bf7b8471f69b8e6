/* Buckets, keys, and the names of a guarded object's parts. Failures have their cause recorded. */
#ifndef LF_S3_ADDRESS_H
#define LF_S3_ADDRESS_H

#include <stdbool.h>
#include <stdint.h>

#define DATA_FOLDER ".leasefence/"

enum {
    BUCKET_MAX = 63,
    KEY_MAX = 1024,        /* S3's own limit */
    GUARDED_KEY_MAX = 960, /* leaves room for the folder and a data name */
    ID_LENGTH = 16,
    DATA_NAME_SIZE = 19 + 1 + ID_LENGTH + 1 /* TOKEN-ID */
};

struct address {
    char bucket[BUCKET_MAX + 1];
    char key[KEY_MAX + 1];
};

/* For messages: FAIL(code, ADDRESS_FORMAT " is ...", ADDRESS_PARTS(address)). */
#define ADDRESS_FORMAT "\"s3://%s/%s\""
#define ADDRESS_PARTS(address) (address)->bucket, (address)->key

/* The first takes any start of a key, and the second only a key that can be guarded. */
int lfi_s3_parse_prefix(const char *url, struct address *out);
int lfi_s3_parse_url(const char *url, struct address *out);

/* The object of that name in a guarded object's folder. */
struct address lfi_s3_data_address(const struct address *guarded, const char *name);

/* Random hex digits. */
int lfi_s3_new_id(char id[ID_LENGTH + 1]);
bool lfi_s3_is_id(const char *text);

int lfi_s3_new_data_name(int64_t token, char name[DATA_NAME_SIZE]);

/* The token in a data name, or 0 for any other text. */
int64_t lfi_s3_data_token(const char *name);

#endif

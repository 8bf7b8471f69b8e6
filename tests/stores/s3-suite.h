/* What the parts of the S3 test program share. */
#ifndef STORES_S3_SUITE_H
#define STORES_S3_SUITE_H

#include "s3-server.h"

#include "harness/harness.h"
#include "leasefence-s3.h"

extern struct s3_server server;
extern const char *bucket;

/* Makes an empty bucket for this test, and points the environment at the server. */
void bucket_start(void);

const char *url_of(const char *key);
lf_s3 *open_store(const char *endpoint);

/* The path, for s3_plain, of the data that the head at that key names. */
const char *data_path(const char *key);

#define assert_ok(call) assert_code(call, 0, "")
#define assert_code(call, code, text) assert_code_at((call), (code), (text), __FILE__, __LINE__)
void assert_code_at(int result, int code, const char *text, const char *file, int line);

void add_conformance(void);
void add_object_tests(void);
void add_command_tests(void);
void add_bad_server_tests(void); /* these need no MinIO */

#endif

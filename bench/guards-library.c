#include "guards-library.h"

#include "harness/cluster.h"
#include "harness/support.h"
#include "stores/s3-server.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <leasefence-guard.h>
#include <leasefence-s3.h>
#include <leasefence.h>
#include <stdio.h>
#include <unistd.h>

#define LOCK "sale"
#define TOKEN 9
#define VALUE "499"
#define VALUE_SIZE (sizeof VALUE - 1)

static void check(int code, const char *(*last_error)(void))
{
    if (code != 0) {
        harness_fail("%s", last_error());
    }
}

/* ---- A file: beside a replacement that is as atomic and durable ---- */

static int directory;
static const char *guarded_path;

static bool start_file(void)
{
    const char *path = scratch_dir();
    directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    guarded_path = format_text("%s/guarded", path);
    return true;
}

static void replace_file(void)
{
    const int fd = openat(directory, "draft", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (write(fd, VALUE, VALUE_SIZE) < 0 || fsync(fd) != 0 || close(fd) != 0 ||
        renameat(directory, "draft", directory, "plain") != 0 || fsync(directory) != 0) {
        harness_fail("cannot replace a file");
    }
}

static void replace_guarded_file(void)
{
    check(lf_file_write(guarded_path, LOCK, TOKEN, VALUE, VALUE_SIZE), lf_guard_last_error);
}

/* ---- The gate: around one write to an open file ---- */

static lf_gate *gate;
static int block_file;

static bool start_gate(void)
{
    block_file = creat(format_text("%s/block", scratch_dir()), 0666);
    check(lf_gate_open(scratch_dir(), &gate), lf_guard_last_error);
    return true;
}

static void write_block(void)
{
    if (pwrite(block_file, VALUE, VALUE_SIZE, 0) < 0) {
        harness_fail("cannot write to a file");
    }
}

static void write_block_in_gate(void)
{
    lf_gate_pass *pass = NULL;
    check(lf_gate_enter(gate, LOCK, TOKEN, 0, &pass), lf_guard_last_error);
    write_block();
    lf_gate_leave(pass);
}

/* ---- A plain request, on a connection that stays open as the libraries' do ---- */

static CURL *new_request(const char *url, const char *body)
{
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, fopen("/dev/null", "we"));
    return curl;
}

static void send_request(CURL *curl)
{
    const CURLcode result = curl_easy_perform(curl);
    if (result != CURLE_OK) {
        harness_fail("a plain write failed: %s", curl_easy_strerror(result));
    }
}

/* ---- etcd: both writes go through the JSON gateway ---- */

static CURL *etcd_put;
static lf_client *client;
static lf_lock *lock;

static bool start_etcd(void)
{
    const struct cluster *cluster = cluster_start(NULL);
    lf_config *config = NULL;
    check(lf_config_new(&config), lf_last_error);
    check(lf_config_set(config, "endpoints", cluster->endpoints), lf_last_error);
    check(lf_config_set(config, "transport", "gateway"), lf_last_error);
    check(lf_client_open(config, &client), lf_last_error);
    lf_config_free(config);
    check(lf_lock_new(client, LOCK, &lock), lf_last_error);
    check(lf_lock_acquire(lock, PATIENCE_MS), lf_last_error);
    etcd_put = new_request(format_text("%s/v3/kv/put", cluster->members[0].endpoint),
                           format_text("{\"key\": \"%s\", \"value\": \"%s\"}",
                                       base64_text("plain", 5), base64_text(VALUE, VALUE_SIZE)));
    return true;
}

static void put_key(void)
{
    send_request(etcd_put);
}

static void put_guarded_key(void)
{
    check(lf_kv_put(client, LOCK, lf_lock_token(lock), "guarded", VALUE, VALUE_SIZE),
          lf_last_error);
}

/* ---- S3 ---- */

static CURL *s3_put;
static lf_s3 *s3;

static bool start_s3(void)
{
    struct s3_server server;
    if (!s3_server_start(false, &server)) {
        return false;
    }
    s3_plain(&server, "PUT", "shop", "");
    s3_use_endpoint(server.endpoint);
    check(lf_s3_open(NULL, &s3), lf_s3_last_error);
    s3_put = new_request(format_text("%s/shop/plain", server.endpoint), VALUE);
    curl_easy_setopt(s3_put, CURLOPT_CUSTOMREQUEST, "PUT");
    curl_easy_setopt(s3_put, CURLOPT_AWS_SIGV4, "aws:amz:us-east-1:s3");
    curl_easy_setopt(s3_put, CURLOPT_USERPWD, S3_KEY_ID ":" S3_SECRET);
    curl_easy_setopt(s3_put, CURLOPT_HTTPHEADER,
                     curl_slist_append(NULL, "x-amz-content-sha256: UNSIGNED-PAYLOAD"));
    return true;
}

static void put_object(void)
{
    send_request(s3_put);
}

static void put_guarded_object(void)
{
    check(lf_s3_write(s3, "s3://shop/guarded", LOCK, TOKEN, VALUE, VALUE_SIZE), lf_s3_last_error);
}

const struct library_guard library_guards[LIBRARY_GUARDS] = {
    {"file", 1000, start_file, replace_file, replace_guarded_file},
    {"gate", 10000, start_gate, write_block, write_block_in_gate},
    {"etcd", 500, start_etcd, put_key, put_guarded_key},
    {"s3", 200, start_s3, put_object, put_guarded_object}};

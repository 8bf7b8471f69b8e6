#include "driver.h"

#include "util/error.h"

#include <dirent.h>
#include <signal.h>
#include <sys/stat.h>

static void *copy_of(const void *items, size_t count, size_t size)
{
    void *copy = harness_alloc(count * size + 1);
    return count ? memcpy(copy, items, count * size) : copy;
}

static void keep_bytes(struct bytes *bytes)
{
    bytes->data = copy_of(bytes->data, bytes->size, 1);
}

static const char *copy_text(const char *text)
{
    return text ? copy_of(text, strlen(text), 1) : NULL;
}

static void keep_kv(struct etcd_kv *kv)
{
    keep_bytes(&kv->key);
    keep_bytes(&kv->value);
}

static void on_reply(void *context, void *tag, const struct etcd_reply *reply)
{
    (void)context;
    struct answer *answer = tag;
    if (answer->done) {
        harness_fail("a second reply to one call");
    }
    struct etcd_op_result *results = copy_of(reply->results, reply->result_count, sizeof *results);
    for (size_t i = 0; i < reply->result_count; i++) {
        struct etcd_kv *kvs = copy_of(results[i].kvs, results[i].kv_count, sizeof *kvs);
        for (size_t k = 0; k < results[i].kv_count; k++) {
            keep_kv(&kvs[k]);
        }
        results[i].kvs = kvs;
    }
    struct bytes *keys = copy_of(reply->lease_keys, reply->lease_key_count, sizeof *keys);
    for (size_t i = 0; i < reply->lease_key_count; i++) {
        keep_bytes(&keys[i]);
    }
    struct bytes *urls = copy_of(reply->client_urls, reply->client_url_count, sizeof *urls);
    for (size_t i = 0; i < reply->client_url_count; i++) {
        keep_bytes(&urls[i]);
    }
    answer->done = true;
    answer->reply = *reply;
    answer->reply.results = results;
    answer->reply.lease_keys = keys;
    answer->reply.client_urls = urls;
    answer->reply.error = copy_text(reply->error);
    answer->reply.auth_token = copy_text(reply->auth_token);
    answer->reply.version = copy_text(reply->version);
}

static void on_watch_reply(void *context, void *tag, const struct etcd_watch_reply *reply)
{
    (void)context;
    struct watcher *watcher = tag;
    if (watcher->outcome != ETCD_OK) {
        harness_fail("a reply after the end of a watch");
    }
    watcher->outcome = reply->outcome;
    watcher->error = copy_text(reply->error);
    if (reply->created) {
        watcher->times_created++;
        watcher->created_at = reply->header.revision;
    }
    for (size_t i = 0; i < reply->event_count; i++, watcher->event_count++) {
        if (watcher->event_count < COUNT_OF(watcher->events)) {
            watcher->events[watcher->event_count] = reply->events[i];
            keep_kv(&watcher->events[watcher->event_count].kv);
        }
    }
    if (reply->event_count && watcher->on_event) {
        watcher->on_event(watcher);
    }
}

static struct bytes read_pem(const char *path)
{
    return bytes_of(path ? file_text(path) : "");
}

struct transport_driver *driver_new(const char *url, const char *cacert, struct certificate client)
{
    const char *address = strstr(url, "://") + strlen("://");
    struct transport_driver *driver = harness_alloc(sizeof *driver);
    driver->route.timeout_ms = PATIENCE_MS / 2;
    driver->endpoint.address = copy_of(address, strlen(address), 1);
    driver->endpoint.tls = bytes_start_with(bytes_of(url), bytes_of("https"));
    driver->options = (struct transport_options){
        .endpoints = &driver->endpoint,
        .endpoint_count = 1,
        .cacert = read_pem(cacert),
        .cert = read_pem(client.cert),
        .key = read_pem(client.key),
        .receiver = {.reply = on_reply, .watch_reply = on_watch_reply},
    };
    return driver;
}

int driver_try_open(struct transport_driver *driver)
{
    /* Of the signals that the contract has blocked, only this one can arise here. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
#ifdef HAVE_GRPC
    if (test_on_grpc()) {
        return lfi_grpc_open(&driver->options, &driver->transport);
    }
#endif
    return lfi_gateway_open(&driver->options, &driver->transport);
}

struct transport_driver *driver_open_tls(const char *url, const char *cacert,
                                         struct certificate client)
{
    struct transport_driver *driver = driver_new(url, cacert, client);
    if (driver_try_open(driver) != 0) {
        harness_fail("cannot open the transport: %s", lfi_error_text());
    }
    if (strcmp(driver->transport->name, test_transport()) != 0) {
        harness_fail("the transport %s is not built", test_transport());
    }
    return driver;
}

struct transport_driver *driver_open(const char *url)
{
    return driver_open_tls(url, NULL, (struct certificate){0});
}

void driver_close(struct transport_driver *driver)
{
    driver->transport->destroy(driver->transport);
    /* Whatever the transport left behind now shows as a leak. */
    driver->transport = NULL;
}

void driver_turn(struct transport_driver *driver, int64_t began, const char *awaited)
{
    if (now_ms() - began > PATIENCE_MS) {
        harness_fail("waited in vain for %s", awaited);
    }
    driver->transport->wait(driver->transport, 10);
}

struct answer *driver_send(struct transport_driver *driver, struct etcd_request request)
{
    struct answer *answer = harness_alloc(sizeof *answer);
    driver->route.tag = answer;
    answer->exchange = driver->transport->call(driver->transport, &driver->route, &request);
    return answer;
}

struct watcher *driver_add_watch(struct transport_driver *driver, struct etcd_watch_request request)
{
    struct watcher *watcher = harness_alloc(sizeof *watcher);
    watcher->driver = driver;
    driver->route.tag = watcher;
    watcher->exchange = driver->transport->watch(driver->transport, &driver->route, &request);
    return watcher;
}

struct etcd_reply driver_call(struct transport_driver *driver, struct etcd_request request)
{
    const struct answer *answer = driver_send(driver, request);
    DRIVE_UNTIL(driver, answer->done);
    return answer->reply;
}

struct etcd_reply driver_run(struct transport_driver *driver, struct etcd_op op)
{
    return driver_call(driver, lone_request(op));
}

struct watcher *driver_watch(struct transport_driver *driver, const char *key)
{
    struct watcher *watcher =
        driver_add_watch(driver, (struct etcd_watch_request){.key = bytes_of(key)});
    DRIVE_UNTIL(driver, watcher->times_created || watcher->error);
    return watcher;
}

int count_sockets(void)
{
    int count = 0;
    DIR *fds = opendir("/proc/self/fd");
    ck_assert_ptr_nonnull(fds);
    for (const struct dirent *entry; (entry = readdir(fds));) {
        struct stat status;
        count += fstatat(dirfd(fds), entry->d_name, &status, 0) == 0 && S_ISSOCK(status.st_mode);
    }
    closedir(fds);
    return count;
}

struct etcd_request lone_request(struct etcd_op op)
{
    return (struct etcd_request){
        .method = ETCD_TXN, .ops = copy_of(&op, 1, sizeof op), .op_count = 1};
}

struct etcd_op get_op(const char *key)
{
    return (struct etcd_op){.kind = ETCD_OP_RANGE, .key = bytes_of(key)};
}

struct etcd_op put_op(const char *key, const char *value)
{
    return (struct etcd_op){.kind = ETCD_OP_PUT, .key = bytes_of(key), .value = bytes_of(value)};
}

struct etcd_reply assert_outcome_at(struct etcd_reply reply, enum etcd_outcome wanted,
                                    const char *file, int line)
{
    if (reply.outcome != wanted) {
        ck_abort_msg("%s:%d: outcome %d, not %d: %s", file, line, reply.outcome, wanted,
                     reply.error ? reply.error : "no error");
    }
    return reply;
}

/* Drives the transport under test from the test's thread, and keeps a copy of every reply. */
#ifndef TRANSPORT_DRIVER_H
#define TRANSPORT_DRIVER_H

#include "etcd/transport.h"
#include "harness/harness.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PAST_DOUBLE INT64_C(9007199254740993) /* 2^53 + 1 */
#define SHORT_TIMEOUT_MS 300

struct transport_driver {
    struct transport *transport;
    struct route route; /* for the next request; a test may change it */
    struct endpoint endpoint;
    struct transport_options options;
};

struct answer {
    struct exchange *exchange;
    bool done;
    struct etcd_reply reply;
};

struct watcher {
    struct exchange *exchange;
    int times_created;
    int64_t created_at;
    size_t event_count;
    struct etcd_event events[8]; /* the first ones */
    enum etcd_outcome outcome;
    const char *error;
    void (*on_event)(struct watcher *watcher);
    struct transport_driver *driver;
};

/* The paths may be NULL. driver_new leaves the transport to driver_try_open. */
struct transport_driver *driver_new(const char *url, const char *cacert, struct certificate client);
int driver_try_open(struct transport_driver *driver);
struct transport_driver *driver_open_tls(const char *url, const char *cacert,
                                         struct certificate client);
struct transport_driver *driver_open(const char *url);
void driver_close(struct transport_driver *driver);

/* Does I/O until the condition is true. */
#define DRIVE_UNTIL(driver, condition)                                                             \
    for (const int64_t drive_began = now_ms(); !(condition);)                                      \
    driver_turn((driver), drive_began, #condition)
void driver_turn(struct transport_driver *driver, int64_t began, const char *awaited);

/* The exchange of these two is NULL if the transport refused. */
struct answer *driver_send(struct transport_driver *driver, struct etcd_request request);
struct watcher *driver_add_watch(struct transport_driver *driver,
                                 struct etcd_watch_request request);

/* These wait: for the reply, and until the watch is created or has failed. */
struct etcd_reply driver_call(struct transport_driver *driver, struct etcd_request request);
struct etcd_reply driver_run(struct transport_driver *driver, struct etcd_op op);
struct watcher *driver_watch(struct transport_driver *driver, const char *key);

/* Those of the whole process, a proxy's included. */
int count_sockets(void);

struct etcd_request lone_request(struct etcd_op op);
struct etcd_op get_op(const char *key);
struct etcd_op put_op(const char *key, const char *value);

#define ck_assert_outcome(reply, wanted) assert_outcome_at((reply), (wanted), __FILE__, __LINE__)
struct etcd_reply assert_outcome_at(struct etcd_reply reply, enum etcd_outcome wanted,
                                    const char *file, int line);

/* The parts of the contract. */
void add_call_tests(void);
void add_watch_tests(void);
void add_fault_tests(void);
void add_security_tests(void);
void add_host_tests(void);

#endif

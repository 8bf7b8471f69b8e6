/*
 * A worker takes and releases locks of one kind, as fast as it can. worker.c, worker.go and
 * Worker.java have the same loop, and read the same jobs from standard input, a line each:
 *
 *     NAME CLIENTS THREADS LOCKS ASYNC WARM_UP_MS MEASURED_MS
 *
 * Thread i uses client i % CLIENTS and the lock NAME-(i % LOCKS). In the first half of the warm-up
 * each hold lasts a millisecond, so that a lock that does not exclude shows overlaps. A worker
 * prints "started" once its clients are open; after the run a line for each hold, with times since
 * the start; and then "done":
 *
 *     THREAD TOKEN BEGAN_NS ENDED_NS
 *
 * Below is what worker.c needs from a kind of lock. Any failure ends the process.
 */
#ifndef BENCH_WORKER_H
#define BENCH_WORKER_H

#include <stdbool.h>
#include <stdint.h>

struct client;
struct lock;

/* The arguments are the worker's own, without its name. */
struct client *client_open(int argc, char *const *argv);
void client_close(struct client *client);

struct lock *lock_new(struct client *client, const char *name);
int64_t lock_acquire(struct lock *lock); /* gives the token, or 0 if this kind has none */
void lock_release(struct lock *lock, bool async);
void lock_free(struct lock *lock);

#endif

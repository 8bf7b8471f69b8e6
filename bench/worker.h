/*
 * A worker takes and releases locks of one kind, as fast as it can. worker.c, worker.go and
 * Worker.java have the same loop, and read the same jobs from standard input, a line each:
 *
 *     NAME CLIENTS THREADS LOCKS ASYNC WAIT_MS WARM_UP_MS MEASURED_MS
 *
 * Thread i uses client i % CLIENTS and the lock NAME-(i % LOCKS). It asks again at once after a
 * wait of WAIT_MS has timed out; 0 is no limit. The warm-up begins with the first hold. In its
 * first half each hold lasts a millisecond, so that a lock that does not exclude shows overlaps. A
 * worker prints "started" once its clients are open. After the run it prints a line for each hold,
 * with times since the start, and one for each wait that timed out, and then "done":
 *
 *     THREAD TOKEN ASKED_NS BEGAN_NS ENDED_NS
 *     timeout WAITED_NS
 *
 * Below is what worker.c needs from a kind of lock. Any failure ends the process.
 */
#ifndef BENCH_WORKER_H
#define BENCH_WORKER_H

#include <stdbool.h>
#include <stdint.h>

#define LOCK_TIMED_OUT (-1)

/* `server` is the worker's argument. */
void *client_open(const char *server);
void client_close(void *client);

void *lock_new(void *client, const char *name);

/* Gives the token, or 0 if this kind has none, or LOCK_TIMED_OUT. */
int64_t lock_acquire(void *handle, int wait_ms);
void lock_release(void *handle, bool async);
void lock_free(void *handle);

#endif

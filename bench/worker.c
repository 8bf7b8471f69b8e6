#include "worker.h"

#include "common.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define THREADS_MAX 1024
#define LINE_SIZE 256
#define OPENERS 32

struct worker_job {
    const char *name;
    int name_length;
    int64_t clients;
    int64_t threads;
    int64_t locks;
    bool async;
    int wait_ms;
    int64_t warm_up_ns;
    int64_t measured_ns;
    int64_t start_ns;
};

/* One call of lock_acquire, and the hold that it gave. */
struct acquire_record {
    int64_t token; /* or LOCK_TIMED_OUT */
    int64_t asked_ns;
    int64_t began_ns;
    int64_t ended_ns;
};

struct worker_thread {
    void *lock;
    struct acquire_record *records;
    size_t record_count;
};

static const char *server;
static struct worker_job job;
static _Atomic int64_t first_hold_ns; /* 0 before it */
static void *clients[THREADS_MAX];
static struct worker_thread threads[THREADS_MAX];

static void parse_job(const char *line)
{
    job = (struct worker_job){.name = line, .name_length = (int)strcspn(line, " ")};
    const char *rest = line + job.name_length;
    job.clients = take_number(&rest);
    job.threads = take_number(&rest);
    job.locks = take_number(&rest);
    job.async = take_number(&rest) != 0;
    job.wait_ms = (int)take_number(&rest);
    job.warm_up_ns = take_number(&rest) * NS_PER_MS;
    job.measured_ns = take_number(&rest) * NS_PER_MS;
    if (job.clients < 1 || job.locks < 1 || job.threads < job.clients ||
        job.threads > THREADS_MAX) {
        errx(EXIT_FAILURE, "a job needs a lock, a client, and from a thread a client to %d threads",
             THREADS_MAX);
    }
}

/* The indexes that one thread of in_parallel takes. */
struct index_slice {
    pthread_t thread;
    void (*run)(int64_t index);
    int64_t first;
    int64_t step;
    int64_t end;
};

static void *run_slice(void *argument)
{
    const struct index_slice *slice = argument;
    for (int64_t i = slice->first; i < slice->end; i += slice->step) {
        slice->run(i);
    }
    return NULL;
}

/* Calls `run` for each index below `count`, on that many threads at most, and waits for them. */
static void in_parallel(int64_t count, int64_t most_threads, void (*run)(int64_t index))
{
    static struct index_slice slices[THREADS_MAX];
    const int64_t step = count < most_threads ? count : most_threads;
    for (int64_t i = 0; i < step; i++) {
        slices[i] = (struct index_slice){.run = run, .first = i, .step = step, .end = count};
        if (pthread_create(&slices[i].thread, NULL, run_slice, &slices[i]) != 0) {
            errx(EXIT_FAILURE, "cannot start a thread");
        }
    }
    for (int64_t i = 0; i < step; i++) {
        pthread_join(slices[i].thread, NULL);
    }
}

static void open_one_client(int64_t index)
{
    clients[index] = client_open(server);
}

static void close_one_client(int64_t index)
{
    client_close(clients[index]);
}

static void cycle(int64_t index)
{
    struct worker_thread *thread = &threads[index];
    struct acquire_record record;
    do {
        record.asked_ns = now_ns() - job.start_ns;
        record.token = lock_acquire(thread->lock, job.wait_ms);
        record.began_ns = record.ended_ns = now_ns() - job.start_ns;
        if (record.token != LOCK_TIMED_OUT) {
            atomic_compare_exchange_strong(&first_hold_ns, &(int64_t){0}, record.began_ns);
            if (record.began_ns - first_hold_ns < job.warm_up_ns / 2) {
                usleep(1000);
            }
            record.ended_ns = now_ns() - job.start_ns;
            lock_release(thread->lock, job.async);
        }
        thread->records = with_room(thread->records, thread->record_count, sizeof record);
        thread->records[thread->record_count++] = record;
    } while (record.ended_ns - first_hold_ns < job.warm_up_ns + job.measured_ns);
}

static void print_record(int64_t thread, const struct acquire_record *record)
{
    if (record->token == LOCK_TIMED_OUT) {
        printf("timeout %" PRId64 "\n", record->began_ns - record->asked_ns);
    } else {
        printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n", thread,
               record->token, record->asked_ns, record->began_ns, record->ended_ns);
    }
}

static void run_job(void)
{
    in_parallel(job.clients, OPENERS, open_one_client);
    for (int64_t i = 0; i < job.threads; i++) {
        char name[2 * LINE_SIZE];
        snprintf(name, sizeof name, "%.*s-%" PRId64, job.name_length, job.name, i % job.locks);
        threads[i] = (struct worker_thread){.lock = lock_new(clients[i % job.clients], name)};
    }
    puts("started");
    fflush(stdout);
    first_hold_ns = 0;
    job.start_ns = now_ns();
    in_parallel(job.threads, job.threads, cycle);
    for (int64_t i = 0; i < job.threads; i++) {
        for (size_t n = 0; n < threads[i].record_count; n++) {
            print_record(i, &threads[i].records[n]);
        }
        free(threads[i].records);
        lock_free(threads[i].lock);
    }
    in_parallel(job.clients, OPENERS, close_one_client);
    puts("done");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        errx(EXIT_FAILURE, "the argument says where the server is");
    }
    server = argv[1];
    static char line[LINE_SIZE];
    while (fgets(line, sizeof line, stdin)) {
        parse_job(line);
        run_job();
    }
    return EXIT_SUCCESS;
}

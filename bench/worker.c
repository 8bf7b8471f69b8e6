#include "worker.h"

#include "common.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define THREADS_MAX 1024
#define LINE_SIZE 256

struct job {
    const char *name;
    int name_length;
    int64_t clients;
    int64_t threads;
    int64_t locks;
    bool async;
    int64_t warm_up_ns;
    int64_t measured_ns;
    int64_t start_ns;
};

struct hold {
    int64_t token;
    int64_t began_ns;
    int64_t ended_ns;
};

struct thread {
    pthread_t id;
    const struct job *job;
    struct lock *lock;
    struct hold *holds;
    size_t hold_count;
};

static struct job parse_job(const char *line)
{
    struct job job = {.name = line, .name_length = (int)strcspn(line, " ")};
    const char *rest = line + job.name_length;
    job.clients = take_number(&rest);
    job.threads = take_number(&rest);
    job.locks = take_number(&rest);
    job.async = take_number(&rest) != 0;
    job.warm_up_ns = take_number(&rest) * NS_PER_MS;
    job.measured_ns = take_number(&rest) * NS_PER_MS;
    if (job.clients < 1 || job.locks < 1 || job.threads < job.clients ||
        job.threads > THREADS_MAX) {
        errx(EXIT_FAILURE, "a job needs a lock, a client, and from a thread a client to %d threads",
             THREADS_MAX);
    }
    return job;
}

static void *cycle(void *argument)
{
    struct thread *thread = argument;
    const struct job *job = thread->job;
    struct hold hold;
    do {
        hold.token = lock_acquire(thread->lock);
        hold.began_ns = now_ns() - job->start_ns;
        if (hold.began_ns < job->warm_up_ns / 2) {
            usleep(1000);
        }
        hold.ended_ns = now_ns() - job->start_ns;
        lock_release(thread->lock, job->async);
        thread->holds = with_room(thread->holds, thread->hold_count, sizeof hold);
        thread->holds[thread->hold_count++] = hold;
    } while (hold.ended_ns < job->warm_up_ns + job->measured_ns);
    return NULL;
}

static void run_threads(struct job *job, struct thread *threads)
{
    puts("started");
    fflush(stdout);
    job->start_ns = now_ns();
    for (int64_t i = 0; i < job->threads; i++) {
        if (pthread_create(&threads[i].id, NULL, cycle, &threads[i]) != 0) {
            errx(EXIT_FAILURE, "cannot start a thread");
        }
    }
    for (int64_t i = 0; i < job->threads; i++) {
        pthread_join(threads[i].id, NULL);
    }
}

static void run(struct job job, int argc, char *const *argv)
{
    struct client *clients[THREADS_MAX] = {0};
    struct thread threads[THREADS_MAX] = {0};
    for (int64_t i = 0; i < job.clients; i++) {
        clients[i] = client_open(argc, argv);
    }
    for (int64_t i = 0; i < job.threads; i++) {
        char name[2 * LINE_SIZE];
        snprintf(name, sizeof name, "%.*s-%" PRId64, job.name_length, job.name, i % job.locks);
        threads[i] = (struct thread){.job = &job, .lock = lock_new(clients[i % job.clients], name)};
    }
    run_threads(&job, threads);
    for (int64_t i = 0; i < job.threads; i++) {
        for (size_t n = 0; n < threads[i].hold_count; n++) {
            const struct hold *hold = &threads[i].holds[n];
            printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n", i, hold->token,
                   hold->began_ns, hold->ended_ns);
        }
        free(threads[i].holds);
        lock_free(threads[i].lock);
    }
    for (int64_t i = 0; i < job.clients; i++) {
        client_close(clients[i]);
    }
    puts("done");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    char line[LINE_SIZE];
    while (fgets(line, sizeof line, stdin)) {
        run(parse_job(line), argc - 1, argv + 1);
    }
    return EXIT_SUCCESS;
}

/* What the manual's fragments of C take for granted. */
#ifndef PACKAGE_FRAGMENT_H
#define PACKAGE_FRAGMENT_H

#include <err.h>
#include <inttypes.h>
#include <leasefence-guard.h>
#include <leasefence-s3.h>
#include <leasefence.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

struct store_request {
    const char *lock;
    int64_t token;
};

extern lf_config *config;
extern lf_client *client;
extern lf_lock *lock;
extern lf_election *election;
extern lf_txn *txn;
extern int64_t token;
extern int64_t job_revision;
extern int64_t cursor_revision;
extern void *job;
extern const char *address;
extern const void *content;
extern size_t size;
extern const struct store_request *request;

void on_event(const lf_event *event, void *user);
void do_one_job(int64_t token);
bool work_remains(void);
void write_one_batch(int64_t token);
void start(void *job, int64_t token);
void abandon(void *job);
void apply(const struct store_request *request);
void reply(const struct store_request *request, int status);

#endif

/* What any classic daemon does to start. Each call says why it fails. */
#ifndef FORKING_STARTUP_H
#define FORKING_STARTUP_H

#include <leasefence.h>

/* Reads lines such as LEASEFENCE_TTL=10s. Gives a config for lf_config_free, or NULL. */
lf_config *read_config(const char *path);

/* Goes on in a child, in a session of its own, and writes the pid file. The parent waits for
 * report_ready, so that whoever started it learns of a failure. Exits if it cannot. */
int daemonize(const char *pid_path);
void report_ready(int ready_fd);

/* Exits if it cannot. */
void become_user(const char *name);

#endif

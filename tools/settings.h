/* From flags and variables to a client. Each call gives 0, or reports and gives the exit status. */
#ifndef LF_TOOLS_SETTINGS_H
#define LF_TOOLS_SETTINGS_H

#include "command.h"

#include <leasefence.h>

/* Also takes the passwords out of this process's environment. Free *out whatever the result. */
int settings_load(const struct invocation *call, lf_config **out);

int settings_connect(const struct invocation *call, lf_client **out);

/* The ttl setting, which etcd may raise. */
int64_t settings_ttl_ms(const lf_config *config);

/* Puts the settings into the environment, for a command to inherit. */
int settings_export(const lf_config *config);

/* Makes settings that name a pipe readable by a forked process too. */
int settings_share_pipes(lf_config *config);

/* Cuts "name:password" to "name" in place, so that /proc shows no more than that. */
void settings_blank_password(char *user);

#endif

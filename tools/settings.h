/* From flags and variables to a client. Each call gives 0, or reports and gives the exit status. */
#ifndef LF_TOOLS_SETTINGS_H
#define LF_TOOLS_SETTINGS_H

#include "command.h"

#include <leasefence.h>

/* Also takes the passwords out of this process's environment. Free *out whatever the result. */
int settings_load(const struct invocation *call, lf_config **out);

int settings_connect(const struct invocation *call, lf_client **out);

/* Without waiting for etcd. */
int settings_start(const struct invocation *call, lf_client **out);

int64_t settings_duration_ms(const lf_config *config, const char *key);

/* Puts the settings into the environment, for a command to inherit. */
int settings_export(const lf_config *config);

/* Unless a label is set, makes the program's name the label. Call it after settings_export, so that
 * a nested call finds its own. */
void settings_default_label(lf_config *config, const char *program);

/* Makes settings that name a pipe readable by a forked process too. */
int settings_share_pipes(lf_config *config);

/* Cuts "name:password" to "name" in place, so that /proc shows no more than that. */
void settings_blank_password(char *user);

#endif

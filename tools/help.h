#ifndef LF_TOOLS_HELP_H
#define LF_TOOLS_HELP_H

#include "command.h"

/* Prints a subcommand's help, or the overview for NULL. */
void help_print(const struct command *command);

#endif

/* Reads the command line. Each call gives 0, or reports the mistake and gives the exit status. */
#ifndef LF_TOOLS_ARGUMENTS_H
#define LF_TOOLS_ARGUMENTS_H

#include "command.h"

#include <stdint.h>

#define YEAR_MS (INT64_C(3600000) * 24 * 365)

/* Also blanks any password in argv. Clear `call` afterwards, whatever the result. */
int arguments_parse(int argc, char **argv, struct invocation *call);
void arguments_clear(struct invocation *call);

/* These leave *out alone if the flag is absent. */
int flag_duration(const struct invocation *call, size_t flag, int64_t most_ms, int64_t *out_ms);
int flag_max_hold(const struct invocation *call, size_t flag, int64_t *out_ms);
int flag_number(const struct invocation *call, size_t flag, int64_t least, int64_t most,
                int64_t *out);

/* Whether the whole text is a decimal number of 64 bits. Reports nothing. */
bool parse_number(const char *text, int64_t *out);

#endif

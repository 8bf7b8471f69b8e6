/* Runs a command whose standard output is new content. */
#ifndef LF_TOOLS_PRODUCER_H
#define LF_TOOLS_PRODUCER_H

#include <stddef.h>

/* Takes the next part of the output. Gives 0, or reports and gives an exit status. */
typedef int (*output_sink)(const void *data, size_t size, void *user);

/* Gives 0 only if the command exited with 0, every process has closed its output, and the sink has
 * taken all of it. Otherwise it reports, and gives the sink's or the command's exit status.
 *
 * HUP, INT, QUIT and TERM are passed on to the command, and count as a failure whatever it does
 * then. They are still blocked on return, so that the caller can clean up. */
int producer_run(char **program, output_sink sink, void *user);

/* Unblocks those signals. If one came, this process now ends by it. */
void producer_release_signals(void);

#endif

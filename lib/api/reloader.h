/* Hands a running client the new content of its credential files. It reads them on a thread of its
 * own, so a slow disk delays no renewal. Calls give 0, or a code with the cause recorded. */
#ifndef LF_API_RELOADER_H
#define LF_API_RELOADER_H

#include "api/credential.h"
#include "runtime/runtime.h"

struct reloader;

/* It has no thread until there is a file to follow. It uses the runtime and the log until it is
 * stopped. */
int lfi_reloader_new(struct runtime *runtime, struct log_sink log, struct reloader **out);

/* Gives the runtime these settings, and follows those files in place of any earlier ones. A path is
 * NULL for a credential without a file. It copies both. After a failure nothing has changed. */
int lfi_reloader_apply(struct reloader *reloader, const struct conn_settings *settings,
                       char *const paths[CREDENTIAL_COUNT]);

/* As lfi_runtime_fork, at a moment when the reloader's thread is outside OpenSSL too. */
int lfi_reloader_fork(struct reloader *reloader);

/* Does not wait for a read that hangs. */
void lfi_reloader_stop(struct reloader *reloader);

/* Once it is stopped, or if nothing was applied. Accepts NULL. */
void lfi_reloader_drop(struct reloader *reloader);

#endif

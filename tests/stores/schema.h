#ifndef STORES_SCHEMA_H
#define STORES_SCHEMA_H

/* Pipes `leasefence schema STORE` to a program. Output and `status` are as for process_run. */
const char *schema_pipe(const char *store, const char *const *program, int *status);

#endif

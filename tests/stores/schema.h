#ifndef STORES_SCHEMA_H
#define STORES_SCHEMA_H

/* Pipes `leasefence schema STORE` to a program. Output and `status` are as for process_run. */
const char *schema_pipe(const char *store, const char *const *program, int *status);

/* The text of a code block under a heading of a page, counted from 0. */
const char *manual_block(const char *path, const char *heading, int index);

#endif

/*
 * The stored form of a gate's marks: a header, then records, of which a lock's last one counts.
 * The header tells how much of the file is known to have been synced. A bad record within that
 * part is damage; past it, it is a write that a crash cut short, and that nobody was told of.
 */
#ifndef LF_GUARD_GATE_FORMAT_H
#define LF_GUARD_GATE_FORMAT_H

#include "guard/gate-table.h"
#include "guard/guard.h"

#include <stdio.h>
#include <sys/types.h>

enum {
    HEADER_SIZE = 40,
    RECORD_OVERHEAD = 18,
    RECORD_SIZE_MAX = RECORD_OVERHEAD + LF_NAME_MAX
};

struct record {
    int64_t token; /* 0 removes the mark */
    struct bytes name;
};

enum header_state {
    HEADER_VALID,
    HEADER_NEWER,
    HEADER_DAMAGED
};

void lfi_header_encode(char header[HEADER_SIZE], off_t synced_size);
size_t lfi_record_encode(char buffer[RECORD_SIZE_MAX], struct record record);

/* After a failure, ferror tells whether the reading was at fault. */
enum header_state lfi_header_read(FILE *file, off_t *synced_size);
bool lfi_record_read(FILE *file, char buffer[RECORD_SIZE_MAX], struct record *out);

#endif

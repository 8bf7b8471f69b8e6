/* Keeps the marks of a table on disk. Changes that arrive together share one sync. */
#ifndef LF_GUARD_GATE_JOURNAL_H
#define LF_GUARD_GATE_JOURNAL_H

#include "guard/gate-table.h"
#include "util/list.h"

#include <sys/types.h>

struct journal {
    char *path;
    struct table *table;
    int directory; /* its flock keeps other gates out */

    pthread_mutex_t mutex;
    struct list queue; /* of changes that no thread is writing yet */
    bool has_writer;

    /* The rest belongs to the one thread that is writing. */
    int file;
    off_t size;
    off_t live_size;     /* of the records that still count */
    off_t compact_after; /* puts off the next try after a compaction has failed */
    bool suspect;        /* after a failed sync nobody knows what the disk has: write it anew */
};

/* Fills the table. Close the journal whatever the result. */
int lfi_journal_open(struct journal *journal, const char *path, struct table *table);
void lfi_journal_close(struct journal *journal);

/* Makes `mark` durable and then sets entry->mark. One call at a time for an entry. */
int lfi_journal_set(struct journal *journal, struct entry *entry, int64_t mark);

#endif

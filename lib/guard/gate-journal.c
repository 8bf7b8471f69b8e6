#include "guard/gate-journal.h"

#include "guard/fs.h"
#include "guard/gate-format.h"
#include "guard/permissions.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "marks"
#define DRAFT_NAME "marks.new"
#define LOAD_STEP "load the marks in"

enum {
    SLACK_SIZE = 256 * 1024, /* the file is compacted at twice its live size plus this */
    BUFFER_SIZE = 16 * 1024
};

/* A change of one mark that waits to be written. It lives on the stack of the thread that asked. */
struct journal_change {
    struct list link;
    struct entry *entry;
    int64_t mark;
    pthread_cond_t woken;
    bool done;
    int cause; /* an errno value, or 0 */
};

struct appender {
    int file;
    off_t offset;
    size_t used;
    char buffer[BUFFER_SIZE];
};

static int flush(struct appender *appender)
{
    const int status =
        lfi_fs_write(appender->file, appender->buffer, appender->used, appender->offset);
    appender->offset += (off_t)appender->used;
    appender->used = 0;
    return status;
}

static int append(struct appender *appender, const struct entry *entry, int64_t mark)
{
    const struct record record = {mark, {entry->name, entry->name_size}};
    appender->used += lfi_record_encode(appender->buffer + appender->used, record);
    return appender->used + RECORD_SIZE_MAX > BUFFER_SIZE ? flush(appender) : 0;
}

static int append_live(struct entry *entry, void *appender)
{
    const int64_t mark = entry->mark;
    return mark ? append(appender, entry, mark) : 0;
}

static int write_header(int file, off_t synced_size)
{
    char header[HEADER_SIZE];
    lfi_header_encode(header, synced_size);
    return lfi_fs_write(file, header, sizeof header, 0);
}

static void apply(struct journal *journal, struct entry *entry, int64_t mark)
{
    const off_t size = RECORD_OVERHEAD + entry->name_size;
    journal->live_size += (mark ? size : 0) - (entry->mark ? size : 0);
    entry->mark = mark;
}

/* Replaces the file with one record for each mark. */
static int rewrite(struct journal *journal)
{
    struct appender appender = {.offset = HEADER_SIZE};
    appender.file =
        openat(journal->directory, DRAFT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    struct permissions old;
    if (appender.file < 0 ||
        (journal->file >= 0 && (lfi_permissions_read(journal->file, &old) != 0 ||
                                lfi_permissions_imitate(&old, appender.file) != 0)) ||
        lfi_table_each(journal->table, append_live, &appender) != 0 || flush(&appender) != 0 ||
        write_header(appender.file, appender.offset) != 0 || fsync(appender.file) != 0 ||
        renameat(journal->directory, DRAFT_NAME, journal->directory, FILE_NAME) != 0) {
        lfi_fs_close(appender.file);
        lfi_fs_discard(journal->directory, DRAFT_NAME);
        return -1;
    }
    lfi_fs_close(journal->file);
    journal->file = appender.file;
    journal->size = appender.offset;
    journal->compact_after = 0;
    journal->suspect = fsync(journal->directory) != 0;
    return journal->suspect ? -1 : 0;
}

/* Returns an errno value, or 0. */
static int commit(struct journal *journal, struct list *batch)
{
    const bool bloated = journal->size > 2 * journal->live_size + SLACK_SIZE &&
                         journal->size > journal->compact_after;
    if ((bloated || journal->suspect) && rewrite(journal) != 0) {
        if (journal->suspect) {
            return errno;
        }
        journal->compact_after = journal->size + SLACK_SIZE; /* there may be room to append */
    }

    struct appender appender = {.file = journal->file, .offset = journal->size};
    int status = 0;
    LIST_EACH (link, batch) {
        const struct journal_change *change = CONTAINER_OF(link, struct journal_change, link);
        status = status ? status : append(&appender, change->entry, change->mark);
    }
    if (status != 0 || flush(&appender) != 0) {
        /* Left in place, these records could be read back after later ones. */
        const int cause = errno;
        journal->suspect = ftruncate(journal->file, journal->size) != 0;
        return cause;
    }
    /* The header follows the sync, so that it is never ahead of the disk; the next one takes it. */
    if (fdatasync(journal->file) != 0 || write_header(journal->file, appender.offset) != 0) {
        journal->suspect = true;
        return errno;
    }
    journal->size = appender.offset;
    LIST_EACH (link, batch) {
        const struct journal_change *change = CONTAINER_OF(link, struct journal_change, link);
        apply(journal, change->entry, change->mark);
    }
    return 0;
}

/* Called with the mutex, which it lets go of meanwhile. */
static void write_queue(struct journal *journal)
{
    struct list batch;
    list_init(&batch);
    LIST_EACH (link, &journal->queue) {
        list_append(&batch, link);
    }
    journal->has_writer = true;
    pthread_mutex_unlock(&journal->mutex);
    const int cause = commit(journal, &batch);
    pthread_mutex_lock(&journal->mutex);
    journal->has_writer = false;

    LIST_EACH (link, &batch) {
        struct journal_change *change = CONTAINER_OF(link, struct journal_change, link);
        change->cause = cause;
        change->done = true;
        pthread_cond_signal(&change->woken);
    }
    if (!list_empty(&journal->queue)) {
        pthread_cond_signal(&CONTAINER_OF(journal->queue.next, struct journal_change, link)->woken);
    }
}

int lfi_journal_set(struct journal *journal, struct entry *entry, int64_t mark)
{
    struct journal_change change = {
        .entry = entry, .mark = mark, .woken = PTHREAD_COND_INITIALIZER};
    list_init(&change.link);
    pthread_mutex_lock(&journal->mutex);
    list_append(&journal->queue, &change.link);
    while (!change.done) {
        if (journal->has_writer) {
            pthread_cond_wait(&change.woken, &journal->mutex);
        } else {
            write_queue(journal);
        }
    }
    pthread_mutex_unlock(&journal->mutex);
    pthread_cond_destroy(&change.woken);
    return change.cause ? lfi_guard_fail_io(journal->path, "store a mark in", change.cause) : 0;
}

static int replay(struct journal *journal, FILE *file)
{
    off_t synced_size = 0;
    const enum header_state header = lfi_header_read(file, &synced_size);
    if (header == HEADER_NEWER) {
        return FAIL(LF_ECORRUPT,
                    "the marks in " QUOTED_PATH " have a newer format than this release reads: "
                    "upgrade leasefence",
                    journal->path);
    }
    if (header == HEADER_VALID) {
        char buffer[RECORD_SIZE_MAX];
        struct record record;
        journal->size = HEADER_SIZE;
        while (lfi_record_read(file, buffer, &record)) {
            struct entry *entry = lfi_table_add(journal->table, record.name);
            if (!entry) {
                return lfi_guard_fail_io(journal->path, LOAD_STEP, ENOMEM);
            }
            apply(journal, entry, record.token);
            journal->size += RECORD_OVERHEAD + (off_t)record.name.size;
        }
    }
    if (ferror(file)) {
        return lfi_guard_fail_io(journal->path, LOAD_STEP, errno);
    }
    if (header == HEADER_DAMAGED || journal->size < synced_size) {
        return FAIL(LF_ECORRUPT,
                    "the marks in " QUOTED_PATH " are damaged at byte %lld of \"" FILE_NAME
                    "\". To start without marks, stop all holders and remove that file",
                    journal->path, (long long)journal->size);
    }
    return 0;
}

static int load(struct journal *journal)
{
    const int copy = fcntl(journal->file, F_DUPFD_CLOEXEC, 0);
    FILE *file = copy < 0 ? NULL : fdopen(copy, "r");
    if (!file) {
        lfi_fs_close(copy);
        return lfi_guard_fail_io(journal->path, LOAD_STEP, errno);
    }
    const int status = replay(journal, file);
    fclose(file);
    /* The last process may have died before it synced what was just read. */
    if (status == 0 &&
        (ftruncate(journal->file, journal->size) != 0 || fsync(journal->file) != 0 ||
         write_header(journal->file, journal->size) != 0 || fsync(journal->directory) != 0)) {
        return lfi_guard_fail_io(journal->path, LOAD_STEP, errno);
    }
    return status;
}

static int create(struct journal *journal)
{
    const int parent = lfi_fs_open_directory(journal->directory, "..");
    const bool created = parent >= 0 && fsync(parent) == 0 && rewrite(journal) == 0;
    lfi_fs_close(parent);
    return created ? 0 : lfi_guard_fail_io(journal->path, "create the marks in", errno);
}

int lfi_journal_open(struct journal *journal, const char *path, struct table *table)
{
    *journal = (struct journal){
        .path = strdup(path),
        .table = table,
        .directory = -1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .file = -1,
    };
    list_init(&journal->queue);
    const bool created = journal->path && mkdir(path, 0777) == 0;
    if (created || errno == EEXIST) {
        journal->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (journal->directory < 0) {
        return lfi_guard_fail_io(path, "open the directory", errno);
    }
    /* On a network file system, the flock below would not keep out a gate on another host. */
    const int status = lfi_guard_check_file_system(journal->directory, path);
    if (status != 0) {
        if (created) {
            rmdir(path);
        }
        return status;
    }
    if (flock(journal->directory, LOCK_EX | LOCK_NB) != 0) {
        return errno == EWOULDBLOCK
                   ? FAIL(LF_EBUSY, "another gate is using the marks in " QUOTED_PATH, path)
                   : lfi_guard_fail_io(path, "lock the directory", errno);
    }
    lfi_fs_discard(journal->directory, DRAFT_NAME);
    journal->file = openat(journal->directory, FILE_NAME, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (journal->file >= 0) {
        return load(journal);
    }
    return errno == ENOENT ? create(journal) : lfi_guard_fail_io(path, LOAD_STEP, errno);
}

void lfi_journal_close(struct journal *journal)
{
    lfi_fs_close(journal->file);
    if (journal->directory >= 0) {
        flock(journal->directory, LOCK_UN); /* a forked child's copy would keep it locked */
        lfi_fs_close(journal->directory);
    }
    pthread_mutex_destroy(&journal->mutex);
    free(journal->path);
}

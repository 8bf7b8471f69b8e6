/* The file in which a client records its lease, and which it keeps locked while it lives. Whoever
 * can take that lock knows that the client and its forked children are gone, and may revoke the
 * lease.
 *
 * A free lock proves that only of the very file that the client locked. So a record also names its
 * file by boot, device and inode, and is written in place. It is not synced, since it counts for
 * nothing after a reboot.
 *
 * Calls give 0, or a code with the cause recorded. */
#ifndef LF_RUNTIME_LEASE_FILE_H
#define LF_RUNTIME_LEASE_FILE_H

#include <stdbool.h>
#include <stdint.h>

struct lease_record {
    uint64_t cluster_id;
    int64_t lease; /* 0 if there is none */
};

struct lease_file;

/* Creates the file if need be, and locks it. *previous is the lease of its last client, if the
 * record is sound. LF_EBUSY while another client has it; LF_EINVAL for a file of another kind. */
int lfi_lease_file_open(const char *path, struct lease_file **out, struct lease_record *previous);

int lfi_lease_file_write(const struct lease_file *file, struct lease_record record);

/* The descriptor that bears the lock. */
int lfi_lease_file_fd(const struct lease_file *file);

/* Ends the lock, also for children that share the descriptor. Accepts NULL. */
void lfi_lease_file_close(struct lease_file *file);

/* Gives the record of a client that is gone, and keeps no lock. LF_EBUSY if the client lives and
 * `wait` is not set; LF_ENOTFOUND without a file; LF_ECORRUPT for a damaged record; LF_ECONFLICT
 * for one that was written to another file. */
int lfi_lease_file_read_abandoned(const char *path, bool wait, struct lease_record *out);

#endif

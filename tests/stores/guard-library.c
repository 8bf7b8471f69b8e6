/* The conformance suite on the file guard and on the gate. */
#include "conformance.h"

#include "harness/harness.h"
#include "leasefence-guard.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *directory;

static refusal outcome(int code)
{
    return code == 0 ? NULL
                     : format_text("%s: %s", code == LF_ESTALE ? "stale" : "failed",
                                   lf_guard_last_error());
}

/* ---- A file for each cell ---- */

static const char *path_of(struct guarded_hold hold)
{
    return format_text("%s/%d", directory, hold.cell);
}

static void file_start(int variant)
{
    (void)variant;
    directory = scratch_dir();
}

/* The guard has no process to restart, so all that is on disk moves to a place it has not seen. */
static void file_restart(void)
{
    const char *copy = format_text("%s/copy", scratch_dir());
    process_run(ARGV("cp", "-a", directory, copy), NULL);
    directory = copy;
}

static refusal file_claim(void *connection, struct guarded_hold hold)
{
    (void)connection;
    return outcome(lf_file_claim(path_of(hold), hold.lock, hold.token));
}

/* A read counts only if the token still stands after it. */
static refusal file_read(void *connection, struct guarded_hold hold, int64_t *value)
{
    *value = strtoll(file_text(path_of(hold)), NULL, 10);
    return file_claim(connection, hold);
}

static refusal file_write(void *connection, struct guarded_hold hold, int64_t value)
{
    (void)connection;
    const char *text = format_text("%" PRId64, value);
    return outcome(lf_file_write(path_of(hold), hold.lock, hold.token, text, strlen(text)));
}

static void file_write_unguarded(void *connection, struct guarded_hold hold, int64_t value)
{
    (void)connection;
    file_set_text(path_of(hold), format_text("%" PRId64, value));
}

static lf_file_draft *draft;

static void file_begin_write(void *connection, struct guarded_hold hold, int64_t value)
{
    (void)connection;
    const char *text = format_text("%" PRId64, value);
    ck_assert_int_eq(lf_file_begin(path_of(hold), hold.lock, hold.token, &draft), 0);
    ck_assert_int_eq(lf_file_append(draft, text, strlen(text)), 0);
}

static bool file_end_write(void *connection)
{
    (void)connection;
    return lf_file_commit(draft) == 0;
}

static int64_t file_highest(void *connection)
{
    (void)connection;
    int64_t token = -1;
    ck_assert_int_eq(lf_file_highest(directory, &token), 0);
    return token;
}

static void file_damage(struct guarded_hold hold)
{
    file_set_text(format_text("%s/.%d.leasefence/v1/lock", directory, hold.cell), "");
}

static int64_t file_mark(void *connection, struct guarded_hold hold)
{
    (void)connection;
    int64_t token = 0;
    const int code = lf_file_mark(path_of(hold), &token, NULL);
    ck_assert(code == 0 || code == LF_ENOTFOUND);
    return token;
}

static void file_reset(void *connection, struct guarded_hold hold)
{
    (void)connection;
    ck_assert_int_eq(lf_file_reset(path_of(hold)), 0);
}

/* ---- A gate before cells in memory ---- */

static lf_gate *gate;
static _Atomic int64_t cells[CELLS_MAX];

static void gate_restart(void)
{
    lf_gate_close(gate);
    ck_assert_int_eq(lf_gate_open(directory, &gate), 0);
}

static void gate_start(int variant)
{
    file_start(variant);
    gate_restart();
}

static refusal gate_copy(struct guarded_hold hold, _Atomic int64_t *to, const _Atomic int64_t *from)
{
    lf_gate_pass *pass = NULL;
    int code = gate ? 0 : lf_gate_open(directory, &gate);
    if (code == 0) {
        code = lf_gate_enter(gate, hold.lock, hold.token, PATIENCE_MS, &pass);
    }
    if (code == 0) {
        sched_yield(); /* invites a claim between the check and the operation */
        *to = *from;
        lf_gate_leave(pass);
    }
    return outcome(code);
}

static refusal gate_read(void *connection, struct guarded_hold hold, int64_t *value)
{
    (void)connection;
    _Atomic int64_t copy = 0;
    const refusal refused = gate_copy(hold, &copy, &cells[hold.cell]);
    *value = copy;
    return refused;
}

static refusal gate_claim(void *connection, struct guarded_hold hold)
{
    int64_t ignored;
    return gate_read(connection, hold, &ignored);
}

static refusal gate_write(void *connection, struct guarded_hold hold, int64_t value)
{
    (void)connection;
    const _Atomic int64_t copy = value;
    return gate_copy(hold, &cells[hold.cell], &copy);
}

static void gate_write_unguarded(void *connection, struct guarded_hold hold, int64_t value)
{
    (void)connection;
    cells[hold.cell] = value;
}

static lf_gate_pass *frozen_pass;

static void gate_begin_write(void *connection, struct guarded_hold hold, int64_t value)
{
    ck_assert_int_eq(lf_gate_enter(gate, hold.lock, hold.token, 0, &frozen_pass), 0);
    gate_write_unguarded(connection, hold, value);
}

static bool gate_end_write(void *connection)
{
    (void)connection;
    lf_gate_leave(frozen_pass);
    return true;
}

static int64_t gate_highest(void *connection)
{
    (void)connection;
    int64_t token = -1;
    ck_assert_int_eq(lf_gate_highest(gate, &token), 0);
    return token;
}

/* A gate reads its marks only when it opens, so this leaves it closed. */
static void gate_damage(struct guarded_hold hold)
{
    (void)hold;
    lf_gate_close(gate);
    gate = NULL;
    ck_assert_int_eq(truncate(format_text("%s/marks", directory), 45), 0);
}

static int64_t gate_mark(void *connection, struct guarded_hold hold)
{
    (void)connection;
    int64_t token = 0;
    const int code = lf_gate_mark(gate, hold.lock, &token);
    ck_assert(code == 0 || code == LF_ENOTFOUND);
    return token;
}

static void gate_reset(void *connection, struct guarded_hold hold)
{
    (void)connection;
    if (!gate) {
        ck_assert_int_eq(unlink(format_text("%s/marks", directory)), 0);
        gate_restart();
    }
    ck_assert_int_eq(lf_gate_reset(gate, hold.lock, PATIENCE_MS), 0);
}

int main(void)
{
    conformance_add((struct guarded_store){.name = "file",
                                           .start = file_start,
                                           .restart = file_restart,
                                           .claim = file_claim,
                                           .read = file_read,
                                           .write = file_write,
                                           .write_unguarded = file_write_unguarded,
                                           .begin_write = file_begin_write,
                                           .end_write = file_end_write,
                                           .highest = file_highest,
                                           .damage = file_damage,
                                           .mark = file_mark,
                                           .reset = file_reset});
    conformance_add((struct guarded_store){.name = "gate",
                                           .frozen_writer_blocks = true,
                                           .one_process = true,
                                           .start = gate_start,
                                           .restart = gate_restart,
                                           .claim = gate_claim,
                                           .read = gate_read,
                                           .write = gate_write,
                                           .write_unguarded = gate_write_unguarded,
                                           .begin_write = gate_begin_write,
                                           .end_write = gate_end_write,
                                           .highest = gate_highest,
                                           .damage = gate_damage,
                                           .mark = gate_mark,
                                           .reset = gate_reset});
    return test_run();
}

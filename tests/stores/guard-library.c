/* The conformance suite on the file guard and on the gate. */
#include "conformance.h"

#include "harness/harness.h"
#include "leasefence-guard.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static const char *directory;

static refusal outcome(int code)
{
    return code == 0 ? NULL
                     : format_text("%s: %s", code == LF_ESTALE ? "stale" : "failed",
                                   lf_guard_last_error());
}

/* ---- A file for each cell ---- */

static const char *path_of(struct hold hold)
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

static refusal file_claim(void *connection, struct hold hold)
{
    (void)connection;
    return outcome(lf_file_claim(path_of(hold), hold.lock, hold.token));
}

/* A read counts only if the token still stands after it. */
static refusal file_read(void *connection, struct hold hold, int64_t *value)
{
    *value = strtoll(file_text(path_of(hold)), NULL, 10);
    return file_claim(connection, hold);
}

static refusal file_write(void *connection, struct hold hold, int64_t value)
{
    (void)connection;
    const char *text = format_text("%" PRId64, value);
    return outcome(lf_file_write(path_of(hold), hold.lock, hold.token, text, strlen(text)));
}

static int64_t file_mark(void *connection, struct hold hold)
{
    (void)connection;
    int64_t token = 0;
    const int code = lf_file_mark(path_of(hold), &token, NULL);
    ck_assert(code == 0 || code == LF_ENOTFOUND);
    return token;
}

static void file_reset(void *connection, struct hold hold)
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

static refusal gate_copy(struct hold hold, _Atomic int64_t *to, const _Atomic int64_t *from)
{
    lf_gate_pass *pass = NULL;
    const int code = lf_gate_enter(gate, hold.lock, hold.token, PATIENCE_MS, &pass);
    if (code == 0) {
        sched_yield(); /* invites a claim between the check and the operation */
        *to = *from;
        lf_gate_leave(pass);
    }
    return outcome(code);
}

static refusal gate_read(void *connection, struct hold hold, int64_t *value)
{
    (void)connection;
    _Atomic int64_t copy = 0;
    const refusal refused = gate_copy(hold, &copy, &cells[hold.cell]);
    *value = copy;
    return refused;
}

static refusal gate_claim(void *connection, struct hold hold)
{
    int64_t ignored;
    return gate_read(connection, hold, &ignored);
}

static refusal gate_write(void *connection, struct hold hold, int64_t value)
{
    (void)connection;
    const _Atomic int64_t copy = value;
    return gate_copy(hold, &cells[hold.cell], &copy);
}

static int64_t gate_mark(void *connection, struct hold hold)
{
    (void)connection;
    int64_t token = 0;
    const int code = lf_gate_mark(gate, hold.lock, &token);
    ck_assert(code == 0 || code == LF_ENOTFOUND);
    return token;
}

static void gate_reset(void *connection, struct hold hold)
{
    (void)connection;
    ck_assert_int_eq(lf_gate_reset(gate, hold.lock, PATIENCE_MS), 0);
}

int main(void)
{
    conformance_add((struct store){.name = "file",
                                   .start = file_start,
                                   .restart = file_restart,
                                   .claim = file_claim,
                                   .read = file_read,
                                   .write = file_write,
                                   .mark = file_mark,
                                   .reset = file_reset});
    conformance_add((struct store){.name = "gate",
                                   .start = gate_start,
                                   .restart = gate_restart,
                                   .claim = gate_claim,
                                   .read = gate_read,
                                   .write = gate_write,
                                   .mark = gate_mark,
                                   .reset = gate_reset});
    return test_run();
}

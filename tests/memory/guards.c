/* Scenarios for the guards. Linked into one program, both libraries share lf_last_error(). */
#include "leasefence-guard.h"
#include "sweep.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

/* More than the gate's first table holds. */
#define NAMES 40

static int write_stream(int input)
{
    EXPECT(lseek(input, 0, SEEK_SET) == 0);
    return lf_file_write_fd("data", "jobs", 9, input);
}

static bool data_is(const char *expected)
{
    allocator_spare_this_thread(true);
    const bool same = strcmp(file_text("data"), expected) == 0;
    allocator_spare_this_thread(false);
    return same;
}

void scenario_file_guard(void)
{
    const int input = memfd_create("input", MFD_CLOEXEC);
    EXPECT(dprintf(input, "new") > 0);
    PERSIST(lf_file_write("data", "jobs", 5, "old", strlen("old")));
    /* For the next write to copy, where the file system has such attributes. */
    setxattr("data", "user.note", "kept", strlen("kept"), 0);
    for (int code; (code = write_stream(input)) != 0;) {
        sweep_excuse(__FILE__, __LINE__, "write_stream", code, lf_guard_last_error());
        EXPECT(data_is("old"));
    }
    close(input);
    PERSIST_UNTIL(LF_ESTALE, lf_file_write("data", "jobs", 5, "late", strlen("late")));
    char *content = NULL;
    PERSIST(lf_file_read("data", "jobs", 9, &content, NULL));
    EXPECT(strcmp(content, "new") == 0);
    free(content);
    lf_file_draft *draft = NULL;
    PERSIST(lf_file_begin("data", "jobs", 9, &draft));
    lf_file_abort(draft);
    int64_t token = 0;
    char *lock = NULL;
    PERSIST(lf_file_mark("data", &token, &lock));
    EXPECT(token == 9 && strcmp(lock, "jobs") == 0);
    free(lock);
    PERSIST(lf_file_reset("data"));
    EXPECT(data_is("new"));
}

void scenario_gate(void)
{
    char name[16];
    lf_gate *gate = NULL;
    PERSIST(lf_gate_open("gate", &gate));
    for (int i = 1; i <= NAMES; i++) {
        lf_gate_pass *pass = NULL;
        snprintf(name, sizeof name, "%d", i);
        PERSIST(lf_gate_enter(gate, name, i, 0, &pass));
        lf_gate_leave(pass);
    }
    lf_gate_close(gate);
    PERSIST(lf_gate_open("gate", &gate));
    for (int i = 1; i <= NAMES; i++) {
        int64_t mark = 0;
        snprintf(name, sizeof name, "%d", i);
        EXPECT(lf_gate_mark(gate, name, &mark) == 0 && mark == i);
    }
    lf_gate_close(gate);
}

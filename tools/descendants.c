#include "descendants.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PID_LIMIT (4 * 1024 * 1024) /* the kernel's PID_MAX_LIMIT */
#define TERMINATE_PASSES_MAX 8
#define KILL_PAUSE_MAX_NS 128000000L

struct pid_set {
    uint64_t bits[PID_LIMIT / 64];
};

/* Set aside in advance, because stopping the tree must not fail when it has used up the memory. */
static struct pid_set members;
static struct pid_set strangers;
static bool has_strangers;
static DIR *proc;

static bool contains(const struct pid_set *set, pid_t pid)
{
    return (set->bits[pid / 64] >> (pid % 64)) & 1;
}

static void insert(struct pid_set *set, pid_t pid)
{
    set->bits[pid / 64] |= UINT64_C(1) << (pid % 64);
}

/* 0 unless the text starts with a pid. */
static pid_t parse_pid(const char *text)
{
    const long pid = strtol(text, NULL, 10);
    return pid > 0 && pid < (long)PID_LIMIT ? (pid_t)pid : 0;
}

static pid_t parent_of(pid_t pid)
{
    char text[256];
    snprintf(text, sizeof text, "%d/stat", pid);
    const int fd = openat(dirfd(proc), text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return 0;
    }
    const ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';
    /* "pid (name) state parent ...", where the name may hold any character. */
    const char *name_end = strrchr(text, ')');
    return name_end && strlen(name_end) > 4 ? parse_pid(name_end + 4) : 0;
}

/* Among the pids in that range, adds the children of this process and of members to `set`, and
 * gives their number. It signals each at once: /proc lists rising pids, so the pass catches up with
 * a process that keeps forking. */
static size_t collect_range(struct pid_set *set, int signal_number, pid_t above, pid_t below)
{
    const pid_t self = getpid();
    size_t found = 0;
    rewinddir(proc);
    for (const struct dirent *entry = readdir(proc); entry; entry = readdir(proc)) {
        const pid_t pid = parse_pid(entry->d_name);
        if (pid <= above || pid >= below || contains(set, pid) || contains(&strangers, pid)) {
            continue;
        }
        const pid_t parent = parent_of(pid);
        if (parent == self || contains(set, parent)) {
            insert(set, pid);
            found++;
            if (signal_number != 0) {
                kill(pid, signal_number);
            }
        }
    }
    return found;
}

/* In the order in which pids are issued, so that parents precede their children, and the tree is
 * reached before the thousands of older processes on a busy host. */
static size_t collect(struct pid_set *set, int signal_number)
{
    const size_t found = collect_range(set, signal_number, getpid(), PID_LIMIT);
    return found + collect_range(set, signal_number, 0, getpid());
}

static bool has_children(void)
{
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

bool descendants_adopt(void)
{
    char self[16] = "";
    if (readlink("/proc/self", self, sizeof self - 1) < 0 || parse_pid(self) != getpid()) {
        errno = ESRCH;
        return false;
    }
    /* A forked process starts afresh. */
    if (proc) {
        closedir(proc);
    }
    if (has_strangers) {
        memset(&strangers, 0, sizeof strangers);
    }
    proc = opendir("/proc");
    if (!proc) {
        return false;
    }
    has_strangers = has_children() && collect(&strangers, 0) > 0;
    return prctl(PR_SET_CHILD_SUBREAPER, 1UL) == 0;
}

void descendants_terminate(void)
{
    /* First the list, then the signals: what a handler of TERM starts must be left to finish.
     * Further passes find what was forked meanwhile, or precedes its parent after pids wrapped. */
    memset(&members, 0, sizeof members);
    for (int pass = 0; pass < TERMINATE_PASSES_MAX && collect(&members, 0) > 0; pass++) {
    }
    for (pid_t base = 0; base < PID_LIMIT; base += 64) {
        for (pid_t pid = base; members.bits[base / 64] && pid < base + 64; pid++) {
            if (contains(&members, pid)) {
                kill(pid, SIGTERM);
                kill(pid, SIGCONT);
            }
        }
    }
}

/* Whether children remain. */
static bool reap(void)
{
    pid_t pid = 0;
    do {
        pid = waitpid(-1, NULL, WNOHANG);
    } while (pid > 0);
    return pid == 0;
}

void descendants_kill(void)
{
    /* Only the kernel's word that no child is left is proof. Beside strangers it never comes, and
     * a pass that finds nothing has to do. */
    struct timespec pause = {.tv_nsec = 250000};
    while (reap()) {
        memset(&members, 0, sizeof members);
        if (collect(&members, SIGKILL) == 0 && has_strangers) {
            return;
        }
        nanosleep(&pause, NULL);
        if (pause.tv_nsec < KILL_PAUSE_MAX_NS) {
            pause.tv_nsec *= 2;
        }
    }
}

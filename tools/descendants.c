#include "descendants.h"

#include "pid-probe.h"
#include "pid-set.h"
#include "report.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEARCH_PASSES_MAX 8
#define KILL_PAUSE_MIN_US 250U
#define KILL_PAUSE_MAX_US 128000U
#define KILL_PATIENCE_US 1000000U

/* One pass over the tree. */
struct process_search {
    struct pid_set *found;
    int signal_number; /* for each process as it is found; 0 for none */
    size_t count;
    bool signal_refused;
};

static struct pid_set tree;
static struct pid_set bystanders; /* descendants from before descendants_adopt */
static bool has_bystanders;
static DIR *proc; /* NULL unless /proc is mounted for this pid namespace */
static bool proc_lists_children;

/* 0 unless the text starts with a pid. */
static pid_t parse_pid(const char *text)
{
    const long pid = strtol(text, NULL, 10);
    return pid > 0 && pid < (long)PID_LIMIT ? (pid_t)pid : 0;
}

static bool is_new(const struct process_search *search, pid_t pid)
{
    return !pid_set_contains(search->found, pid) && !pid_set_contains(&bystanders, pid);
}

static void add_process(pid_t pid, void *user)
{
    struct process_search *search = user;
    if (is_new(search, pid)) {
        pid_set_add(search->found, pid);
        search->count++;
        if (search->signal_number != 0 && kill(pid, search->signal_number) != 0) {
            search->signal_refused |= errno == EPERM;
        }
    }
}

/* The file that lists the children of that thread, hidden ones too; or -1. */
static int open_child_list(pid_t pid, pid_t thread)
{
    char path[64];
    snprintf(path, sizeof path, "%d/task/%d/children", pid, thread);
    return proc ? openat(dirfd(proc), path, O_RDONLY | O_CLOEXEC) : -1;
}

static bool add_children_of_thread(struct process_search *search, pid_t parent, pid_t thread)
{
    const int fd = open_child_list(parent, thread);
    if (fd < 0) {
        return false;
    }
    /* A space follows each pid, and a read may end inside one. */
    char text[4096];
    pid_t pid = 0;
    for (ssize_t size = 0; (size = read(fd, text, sizeof text)) > 0;) {
        for (ssize_t i = 0; i < size; i++) {
            if (text[i] >= '0' && text[i] <= '9') {
                pid = pid * 10 + (text[i] - '0');
            } else if (pid != 0) {
                add_process(pid, search);
                pid = 0;
            }
        }
    }
    close(fd);
    return true;
}

/* False if /proc has no list for that process. */
static bool add_listed_children(struct process_search *search, pid_t parent)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    DIR *threads = proc_lists_children ? opendir(path) : NULL;
    if (!threads) {
        return false;
    }
    bool listed = false;
    for (const struct dirent *entry = readdir(threads); entry; entry = readdir(threads)) {
        const pid_t thread = parse_pid(entry->d_name);
        listed |= thread != 0 && add_children_of_thread(search, parent, thread);
    }
    closedir(threads);
    return listed;
}

static void add_own_children(struct process_search *search)
{
    if (!add_listed_children(search, getpid())) {
        pid_probe_children(add_process, search);
    }
}

/* 0 if /proc does not tell. */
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

/* Among the pids in that range, adds each whose parent is this process or was found already. /proc
 * lists rising pids, so the pass catches up with a process that keeps forking. */
static void add_visible_in_range(struct process_search *search, pid_t above, pid_t below)
{
    const pid_t self = getpid();
    rewinddir(proc);
    for (const struct dirent *entry = readdir(proc); entry; entry = readdir(proc)) {
        const pid_t pid = parse_pid(entry->d_name);
        if (pid > above && pid < below && is_new(search, pid)) {
            const pid_t parent = parent_of(pid);
            if (parent == self || pid_set_contains(search->found, parent)) {
                add_process(pid, search);
            }
        }
    }
}

/* In the order in which pids are issued, so that parents precede their children, and the tree is
 * reached before the thousands of older processes on a busy host. */
static void add_visible(struct process_search *search)
{
    if (proc) {
        add_visible_in_range(search, getpid(), PID_LIMIT);
        add_visible_in_range(search, 0, getpid());
    }
}

/* Follows the lists of children. Only where one is missing does it look at every process, which
 * takes long on a busy host, and far too long if each of many shards does it. */
static void add_descendants(struct process_search *search)
{
    bool complete = proc_lists_children;
    for (pid_t pid = 0; (pid = pid_set_next(search->found, pid)) != 0;) {
        complete &= add_listed_children(search, pid) || (kill(pid, 0) != 0 && errno == ESRCH);
    }
    if (!complete) {
        add_visible(search);
    }
}

/* Adds every descendant that can be found without killing any. Further passes find what was forked
 * meanwhile, or precedes its parent after pids wrapped. */
static void add_all(struct pid_set *set)
{
    struct process_search search = {.found = set, .count = 1};
    for (int pass = 0; pass < SEARCH_PASSES_MAX && search.count > 0; pass++) {
        search.count = 0;
        add_own_children(&search);
        add_descendants(&search);
    }
}

static DIR *open_proc(void)
{
    char self[16] = "";
    const bool ours =
        readlink("/proc/self", self, sizeof self - 1) > 0 && parse_pid(self) == getpid();
    return ours ? opendir("/proc") : NULL;
}

bool descendants_adopt(void)
{
    /* A forked process starts afresh. */
    if (proc) {
        closedir(proc);
    }
    if (has_bystanders) {
        memset(&bystanders, 0, sizeof bystanders);
    }
    pid_probe_reset();
    proc = open_proc();
    const int child_list = open_child_list(getpid(), getpid());
    proc_lists_children = child_list >= 0;
    if (proc_lists_children) {
        close(child_list);
    }
    has_bystanders = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
    if (has_bystanders) {
        pid_probe_add_all();
        add_all(&bystanders);
    }
    return prctl(PR_SET_CHILD_SUBREAPER, 1UL) == 0;
}

void descendants_refresh(void)
{
    if (!proc_lists_children) {
        pid_probe_refresh();
    }
}

void descendants_terminate(void)
{
    /* First the list, then the signals: what a handler of TERM starts must be left to finish. */
    memset(&tree, 0, sizeof tree);
    add_all(&tree);
    for (pid_t pid = 0; (pid = pid_set_next(&tree, pid)) != 0;) {
        kill(pid, SIGTERM);
        kill(pid, SIGCONT);
    }
}

/* Gives whether children remain, and tells whether any had ended. */
static bool reap(bool *any_ended)
{
    *any_ended = false;
    pid_t pid = 0;
    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0) {
        *any_ended = true;
    }
    return pid == 0;
}

/* Sends KILL to this process's children. With `scan`, also to the descendants that /proc shows. */
static struct process_search kill_once(bool scan)
{
    memset(&tree, 0, sizeof tree);
    struct process_search search = {.found = &tree, .signal_number = SIGKILL};
    add_own_children(&search);
    if (scan) {
        add_descendants(&search);
    }
    if (search.count == 0) {
        pid_probe_add_all();
        add_own_children(&search);
    }
    return search;
}

bool descendants_kill(void)
{
    bool outlived = false;
    bool reported = false;
    unsigned pause_us = KILL_PAUSE_MIN_US;
    unsigned stalled_us = 0; /* since a child last ended */
    bool any_ended = false;
    for (bool first = true; reap(&any_ended); first = false) {
        const struct process_search search = kill_once(first || !any_ended);
        /* Beside bystanders the kernel never says that no child is left. */
        if (search.count == 0 && has_bystanders) {
            break;
        }
        /* The first pass may meet another user's process that has ended but is not yet reaped. */
        outlived |= search.signal_refused && !first;
        if (any_ended) {
            pause_us = KILL_PAUSE_MIN_US;
            stalled_us = 0;
        } else if (stalled_us >= KILL_PATIENCE_US && !reported) {
            say("process %d outlives KILL (%s), and may run beside the next holder; waiting for it",
                pid_set_next(&tree, 0),
                search.signal_refused ? "it belongs to another user" : "it is busy in the kernel");
            outlived = reported = true;
        }
        usleep(pause_us);
        stalled_us = MIN(stalled_us + pause_us, KILL_PATIENCE_US);
        pause_us = MIN(pause_us * 2, KILL_PAUSE_MAX_US);
    }
    return !outlived;
}

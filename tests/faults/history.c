#include "history.h"

#include "harness/support.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *const actor_names[ACTOR_RUN + 1] = {"worker0", "worker1", "worker2", "worker3",
                                                "member0", "member1", "member2", "run"};
const char *const store_names[STORES + 1] = {"file", "table", "-"};

static const char *const kind_names[EVENT_KINDS] = {
    "begin", "holds", "release", "try",        "written",   "refused",     "unknown",  "sample",
    "error", "fault", "heal",    "link-fault", "link-heal", "fault-phase", "recovery", "final"};

static int output = -1;

void history_open(const char *path)
{
    output = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (output < 0) {
        harness_fail("cannot open %s: %s", path, strerror(errno));
    }
}

void history_record(struct history_event event)
{
    const char *note = event.note ? event.note : "";
    const int note_size = (int)strcspn(note, "\n");
    char line[1024];
    const int size = snprintf(
        line, sizeof line, "%" PRId64 " %s %s %s %" PRId64 " %" PRId64 " %" PRId64 " %.*s\n",
        event.at_ms ? event.at_ms : now_ms(), actor_names[event.actor], kind_names[event.kind],
        store_names[event.store], event.gauges[0], event.gauges[1], event.gauges[2],
        note_size < 800 ? note_size : 800, note);
    /* One write, so that the lines of different processes do not mix. */
    if (write(output, line, (size_t)size) != size) {
        harness_fail("cannot append to the history: %s", strerror(errno));
    }
}

void history_note(int actor, enum history_event_kind kind, const char *note)
{
    history_record(
        (struct history_event){.actor = actor, .kind = kind, .store = STORE_NONE, .note = note});
}

long history_offset(void)
{
    return lseek(output, 0, SEEK_CUR);
}

static bool take_name(char **rest, const char *const *names, int count, int *index)
{
    const char *word = strsep(rest, " ");
    for (*index = 0; word && *index < count; ++*index) {
        if (strcmp(word, names[*index]) == 0) {
            return true;
        }
    }
    return false;
}

static bool take_number(char **rest, int64_t *number)
{
    const char *word = strsep(rest, " ");
    char *end = NULL;
    *number = word ? strtoll(word, &end, 10) : -1;
    return *number >= 0 && end != word && *end == '\0';
}

static bool is_about_a_store(int kind)
{
    return (kind >= EVENT_HOLDS && kind <= EVENT_UNKNOWN) || kind == EVENT_FINAL;
}

static bool parse(char *rest, struct history_event *event)
{
    int kind;
    int store;
    if (!take_number(&rest, &event->at_ms) ||
        !take_name(&rest, actor_names, ACTOR_RUN + 1, &event->actor) ||
        !take_name(&rest, kind_names, EVENT_KINDS, &kind) ||
        !take_name(&rest, store_names, STORES + 1, &store) ||
        is_about_a_store(kind) == (store == STORE_NONE)) {
        return false;
    }
    for (int i = 0; i < GAUGES; i++) {
        if (!take_number(&rest, &event->gauges[i])) {
            return false;
        }
    }
    event->kind = (enum history_event_kind)kind;
    event->store = (enum store_id)store;
    event->note = rest && *rest ? format_text("%s", rest) : "";
    return true;
}

struct fault_history history_read(const char *path, long offset)
{
    FILE *file = fopen(path, "re");
    if (!file || (offset > 0 && fseek(file, offset, SEEK_SET) != 0)) {
        harness_fail("cannot read %s: %s", path, strerror(errno));
    }
    struct fault_history history = {0};
    size_t room = 0;
    char *line = NULL;
    size_t line_room = 0;
    for (ssize_t size; (size = getline(&line, &line_room, file)) > 0 && line[size - 1] == '\n';) {
        if (history.count == room) {
            room = room * 2 + 256;
            struct history_event *grown = reallocarray(history.events, room, sizeof *grown);
            if (!grown) {
                harness_fail("out of memory");
            }
            history.events = grown;
        }
        line[size - 1] = '\0';
        if (!parse(line, &history.events[history.count++])) {
            harness_fail("%s: line %zu is malformed", path, history.count);
        }
    }
    free(line);
    fclose(file);
    return history;
}

void history_free(struct fault_history *history)
{
    free(history->events);
    *history = (struct fault_history){0};
}

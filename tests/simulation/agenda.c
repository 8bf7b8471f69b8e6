#include "agenda.h"

#include "pool.h"

struct item {
    int64_t time;
    uint64_t order;
    action_fn action;
    void *subject;
};

static struct agenda {
    int64_t now;
    uint64_t added;
    struct item *heap;
    size_t count;
    size_t most;
} agenda;

void agenda_reset(void)
{
    agenda = (struct agenda){0};
}

int64_t agenda_now(void)
{
    return agenda.now;
}

static bool earlier(const struct item *left, const struct item *right)
{
    return left->time != right->time ? left->time < right->time : left->order < right->order;
}

void agenda_at(int64_t time, action_fn action, void *subject)
{
    if (agenda.count == agenda.most) {
        agenda.heap = pool_grow(agenda.heap, agenda.most++, sizeof *agenda.heap);
    }
    const struct item item = {max64(time, agenda.now), agenda.added++, action, subject};
    size_t hole = agenda.count++;
    for (; hole > 0 && earlier(&item, &agenda.heap[(hole - 1) / 2]); hole = (hole - 1) / 2) {
        agenda.heap[hole] = agenda.heap[(hole - 1) / 2];
    }
    agenda.heap[hole] = item;
}

void agenda_in(int64_t delay, action_fn action, void *subject)
{
    agenda_at(agenda.now + delay, action, subject);
}

static struct item take_first(void)
{
    const struct item first = agenda.heap[0];
    const struct item last = agenda.heap[--agenda.count];
    size_t hole = 0;
    for (size_t child = 1; child < agenda.count; child = 2 * hole + 1) {
        child += child + 1 < agenda.count && earlier(&agenda.heap[child + 1], &agenda.heap[child]);
        if (!earlier(&agenda.heap[child], &last)) {
            break;
        }
        agenda.heap[hole] = agenda.heap[child];
        hole = child;
    }
    agenda.heap[hole] = last;
    return first;
}

bool agenda_step(int64_t limit)
{
    if (agenda.count == 0 || agenda.heap[0].time > limit) {
        agenda.now = max64(agenda.now, limit);
        return false;
    }
    const struct item item = take_first();
    agenda.now = item.time;
    item.action(item.subject);
    return true;
}

#include "util/timer.h"

#include <stddef.h>

static struct timer *meld(struct timer *first, struct timer *second)
{
    if (!first || !second) {
        return first ? first : second;
    }
    const bool first_wins =
        first->due != second->due ? first->due < second->due : first->order < second->order;
    struct timer *parent = first_wins ? first : second;
    struct timer *child = first_wins ? second : first;
    child->back = parent;
    child->sibling = parent->child;
    if (child->sibling) {
        child->sibling->back = child;
    }
    parent->child = child;
    return parent;
}

static struct timer *take_first(struct timer **siblings)
{
    struct timer *first = *siblings;
    if (first) {
        *siblings = first->sibling;
        first->sibling = NULL;
        first->back = NULL;
    }
    return first;
}

/* Pairs from the left, then melds from the right: that is what keeps the heap shallow. */
static struct timer *meld_siblings(struct timer *siblings)
{
    struct timer *pairs = NULL;
    while (siblings) {
        struct timer *first = take_first(&siblings);
        struct timer *pair = meld(first, take_first(&siblings));
        pair->sibling = pairs;
        pairs = pair;
    }
    struct timer *root = NULL;
    while (pairs) {
        root = meld(root, take_first(&pairs));
    }
    return root;
}

void lfi_timer_stop(struct timer *timer)
{
    if (!timer_armed(timer)) {
        return;
    }
    struct timers *timers = timer->timers;
    if (!timer->back) {
        timers->root = NULL;
    } else if (timer->back->child == timer) {
        timer->back->child = timer->sibling;
    } else {
        timer->back->sibling = timer->sibling;
    }
    if (timer->sibling) {
        timer->sibling->back = timer->back;
    }
    timers->root = meld(timers->root, meld_siblings(timer->child));
    *timer = timer_of(timers, timer->fire);
}

void lfi_timer_arm_at(struct timer *timer, int64_t due)
{
    struct timers *timers = timer->timers;
    lfi_timer_stop(timer);
    if (due != NEVER) {
        timer->due = due;
        timer->order = ++timers->armings;
        timers->root = meld(timers->root, timer);
    }
}

struct timer *lfi_timers_pop(struct timers *timers)
{
    struct timer *earliest = timers->root;
    if (!earliest || earliest->due > timers->now) {
        return NULL;
    }
    lfi_timer_stop(earliest);
    return earliest;
}

int64_t lfi_timers_next(const struct timers *timers)
{
    return timers->root ? timers->root->due : NEVER;
}

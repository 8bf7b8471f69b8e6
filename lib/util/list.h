/* An intrusive circular list. The same type is the head and the link; an unlinked link is empty. */
#ifndef LF_UTIL_LIST_H
#define LF_UTIL_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *next;
    struct list *previous;
};

#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* The body may remove `link`, but no other. */
#define LIST_EACH(link, head)                                                                      \
    for (struct list * (link) = (head)->next, *link##_next = (link)->next; (link) != (head);       \
         (link) = link##_next, link##_next = (link)->next)

static inline void list_init(struct list *list)
{
    list->next = list;
    list->previous = list;
}

static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

/* Harmless on an unlinked link. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Moves `link` in front of `position`; with a head as the position, to the end of that list. */
static inline void list_append(struct list *position, struct list *link)
{
    list_remove(link);
    link->next = position;
    link->previous = position->previous;
    position->previous->next = link;
    position->previous = link;
}

/* Unlinks and returns the first link, or NULL. */
static inline struct list *list_pop(struct list *head)
{
    struct list *first = head->next;
    if (first == head) {
        return NULL;
    }
    head->next = first->next;
    head->next->previous = head;
    list_init(first);
    return first;
}

/* Moves every link of `from` to the end of `to`. */
static inline void list_move_all(struct list *to, struct list *from)
{
    for (struct list *link; (link = list_pop(from));) {
        list_append(to, link);
    }
}

#endif

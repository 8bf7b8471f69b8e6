#include "core/lock/spare_key.h"

#include "core/lock/request.h"

/* The first spare key from `link` up to `end`, or else `end`. */
static struct list *next_spare(struct list *link, const struct list *end)
{
    while (link != end && !(entry_at(link)->own && keyset_spare(entry_at(link)->own->keyset))) {
        link = link->next;
    }
    return link;
}

/* The heir's own key, if it has one, becomes spare in its turn. */
static void pass_on(struct list *spare, struct request *heir)
{
    if (heir->keyset) {
        lfi_keyset_set_aside(heir->keyset);
    }
    lfi_keyset_give(entry_at(spare)->own->keyset, heir);
    if (heir->state == REQUEST_JOINING) {
        lfi_request_move(heir, REQUEST_WAITING);
    }
}

void lfi_spare_keys_pass_on(struct queue *queue)
{
    struct list *entries = &queue->cache.entries;
    struct list *spare = entries->next;
    LIST_EACH (link, entries) {
        struct request *request = entry_request(entry_at(link));
        if (!request) {
            continue;
        }
        /* No request moves past an earlier one of the same client. */
        spare = request_is_plain(request) ? next_spare(spare, link) : link;
        if (spare != link) {
            pass_on(spare, request);
        }
    }
    /* One whose time is up already would fail on what the cache shows, without its own try. */
    for (struct request *joiner; (joiner = first_joiner(queue)) && request_is_plain(joiner) &&
                                 !joiner->overdue &&
                                 (spare = next_spare(spare, entries)) != entries;) {
        pass_on(spare, joiner);
    }
}

#include "core/recipes/transfer_state.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const step_words[] = {"begin", "check",   "consent", "make-room",
                                         "drain", "recheck", "yield",   "confirm"};
static const char *const answer_words[] = {"asked", "yes", "no"};

struct bytes lfi_transfer_state_format(char text[TRANSFER_STATE_MAX], struct transfer_state state)
{
    snprintf(text, TRANSFER_STATE_MAX, "transfer %s %" PRId64 " %" PRId64 " %s",
             step_words[state.step], state.called, state.target, answer_words[state.answer]);
    return bytes_of(text);
}

/* The value ends with a NUL. It is a state only if formatting that state gives it back. */
static struct transfer_state parse(struct bytes value)
{
    char *numbers = strpbrk(value.data, "0123456789");
    struct transfer_state state = {0};
    if (numbers) {
        state.called = strtoll(numbers, &numbers, 10);
        state.target = strtoll(numbers, NULL, 10);
    }
    char text[TRANSFER_STATE_MAX];
    for (state.step = STEP_CHECK; state.step <= STEP_CONFIRM; state.step++) {
        for (state.answer = ANSWER_NONE; state.answer <= ANSWER_NO; state.answer++) {
            if (bytes_equal(lfi_transfer_state_format(text, state), value)) {
                return state;
            }
        }
    }
    return (struct transfer_state){0};
}

static void send_ranges(struct transfer_read *read, size_t count)
{
    read->call.rpc = txn_of(read->ranges, count);
    lfi_retry_start(read->conn, &read->call, NEVER);
}

static void read_page(struct transfer_read *read)
{
    read->ranges[0] = lfi_scan_next(&read->scan);
    send_ranges(read, 1);
}

/* The first entry from `link` on whose value is needed, or the head of the list. */
static struct list *next_wanted(const struct transfer_read *read, struct list *link)
{
    while (link != &read->scan.entries && entry_at(link) != read->asker &&
           !(read->wants_values && entry_can_lead(entry_at(link)))) {
        link = link->next;
    }
    return link;
}

/* False if there is nothing left to read. */
static bool read_values(struct transfer_read *read)
{
    size_t count = 0;
    for (struct list *link = read->unvalued;
         link != &read->scan.entries && count < TRANSFER_VALUES_PER_READ;
         link = next_wanted(read, link->next)) {
        read->ranges[count++] =
            (struct etcd_op){.key = entry_at(link)->key, .revision = read->scan.pager.revision};
    }
    if (count > 0) {
        send_ranges(read, count);
    }
    return count > 0;
}

static int take_page(struct transfer_read *read, const struct etcd_reply *reply)
{
    const int code = lfi_scan_absorb(&read->scan, reply->results, reply->header.revision);
    if (code == 0 && scan_done(&read->scan)) {
        LIST_EACH (link, &read->scan.entries) {
            const struct queue_entry *entry = entry_at(link);
            if (!read->asker && !entry->stray && entry->rule.mode == LF_MODE_SHARED) {
                read->asker = entry;
            }
        }
        read->unvalued = next_wanted(read, read->scan.entries.next);
    }
    return code;
}

static int take_values(struct transfer_read *read, const struct etcd_reply *reply)
{
    for (size_t i = 0; i < reply->result_count; i++) {
        if (reply->results[i].kv_count == 0) {
            return LF_ENOTFOUND;
        }
        const bool is_asker = entry_at(read->unvalued) == read->asker;
        const struct queue_entry *entry =
            lfi_entry_replace(entry_at(read->unvalued), reply->results[i].kvs);
        if (!entry) {
            return LF_ENOMEM;
        }
        if (is_asker) {
            read->asker = entry;
            read->state = parse(entry->value);
        }
        read->unvalued = next_wanted(read, entry->link.next);
    }
    return 0;
}

static void take_reply(struct retried_call *call, int code, const struct etcd_reply *reply,
                       const char *error)
{
    struct transfer_read *read = CONTAINER_OF(call, struct transfer_read, call);
    if (code == 0) {
        code = scan_done(&read->scan) ? take_values(read, reply) : take_page(read, reply);
        error = "cannot read the queue";
    }
    if (code == 0 && !scan_done(&read->scan)) {
        read_page(read);
    } else if (code != 0 || !read_values(read)) {
        read->done(read, code, error);
    }
}

int lfi_transfer_read_init(struct transfer_read *read, struct conn *conn, struct bytes name)
{
    read->conn = conn;
    read->call.done = take_reply;
    return lfi_scan_init(&read->scan, name);
}

void lfi_transfer_read_start(struct transfer_read *read)
{
    lfi_scan_rewind(&read->scan);
    read->asker = NULL;
    read->state = (struct transfer_state){0};
    read_page(read);
}

void lfi_transfer_read_clear(struct transfer_read *read)
{
    lfi_retry_cancel(&read->call);
    lfi_scan_clear(&read->scan);
}

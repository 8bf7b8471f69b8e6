#include "core/ops/holder.h"

#include "util/error.h"
#include "util/holder_info.h"

#include <inttypes.h>
#include <stdio.h>

/* Each further scan needs a compaction between two reads of the one before. */
#define SCANS_MAX 4

static struct holder_lookup *lookup_of(struct operation *operation)
{
    return CONTAINER_OF(operation, struct holder_lookup, operation);
}

void lfi_holder_forget(struct holder_lookup *lookup)
{
    free(lookup->entry);
    lookup->entry = NULL;
}

static void finish(struct holder_lookup *lookup, int code, const char *error)
{
    if (code != 0) {
        lookup->entry = NULL;
    } else if (lookup->entry) {
        list_remove(&lookup->entry->link);
    }
    lfi_scan_clear(&lookup->scan);
    lookup->done(lookup, code, error);
}

static void take_page(struct operation *operation, int code, const struct etcd_reply *reply,
                      const char *error);

static void read_page(struct holder_lookup *lookup)
{
    lookup->range = lfi_scan_next(&lookup->scan);
    lfi_operation_send(&lookup->operation, txn_of(&lookup->range, 1), REPEATABLE, take_page);
}

static void read_failed(struct holder_lookup *lookup, int code, const char *error)
{
    if (code != LF_ENOTFOUND) {
        finish(lookup, code, error);
    } else if (++lookup->scans == SCANS_MAX) {
        finish(lookup, LF_EUNAVAILABLE, "etcd keeps compacting the revision that is being read");
    } else {
        lfi_scan_rewind(&lookup->scan);
        read_page(lookup);
    }
}

static void take_value(struct operation *operation, int code, const struct etcd_reply *reply,
                       const char *error)
{
    struct holder_lookup *lookup = lookup_of(operation);
    if (code != 0 || reply->results[0].kv_count == 0) {
        read_failed(lookup, code ? code : LF_ENOTFOUND, error);
        return;
    }
    lookup->entry = lfi_entry_replace(lookup->entry, reply->results[0].kvs);
    finish(lookup, lookup->entry ? 0 : LF_ENOMEM, "out of memory");
}

static struct queue_entry *find_match(const struct list *entries, int64_t create_rev, bool anywhere)
{
    struct admission admission = {0};
    LIST_EACH (link, entries) {
        const bool admitted = lfi_admit(&admission, entry_at(link)->rule);
        if (entry_at(link)->create_rev == create_rev && (admitted || anywhere)) {
            return entry_at(link);
        }
    }
    return NULL;
}

static void choose_entry(struct holder_lookup *lookup)
{
    struct queue_entry *match =
        find_match(&lookup->scan.entries, lookup->token, lookup->inspect_queue != NULL);
    lookup->matches = match != NULL;
    lookup->entry = match ? match : first_entry(&lookup->scan.entries);
    if (match && lookup->inspect_queue) {
        lookup->inspect_queue(lookup, &lookup->scan.entries);
    }
    /* A stray key's value is somebody's data, of any size. */
    if (!lookup->entry || lookup->entry->stray || (match && !lookup->wants_value_of_match)) {
        finish(lookup, 0, NULL);
        return;
    }
    lookup->range =
        (struct etcd_op){.key = lookup->entry->key, .revision = lookup->entry->seen_rev};
    lfi_operation_send(&lookup->operation, txn_of(&lookup->range, 1), REPEATABLE, take_value);
}

static void take_page(struct operation *operation, int code, const struct etcd_reply *reply,
                      const char *error)
{
    struct holder_lookup *lookup = lookup_of(operation);
    if (code != 0) {
        read_failed(lookup, code, error);
    } else if (lfi_scan_absorb(&lookup->scan, reply->results, reply->header.revision) != 0) {
        finish(lookup, LF_ENOMEM, "out of memory");
    } else if (scan_done(&lookup->scan)) {
        choose_entry(lookup);
    } else {
        read_page(lookup);
    }
}

void lfi_holder_look_up(struct holder_lookup *lookup, bool wants_value_of_match, lookup_done done)
{
    lookup->wants_value_of_match = wants_value_of_match;
    lookup->scans = 0;
    lookup->done = done;
    if (lfi_scan_init(&lookup->scan, bytes_of(lookup->name)) != 0) {
        finish(lookup, LF_ENOMEM, "out of memory");
    } else {
        read_page(lookup);
    }
}

static void describe_holder(const struct queue_entry *holder, char *text, size_t size)
{
    if (!holder) {
        snprintf(text, size, "nobody holds it");
    } else if (holder->stray) {
        snprintf(text, size, "the stray key \"%.1100s\", with token %" PRId64 ", blocks it",
                 holder->key.data, holder->create_rev);
    } else if (holder->rule.mode == LF_MODE_EXCLUSIVE) {
        snprintf(text, size, "token %" PRId64 " holds it", holder->create_rev);
    } else {
        snprintf(text, size, "it has %s holders, which have no token; one has revision %" PRId64,
                 holder->rule.mode == LF_MODE_SHARED ? "shared" : "counted", holder->create_rev);
    }
    struct holder_info who;
    if (holder && lfi_holder_info_decode(holder->value, &who)) {
        const size_t used = strlen(text);
        snprintf(text + used, size - used, " (%s:%" PRId64 "%s%s)", who.host, who.pid,
                 *who.label ? " " : "", who.label);
    }
}

void lfi_holder_refuse(struct holder_lookup *lookup)
{
    char holder[ERROR_TEXT_MAX / 2];
    describe_holder(lookup->entry, holder, sizeof holder);
    lfi_holder_forget(lookup);
    lfi_operation_fail(&lookup->operation, LF_ESTALE,
                       "token %" PRId64 " does not hold lock \"%s\": %s", lookup->token,
                       lookup->name, holder);
}

static void take_leader(struct holder_lookup *lookup, int code, const char *error)
{
    if (code != 0) {
        lfi_operation_fail(&lookup->operation, code, "cannot read the leader of \"%s\": %s",
                           lookup->name, error);
    } else if (entry_can_lead(lookup->entry)) {
        lfi_operation_succeed(&lookup->operation);
    } else {
        char reason[ERROR_TEXT_MAX / 2] = "";
        if (lookup->entry) {
            describe_holder(lookup->entry, reason, sizeof reason);
        }
        lfi_holder_forget(lookup);
        lfi_operation_fail(&lookup->operation, LF_ENOTFOUND, "nobody leads \"%s\"%s%s",
                           lookup->name, *reason ? ": " : "", reason);
    }
}

void lfi_leader_start(struct operation *operation)
{
    lfi_holder_look_up(lookup_of(operation), true, take_leader);
}

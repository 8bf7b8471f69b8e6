#include "api/holder.h"

#include "api/requester.h"
#include "util/error.h"

#include <inttypes.h>

/* A second try needs a compaction between two reads. */
#define LEADER_TRIES 4

int lfi_fetched_take(struct fetched *out, const struct etcd_op_result *range)
{
    if (range->kv_count == 0) {
        return 0;
    }
    const struct etcd_kv *kv = &range->kvs[0];
    *out = (struct fetched){bytes_duplicate(kv->value), kv->value.size, kv->lease};
    return out->value ? 0 : LF_ENOMEM;
}

static int read_fetched(const struct etcd_reply *reply, void *user)
{
    return reply->succeeded ? lfi_fetched_take(user, &reply->results[0]) : 0;
}

int lfi_holder_fetch(lf_client *client, const struct entry *entry, struct fetched *out)
{
    const struct etcd_op range = {
        .kind = ETCD_OP_RANGE, .key = entry->key, .revision = entry->seen};
    const struct etcd_request request = {.method = ETCD_TXN, .ops = &range, .op_count = 1};
    *out = (struct fetched){0};
    const int code = lfi_client_call(client, &request, CALL_REPEATABLE, read_fetched, out);
    if (code == 0 && !out->value) {
        return FAIL(LF_ENOTFOUND, "the key \"%s\" is gone", entry->key.data);
    }
    return code;
}

bool lfi_is_request(struct bytes key, int64_t lease)
{
    struct key_parts parts;
    return lease != 0 && lfi_key_parse(key, &parts) && parts.lease == lease;
}

const struct entry *lfi_holder_oldest(const struct scan *scan)
{
    return list_empty(&scan->entries) ? NULL : CONTAINER_OF(scan->entries.next, struct entry, link);
}

const struct entry *lfi_holder_find(const struct scan *scan, int64_t revision)
{
    struct admission admission = {0};
    LIST_EACH (link, &scan->entries) {
        const struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (!lfi_admit(&admission, entry->rule)) {
            break;
        }
        if (entry->created == revision) {
            return entry;
        }
    }
    return NULL;
}

int lfi_holder_check(const char *name, int64_t token)
{
    const int code = lfi_check_name(name);
    if (code == 0 && token < 1) {
        return FAIL(LF_EINVAL,
                    "%" PRId64 " is not a token of lock \"%s\": tokens start at 1, and only an "
                    "exclusive hold has one",
                    token, name);
    }
    return code;
}

int lfi_holder_refuse(lf_client *client, const struct scan *scan, int64_t token)
{
    const struct entry *holder = lfi_holder_oldest(scan);
    struct fetched fetched = {0};
    if (holder) {
        /* Only for the message, which can do without it. */
        (void)lfi_holder_fetch(client, holder, &fetched);
    }
    lfi_error_set("token %" PRId64 " does not hold lock \"%s\"", token, scan->span.name.data);
    if (!holder) {
        return FAIL(LF_ESTALE, "%s: nobody holds it", lfi_error_text());
    }
    struct requester who;
    const bool known = lfi_requester_decode((struct bytes){fetched.value, fetched.size}, &who);
    const bool ordinary = fetched.value && !lfi_is_request(holder->key, fetched.lease);
    free(fetched.value);
    if (ordinary) {
        return FAIL(LF_ESTALE, "%s: the ordinary key \"%s\" stands first in its queue",
                    lfi_error_text(), holder->key.data);
    }
    if (holder->rule.mode == LF_MODE_EXCLUSIVE) {
        lfi_error_set("%s: token %" PRId64 " holds it", lfi_error_text(), holder->created);
    } else {
        lfi_error_set(
            "%s: it has %s holders, which have no token; the oldest has revision %" PRId64,
            lfi_error_text(), holder->rule.mode == LF_MODE_SHARED ? "shared" : "counted",
            holder->created);
    }
    if (known) {
        lfi_error_set("%s (%s:%" PRId64 "%s%s)", lfi_error_text(), who.host, who.pid,
                      *who.label ? " " : "", who.label);
    }
    return LF_ESTALE;
}

/* Value and token come from one revision. *token stays 0 if nobody leads. */
static int read_leader(lf_client *client, const char *name, struct fetched *value, int64_t *token)
{
    struct scan scan;
    int code = lfi_client_scan(client, name, &scan);
    if (code != 0) {
        return code;
    }
    const struct entry *oldest = lfi_holder_oldest(&scan);
    if (oldest && oldest->rule.mode == LF_MODE_EXCLUSIVE) {
        code = lfi_holder_fetch(client, oldest, value);
        *token = code == 0 ? oldest->created : 0;
    }
    lfi_scan_clear(&scan);
    return code;
}

int lf_leader_get(lf_client *client, const char *name, char **value, size_t *size, int64_t *token)
{
    struct fetched fetched = {0};
    int64_t term = 0;
    int code = LF_ENOTFOUND;
    for (int tries = 0; tries < LEADER_TRIES && code == LF_ENOTFOUND; tries++) {
        code = read_leader(client, name, &fetched, &term);
    }
    if (code == LF_ENOTFOUND) {
        return FAIL(LF_EUNAVAILABLE, "cannot read the leader of \"%s\": %s", name,
                    lfi_error_text());
    }
    if (code != 0) {
        return code;
    }
    if (term == 0) {
        return FAIL(LF_ENOTFOUND, "nobody leads \"%s\"", name);
    }
    if (size) {
        *size = fetched.size;
    }
    if (token) {
        *token = term;
    }
    if (value) {
        *value = fetched.value;
    } else {
        free(fetched.value);
    }
    return 0;
}

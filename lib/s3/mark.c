#include "s3/mark.h"

#include "guard/guard.h"
#include "s3/listing.h"
#include "s3/probe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RACES_MAX 100

/* What swap() gives if another change came first. Its own then never lands. */
#define OVERTAKEN LF_EBUSY

static int unknown(const struct address *address, const char *cause)
{
    return FAIL(LF_EUNKNOWN,
                "it is unknown whether " ADDRESS_FORMAT " was changed, because a reply was lost "
                "and the head does not settle it: %s",
                ADDRESS_PARTS(address), cause);
}

static bool has_change(const struct head *head, const char *changes)
{
    return memmem(head->changes, strlen(head->changes), changes, CHANGE_LENGTH) != NULL;
}

/* Finds out from the present head what became of a PUT of `next` in place of `base`. */
static int settle(lf_s3 *s3, const struct address *address, const struct head *base,
                  const struct head *next)
{
    char cause[ERROR_TEXT_MAX];
    snprintf(cause, sizeof cause, "%s", lfi_error_text());
    struct head now;
    if (lfi_s3_head_get(s3, address, &now, NULL) != 0) {
        return unknown(address, lfi_error_text());
    }
    if (has_change(&now, next->changes)) {
        return 0;
    }
    if (strcmp(now.etag, base->etag) == 0) {
        return unknown(address, cause); /* the PUT may still be on its way */
    }
    /* No ETag comes twice, so the PUT cannot land any more. If it had, it would be listed right
     * after the base. */
    const bool lists_all_since = *base->changes ? has_change(&now, base->changes)
                                                : strlen(now.changes) + 1 < sizeof now.changes;
    return lists_all_since ? OVERTAKEN : unknown(address, "too many changes have followed");
}

/* Writes `next` if the head is still `base`, and gives it a new change id and its ETag. If the
 * reply was lost, the ETag is one that no head has, and a further swap starts over. */
static int swap(lf_s3 *s3, const struct address *address, const struct head *base,
                struct head *next)
{
    char id[ID_LENGTH + 1];
    int status = lfi_s3_probe(s3, address, base->token == 0);
    if (status != 0 || (status = lfi_s3_new_id(id)) != 0) {
        return status;
    }
    snprintf(next->changes, sizeof next->changes, " %s%.*s", id, (CHANGES_MAX - 1) * CHANGE_LENGTH,
             base->changes);
    char text[HEAD_MAX];
    const struct s3_request request = {.method = "PUT",
                                       .address = address,
                                       .match = base->etag,
                                       .body = text,
                                       .body_size = lfi_s3_head_format(next, text)};
    if (request.body_size == 0) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    struct reply reply;
    status = lfi_s3_send(s3, &request, &reply);
    snprintf(next->etag, sizeof next->etag, "%s",
             status == 0 && *reply.etag ? reply.etag : WRONG_ETAG);
    /* A refusal speaks only for the last copy of a request that was sent more than once. */
    const bool refused = reply.status >= 300 && reply.status < 500;
    if (status != 0 && reply.sent > (refused ? 1 : 0)) {
        return settle(s3, address, base, next);
    }
    return status == LF_ENOTFOUND ? OVERTAKEN : status;
}

/* Called before each new round of a change that was overtaken. */
static int yield(const struct address *address, int races)
{
    if (races >= RACES_MAX) {
        return FAIL(LF_EUNAVAILABLE,
                    "the store has refused %d conditional writes of " ADDRESS_FORMAT " in a row",
                    races, ADDRESS_PARTS(address));
    }
    if (races > 1) {
        lfi_s3_back_off(races / 8);
    }
    return 0;
}

/* Refuses a head whose mark shuts the claim out. */
static int check_mark(const struct claim *claim)
{
    const struct head *head = &claim->head;
    if (head->token > 0 && strcmp(head->lock, claim->lock) != 0) {
        return FAIL(LF_ECONFLICT,
                    ADDRESS_FORMAT " is guarded by lock \"%s\", not by \"%s\". To change its lock, "
                                   "stop all holders and use `leasefence s3 reset`",
                    ADDRESS_PARTS(&claim->address), head->lock, claim->lock);
    }
    if (claim->token < head->token) {
        char url[sizeof "s3://" + sizeof claim->address];
        snprintf(url, sizeof url, "s3://%s/%s", ADDRESS_PARTS(&claim->address));
        lfi_guard_set_stale(url, claim->lock, claim->token, head->token, "`leasefence s3 reset`");
        return LF_ESTALE;
    }
    return 0;
}

static int read_and_check(struct claim *claim)
{
    const int status = lfi_s3_head_get(claim->s3, &claim->address, &claim->head, NULL);
    return status == 0 ? check_mark(claim) : status;
}

/* Data of a lower token can no longer become the content. Data from before the first token stays,
 * because it may be the content of a head that someone has removed by mistake. */
static int discard_if_orphan(lf_s3 *s3, const struct address *object, int64_t size, void *user)
{
    (void)size;
    const struct claim *claim = user;
    const struct address folder = lfi_s3_data_address(&claim->address, "");
    if (strncmp(object->key, folder.key, strlen(folder.key)) != 0) {
        return 0;
    }
    const char *name = object->key + strlen(folder.key);
    const int64_t token = lfi_s3_data_token(name);
    const bool is_orphan = token > 0 && token >= claim->head.first_token && token < claim->token &&
                           strcmp(name, claim->head.data) != 0;
    return is_orphan && !lfi_s3_discard(s3, object, NULL) ? LF_EIO : 0;
}

static int raise_mark(struct claim *claim)
{
    struct head next = claim->head;
    memcpy(next.lock, claim->lock, sizeof next.lock);
    next.token = claim->token;
    next.first_token = claim->head.token > 0 ? claim->head.first_token : claim->token;
    const int status = swap(claim->s3, &claim->address, &claim->head, &next);
    if (status != 0) {
        return status;
    }
    claim->head = next;
    if (next.first_token < next.token) {
        /* What this fails to delete is left to the next claim. */
        const struct address folder = lfi_s3_data_address(&claim->address, "");
        lfi_s3_list(claim->s3, &folder, discard_if_orphan, claim);
    }
    return 0;
}

int lfi_s3_claim(lf_s3 *s3, const char *url, const char *lock, int64_t token, struct claim *out)
{
    *out = (struct claim){.s3 = s3, .token = token};
    int status = lfi_guard_check(lock, token);
    if (status != 0 || (status = lfi_s3_parse_url(url, &out->address)) != 0) {
        return status;
    }
    snprintf(out->lock, sizeof out->lock, "%s", lock);
    for (int races = 1;; races++) {
        if ((status = read_and_check(out)) != 0 || out->head.token == token ||
            (status = raise_mark(out)) != OVERTAKEN ||
            (status = yield(&out->address, races)) != 0) {
            return status;
        }
    }
}

int lfi_s3_claim_confirm(struct claim *claim)
{
    const int status = read_and_check(claim);
    if (status == 0 && claim->head.token != claim->token) {
        return FAIL(LF_ESTALE,
                    "stale token %" PRId64 " for lock \"%s\": the mark of " ADDRESS_FORMAT
                    " was reset or removed after its claim",
                    claim->token, claim->lock, ADDRESS_PARTS(&claim->address));
    }
    return status;
}

int lfi_s3_publish(struct claim *claim, const char *data, int64_t size)
{
    int status = 0;
    for (int races = 1; status == 0; races++) {
        struct head next = claim->head;
        snprintf(next.data, sizeof next.data, "%s", data);
        next.size = size;
        status = swap(claim->s3, &claim->address, &claim->head, &next);
        if (status != OVERTAKEN) {
            break;
        }
        if ((status = yield(&claim->address, races)) == 0) {
            status = lfi_s3_claim_confirm(claim);
        }
    }
    if (status == 0 && *claim->head.data) {
        const struct address displaced = lfi_s3_data_address(&claim->address, claim->head.data);
        lfi_s3_discard(claim->s3, &displaced, NULL);
    }
    return status;
}

int lf_s3_claim(lf_s3 *s3, const char *url, const char *lock, int64_t token)
{
    struct claim claim;
    return lfi_s3_claim(s3, url, lock, token, &claim);
}

int lf_s3_delete(lf_s3 *s3, const char *url, const char *lock, int64_t token)
{
    struct claim claim;
    const int status = lfi_s3_claim(s3, url, lock, token, &claim);
    return status == 0 && *claim.head.data ? lfi_s3_publish(&claim, "", 0) : status;
}

/* The head stays: it names the content, and some servers ignore If-Match on a missing key. */
static int clear_mark(lf_s3 *s3, const struct address *address)
{
    struct head base;
    enum head_condition condition = HEAD_SOUND;
    const int status = lfi_s3_head_get(s3, address, &base, &condition);
    if (condition == HEAD_DAMAGED) {
        *base.changes = '\0';
    } else if (status != 0 || base.token == 0) {
        return status;
    }
    struct head next = {.size = base.size};
    memcpy(next.data, base.data, sizeof next.data);
    return swap(s3, address, &base, &next);
}

int lf_s3_reset(lf_s3 *s3, const char *url)
{
    struct address address;
    int status = lfi_s3_parse_url(url, &address);
    for (int races = 1; status == 0 && (status = clear_mark(s3, &address)) == OVERTAKEN; races++) {
        status = yield(&address, races);
    }
    return status;
}

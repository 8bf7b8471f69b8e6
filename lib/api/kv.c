/* Blocking calls on one key of etcd, or on one prefix. */
#include "api/commit.h"

/* `out` is for a range. */
static int run(lf_client *client, const char *lock, int64_t token, enum etcd_op_kind kind,
               const char *key, struct bytes value, lf_result **out)
{
    struct etcd_op op;
    struct commit commit;
    int code = lfi_make_op(kind, key, value, LF_TXN_BYTES_MAX, &op);
    code = code != 0
               ? code
               : lfi_make_commit(lock, token, (struct steps){.ops = &op, .op_count = 1}, &commit);
    if (code != 0) {
        return code;
    }
    commit.wants_result = out != NULL;
    code = lfi_client_perform(client, &commit.operation);
    if (out) {
        *out = commit.result;
    }
    return code;
}

int lf_kv_get(lf_client *client, const char *lock, int64_t token, const char *key, char **value,
              size_t *size)
{
    lf_result *result = NULL;
    const int code = value
                         ? run(client, lock, token, ETCD_OP_RANGE, key, (struct bytes){0}, &result)
                         : FAIL(LF_EINVAL, "lf_kv_get needs a place for the value");
    if (!result) {
        return code;
    }
    const struct bytes found = result->keys->value;
    const bool exists = found.data != NULL;
    char *copy = exists ? bytes_duplicate(found) : NULL;
    free(result);
    if (!copy) {
        return exists ? FAIL(LF_ENOMEM, "out of memory")
                      : FAIL(LF_ENOTFOUND, "there is no key \"%s\"", key);
    }
    *value = copy;
    if (size) {
        *size = found.size;
    }
    return 0;
}

int lf_kv_put(lf_client *client, const char *lock, int64_t token, const char *key,
              const void *value, size_t size)
{
    return run(client, lock, token, ETCD_OP_PUT, key, (struct bytes){value, size}, NULL);
}

int lf_kv_delete(lf_client *client, const char *lock, int64_t token, const char *key)
{
    return run(client, lock, token, ETCD_OP_DELETE, key, (struct bytes){0}, NULL);
}

static int visit_pages(lf_client *client, struct key_pages *pages, lf_page_fn visit, void *user)
{
    int result = 0;
    while (result == 0 && !pager_done(&pages->pager)) {
        result = lfi_client_perform(client, &pages->operation);
        if (result == 0) {
            result = visit(pages->page, user);
            free(pages->page);
        }
    }
    return result;
}

int lf_kv_list(lf_client *client, const char *lock, int64_t token, const char *prefix,
               lf_page_fn visit, void *user)
{
    int result = visit ? lfi_check_listing(lock, token, prefix)
                       : FAIL(LF_EINVAL, "lf_kv_list needs a function to visit the pages");
    result = result != 0 ? result : lfi_client_retain(client);
    if (result != 0) {
        return result;
    }
    struct key_pages pages = {
        .operation.kind = OPERATION_PAGE, .name = lock ? lock : "", .token = token};
    if (lfi_runtime_init_pages(&pages, prefix) == 0) {
        result = visit_pages(client, &pages, visit, user);
        lfi_runtime_clear_pages(&pages);
    } else {
        result = FAIL(LF_ENOMEM, "out of memory");
    }
    lfi_client_drop(client);
    return result;
}

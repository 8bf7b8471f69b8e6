#include "core/ops/result.h"

static struct etcd_kv key_at(const lf_result *result, size_t index)
{
    return index < lf_result_count(result) ? result->keys[index] : (struct etcd_kv){0};
}

int64_t lf_result_revision(const lf_result *result)
{
    return result ? result->revision : 0;
}

size_t lf_result_count(const lf_result *result)
{
    return result ? result->count : 0;
}

const char *lf_result_key(const lf_result *result, size_t index, size_t *size)
{
    return bytes_lend(key_at(result, index).key, size);
}

const char *lf_result_value(const lf_result *result, size_t index, size_t *size)
{
    return bytes_lend(key_at(result, index).value, size);
}

int64_t lf_result_key_revision(const lf_result *result, size_t index)
{
    return key_at(result, index).mod_revision;
}

void lf_result_free(lf_result *result)
{
    free(result);
}

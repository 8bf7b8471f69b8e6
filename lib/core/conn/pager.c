#include "core/conn/pager.h"

#include "leasefence-error.h"

int lfi_pager_init(struct pager *pager, struct bytes stem, const char *suffix)
{
    const size_t size = stem.size + strlen(suffix);
    char *storage = malloc(2 * (size + 1));
    if (!storage) {
        return LF_ENOMEM;
    }
    bytes_store(storage, stem);
    bytes_store(storage + stem.size, bytes_of(suffix));
    const struct bytes prefix = {storage, size};
    *pager = (struct pager){
        .prefix = prefix,
        .start = {storage, size ? size : 1}, /* no key is empty, so the lowest is a NUL */
        .end = bytes_end_of_prefix(storage + size + 1, prefix),
        .storage = storage,
    };
    return 0;
}

void lfi_pager_rewind(struct pager *pager)
{
    free(pager->resume);
    pager->resume = NULL;
    pager->revision = 0;
}

void lfi_pager_clear(struct pager *pager)
{
    lfi_pager_rewind(pager);
    free(pager->storage);
    pager->storage = NULL;
}

struct etcd_op lfi_pager_next(const struct pager *pager, int64_t limit)
{
    return (struct etcd_op){
        .kind = ETCD_OP_RANGE,
        .key = pager->resume ? (struct bytes){pager->resume, pager->resume_size} : pager->start,
        .range_end = pager->end,
        .limit = limit,
        .revision = pager->revision,
        .keys_only = true,
    };
}

int lfi_pager_advance(struct pager *pager, const struct etcd_op_result *page, int64_t revision)
{
    if (pager->revision == 0) {
        pager->revision = revision;
    }
    free(pager->resume);
    pager->resume = NULL;
    if (!page->more || page->kv_count == 0) {
        return 0;
    }
    /* The key just after the last one is that key and a NUL. */
    const struct bytes last = page->kvs[page->kv_count - 1].key;
    pager->resume = bytes_duplicate(last);
    pager->resume_size = last.size + 1;
    if (!pager->resume) {
        return LF_ENOMEM;
    }
    const size_t skipped = pager->prefix.size;
    char *slash = pager->skips_nested && last.size > skipped
                      ? memchr(pager->resume + skipped, '/', last.size - skipped)
                      : NULL;
    if (slash) {
        *slash = '/' + 1;
        pager->resume_size = (size_t)(slash - pager->resume) + 1;
    }
    return 0;
}

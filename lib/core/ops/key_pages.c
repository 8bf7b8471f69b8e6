#include "core/ops/key_pages.h"

/* etcd limits a page by its keys alone, so each page's size is foretold from the one before. It
 * also walks all the remaining keys for each page, which makes small pages slow. */
#define PAGE_BYTES (INT64_C(1) << 20)
#define PAGE_KEYS_MAX 8192
#define PAGE_GROWTH_MAX 8

int lfi_pages_init(struct key_pages *pages, struct bytes prefix)
{
    pages->limit = SURE_READS_MAX;
    return lfi_pager_init(&pages->pager, prefix, "");
}

void lfi_pages_clear(struct key_pages *pages)
{
    lfi_pager_clear(&pages->pager);
}

static void take_page(struct key_pages *pages, lf_result *page)
{
    const struct etcd_op_result keys = {page->keys, page->count, .more = page->more};
    pages->first = pages->pager.revision == 0;
    if (lfi_pager_advance(&pages->pager, &keys, page->revision) != 0) {
        free(page);
        lfi_operation_fail(&pages->operation, LF_ENOMEM, "out of memory");
        return;
    }
    const int64_t fitting = (int64_t)page->count * PAGE_BYTES / (int64_t)page->size;
    pages->limit = max64(min64(fitting, min64(pages->limit * PAGE_GROWTH_MAX, PAGE_KEYS_MAX)), 1);
    page->revision = pages->pager.revision;
    pages->page = page;
    lfi_operation_succeed(&pages->operation);
}

static void read_done(struct operation *operation, int code, const char *error)
{
    struct key_pages *pages = operation->context;
    if (code == 0) {
        take_page(pages, pages->commit.result);
    } else if (code == LF_ELIMIT) {
        pages->limit = SURE_READS_MAX;
        lfi_page_start(&pages->operation);
    } else if (code == LF_ENOTFOUND) {
        lfi_operation_fail(&pages->operation, LF_ECONFLICT,
                           "etcd has compacted the revision at which \"%.1100s\" was being listed: "
                           "list it again",
                           pages->pager.prefix.data);
    } else {
        lfi_operation_fail(&pages->operation, code, "%s", error);
    }
}

static void interrupt(struct operation *operation, int code, const char *cause, bool patient)
{
    struct operation *read =
        &CONTAINER_OF(operation, struct key_pages, operation)->commit.operation;
    read->interrupt(read, code, cause, patient);
}

void lfi_page_start(struct operation *operation)
{
    struct key_pages *pages = CONTAINER_OF(operation, struct key_pages, operation);
    operation->interrupt = interrupt;
    pages->range = lfi_pager_next(&pages->pager, pages->limit);
    pages->range.keys_only = false;
    pages->commit = (struct commit){
        .operation = {.kind = OPERATION_COMMIT,
                      .timeout = operation->timeout,
                      .done = read_done,
                      .context = pages},
        .name = pages->name,
        .token = pages->token,
        .steps = {.ops = &pages->range, .op_count = 1},
        .wants_result = true,
    };
    lfi_operation_begin(operation->operations, &pages->commit.operation);
    lfi_commit_start(&pages->commit.operation);
}

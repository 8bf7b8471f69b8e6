#include "core/ops/result.h"

/* The keys are walked twice: without a result, to measure them, and then to copy them. */
struct builder {
    lf_result *result;
    size_t count;
    size_t text_size;
    char *text;
};

static void add(struct builder *builder, const struct etcd_kv *kv, bool exists)
{
    if (!builder->result) {
        builder->count++;
        builder->text_size += kv->key.size + kv->value.size + 2;
        return;
    }
    struct etcd_kv *copy = &builder->result->keys[builder->result->count++];
    *copy = exists ? *kv : (struct etcd_kv){0};
    copy->key = bytes_push(&builder->text, kv->key);
    if (exists) {
        copy->value = bytes_push(&builder->text, kv->value);
    }
}

static bool allocate(struct builder *builder, int64_t revision)
{
    const size_t size =
        sizeof(lf_result) + builder->count * sizeof(struct etcd_kv) + builder->text_size;
    builder->result = malloc(size);
    if (builder->result) {
        *builder->result = (lf_result){.revision = revision, .size = size};
        builder->text = (char *)(builder->result->keys + builder->count);
    }
    return builder->result != NULL;
}

static void add_reads(struct builder *builder, const struct etcd_op *ops,
                      const struct etcd_op_result *results, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (ops[i].kind != ETCD_OP_RANGE) {
            continue;
        }
        if (results[i].kv_count == 0 && ops[i].range_end.size == 0) {
            add(builder, &(struct etcd_kv){.key = ops[i].key}, false);
        }
        for (size_t j = 0; j < results[i].kv_count; j++) {
            add(builder, &results[i].kvs[j], true);
        }
        if (builder->result) {
            builder->result->more |= results[i].more;
        }
    }
}

lf_result *lfi_result_of_reads(const struct etcd_op *ops, const struct etcd_op_result *results,
                               size_t count, int64_t revision)
{
    struct builder builder = {0};
    add_reads(&builder, ops, results, count);
    if (allocate(&builder, revision)) {
        add_reads(&builder, ops, results, count);
    }
    return builder.result;
}

static void add_events(struct builder *builder, const struct etcd_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        add(builder, &events[i].kv, !events[i].deleted);
    }
}

lf_result *lfi_result_of_events(const struct etcd_event *events, size_t count)
{
    struct builder builder = {0};
    add_events(&builder, events, count);
    if (allocate(&builder, events->kv.mod_revision)) {
        add_events(&builder, events, count);
    }
    return builder.result;
}

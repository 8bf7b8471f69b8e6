/* What a caller's txn does, apart from its fence. */
#ifndef LF_CORE_OPS_STEPS_H
#define LF_CORE_OPS_STEPS_H

#include "etcd/messages.h"

/* So many of the largest values that etcd takes by default fit in one reply. */
#define SURE_READS_MAX 15

struct steps {
    /* First one for each delete of a range, that no key there has a lease; then the caller's. */
    struct etcd_compare *compares;
    size_t compare_count;
    struct etcd_op *ops;
    size_t op_count;
};

static inline size_t steps_read_count(const struct steps *steps)
{
    size_t count = 0;
    for (size_t i = 0; i < steps->op_count; i++) {
        count += steps->ops[i].kind == ETCD_OP_RANGE;
    }
    return count;
}

static inline bool steps_write(const struct steps *steps)
{
    return steps_read_count(steps) < steps->op_count;
}

/* The room that steps_append needs for the keys and values. */
static inline size_t steps_text_size(const struct steps *steps)
{
    size_t size = 0;
    for (size_t i = 0; i < steps->compare_count; i++) {
        size += steps->compares[i].key.size + steps->compares[i].range_end.size + 2;
    }
    for (size_t i = 0; i < steps->op_count; i++) {
        const struct etcd_op *op = &steps->ops[i];
        size += op->key.size + op->range_end.size + op->value.size + 3;
    }
    return size;
}

/* Adds a deep copy of `from` to the arrays of `to`. The keys and values go to *text, which moves
 * on.
 */
static inline void steps_append(struct steps *to, const struct steps *from, char **text)
{
    for (size_t i = 0; i < from->compare_count; i++) {
        struct etcd_compare *compare = &to->compares[to->compare_count++];
        *compare = from->compares[i];
        compare->key = bytes_push(text, compare->key);
        compare->range_end = bytes_push(text, compare->range_end);
    }
    for (size_t i = 0; i < from->op_count; i++) {
        struct etcd_op *op = &to->ops[to->op_count++];
        *op = from->ops[i];
        op->key = bytes_push(text, op->key);
        op->range_end = bytes_push(text, op->range_end);
        op->value = bytes_push(text, op->value);
    }
}

#endif

#include "util/tree.h"

#include <search.h>

static int compare_keys(const void *left, const void *right)
{
    return bytes_compare(*(const struct bytes *)left, *(const struct bytes *)right);
}

void *lfi_tree_find(const struct tree *tree, struct bytes key)
{
    void *const *node = tfind(&key, &tree->root, compare_keys);
    return node ? *node : NULL;
}

bool lfi_tree_add(struct tree *tree, const struct bytes *item)
{
    return tsearch(item, &tree->root, compare_keys) != NULL;
}

void lfi_tree_remove(struct tree *tree, const struct bytes *item)
{
    tdelete(item, &tree->root, compare_keys);
}

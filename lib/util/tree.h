/* A set of items that each begin with their key, a struct bytes. Zeroed, it is empty. */
#ifndef LF_UTIL_TREE_H
#define LF_UTIL_TREE_H

#include "util/bytes.h"

struct tree {
    void *root;
};

void *lfi_tree_find(const struct tree *tree, struct bytes key);

/* The key must be new. False without memory. */
bool lfi_tree_add(struct tree *tree, const struct bytes *item);
void lfi_tree_remove(struct tree *tree, const struct bytes *item);

#endif

#ifndef FLASH_SALE_WORKER_H
#define FLASH_SALE_WORKER_H

#include <stdbool.h>

#define PRODUCTS 4 /* numbered from 0 */

struct sale {
    const char *conninfo;
    const char *prefix; /* a product's lock is this and then its number */
    bool guarded;
    void (*think)(int product, long item); /* runs between a worker's read and its write */
};

/* Sells each product in turn, from `first` on, until all are gone. False after a failure, which it
 * has reported. */
bool worker_run(const struct sale *sale, int first);

#endif

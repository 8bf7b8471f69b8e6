#ifndef FLASH_SALE_WORKER_H
#define FLASH_SALE_WORKER_H

#include <stdbool.h>

struct sale {
    const char *conninfo;
    const char *lock;
    bool guarded;
    void (*think)(long item); /* runs between a worker's read and its write */
};

/* Sells until the stock is gone. False after a failure, which it has reported. */
bool worker_run(const struct sale *sale);

#endif

#include "etcd/dial_history.h"

#include <string.h>

#define LEAVE_INTERVAL_MS 1000

bool lfi_dial_history_has_failed(const struct dial_history *history,
                                 const struct ip_address *address)
{
    for (size_t i = 0; i < history->failed_count && i < FAILED_ADDRESSES_MAX; i++) {
        if (strcmp(history->failed[i].text, address->text) == 0) {
            return true;
        }
    }
    return false;
}

void lfi_dial_history_add_failure(struct dial_history *history, const struct ip_address *address)
{
    if (!lfi_dial_history_has_failed(history, address)) {
        history->failed[history->failed_count++ % FAILED_ADDRESSES_MAX] = *address;
    }
}

bool lfi_dial_history_may_leave(struct dial_history *history, int64_t now_ms)
{
    if (history->left_ms && now_ms - history->left_ms < LEAVE_INTERVAL_MS) {
        return false;
    }
    history->left_ms = now_ms;
    return true;
}

/* The part's own side of observers; locks.h has the rest. */
#ifndef LF_CORE_LOCK_OBSERVER_H
#define LF_CORE_LOCK_OBSERVER_H

#include "core/lock/locks.h"

bool lfi_observers_use_name(const struct locks *locks, struct bytes name);

#endif

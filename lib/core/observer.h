/* The core's own side of observers; core.h has the rest. */
#ifndef LF_CORE_OBSERVER_H
#define LF_CORE_OBSERVER_H

struct core;

void lfi_observers_close(struct core *core);

#endif

/* systemd's notifications, as sd_notify(3) describes them. */
#ifndef LF_TOOLS_NOTIFY_H
#define LF_TOOLS_NOTIFY_H

#include <stdbool.h>

/* Whether there is a NOTIFY_SOCKET, and it is not meant for a process that started this one. */
bool notify_wanted(void);

/* Never blocks. False if the message was not sent. */
bool notify_send(const char *message);

#endif

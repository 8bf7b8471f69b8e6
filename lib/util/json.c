#include "util/json.h"

#include <errno.h>
#include <pthread.h>

static pthread_mutex_t parser_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_parser(void)
{
    pthread_mutex_lock(&parser_mutex);
}

static void unlock_parser(void)
{
    pthread_mutex_unlock(&parser_mutex);
}

/* A fork waits for the parse in progress, or the child would inherit a mutex that stays locked. */
static void register_fork_handlers(void)
{
    pthread_atfork(lock_parser, unlock_parser, unlock_parser);
}

static bool only_space(const char *from, const char *end)
{
    while (from < end && *from && strchr(" \t\r\n", *from)) {
        from++;
    }
    return from == end;
}

cJSON *lfi_json_parse(struct bytes text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);

    const char *end = NULL;
    lock_parser();
    errno = 0;
    cJSON *root = cJSON_ParseWithLengthOpts(text.data, text.size, &end, false);
    unlock_parser();
    if (root && !only_space(end, text.data + text.size)) {
        cJSON_Delete(root);
        errno = 0;
        return NULL;
    }
    return root;
}

#include "core/ops/operation.h"

#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>

static const char closed_text[] = "the client is closed";

void lfi_operations_init(struct operations *operations, struct conn *conn, struct lease *lease,
                         struct locks *locks, struct timers *timers, int64_t connect_timeout,
                         uint64_t seed)
{
    *operations = (struct operations){.conn = conn,
                                      .lease = lease,
                                      .locks = locks,
                                      .timers = timers,
                                      .connect_timeout = connect_timeout,
                                      .random = seed};
    list_init(&operations->running);
    list_init(&operations->prefix_watches);
}

void lfi_operation_begin(struct operations *operations, struct operation *operation)
{
    operation->operations = operations;
    operation->deadline = time_after(operations->timers, operation->timeout);
    list_init(&operation->link);
    list_append(&operations->running, &operation->link);
}

static void interrupt(struct operation *operation, int code, const char *cause, bool patient)
{
    if (operation->interrupt) {
        operation->interrupt(operation, code, cause, patient);
    } else if (!patient || !retry_in_doubt(&operation->call)) {
        lfi_retry_abort(&operation->call, code, cause);
    }
}

void lfi_operation_cancel(struct operation *operation)
{
    interrupt(operation, LF_ECANCELED, "it was cancelled", false);
}

static void abort_all(struct operations *operations, int code, const char *cause, bool patient)
{
    /* The end of one may end others. */
    struct list untouched;
    list_init(&untouched);
    list_move_all(&untouched, &operations->running);
    for (struct list *link; (link = list_pop(&untouched));) {
        list_append(&operations->running, link);
        interrupt(CONTAINER_OF(link, struct operation, link), code, cause, patient);
    }
}

void lfi_operations_abort(struct operations *operations, int code, const char *cause)
{
    abort_all(operations, code, cause, true);
}

void lfi_operations_close(struct operations *operations, bool patient)
{
    operations->closed = true;
    abort_all(operations, LF_ECANCELED, closed_text, patient);
}

static void take_result(struct retried_call *call, int code, const struct etcd_reply *reply,
                        const char *error)
{
    struct operation *operation = CONTAINER_OF(call, struct operation, call);
    operation->step(operation, code, reply, error);
}

void lfi_operation_send(struct operation *operation, struct etcd_request rpc,
                        enum retry_policy policy, operation_step step)
{
    if (operation->operations->closed) {
        step(operation, LF_ECANCELED, NULL, closed_text);
        return;
    }
    operation->step = step;
    operation->call = (struct retried_call){
        .rpc = rpc, .once = policy == ONCE, .large = policy == LARGE_READ, .done = take_result};
    lfi_retry_start(operation->operations->conn, &operation->call, operation->deadline);
}

void lfi_operation_succeed(struct operation *operation)
{
    list_remove(&operation->link);
    operation->done(operation, 0, NULL);
}

void lfi_operation_fail(struct operation *operation, int code, const char *format, ...)
{
    char error[ERROR_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error, sizeof error, format, arguments);
    va_end(arguments);
    list_remove(&operation->link);
    operation->done(operation, code, error);
}

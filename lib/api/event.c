#include "runtime/event_queue.h"

lf_event_type lf_event_get_type(const lf_event *event)
{
    return event->type;
}

const char *lf_event_name(const lf_event *event)
{
    return event->name;
}

lf_lock *lf_event_lock(const lf_event *event)
{
    return event->handles.lock;
}

lf_election *lf_event_election(const lf_event *event)
{
    return event->handles.election;
}

lf_observer *lf_event_observer(const lf_event *event)
{
    return event->handles.observer;
}

lf_shards *lf_event_shards(const lf_event *event)
{
    return event->handles.shards;
}

int lf_event_shard(const lf_event *event)
{
    return event->handles.shards ? event->handles.shard : -1;
}

int64_t lf_event_token(const lf_event *event)
{
    return event->token;
}

int lf_event_code(const lf_event *event)
{
    return event->code;
}

lf_loss lf_event_loss(const lf_event *event)
{
    return event->loss;
}

const char *lf_loss_text(lf_loss loss)
{
    return lfi_loss_text(loss);
}

int64_t lf_event_remaining_ms(const lf_event *event)
{
    return max64(event->deadline - clock_now(), 0) / MILLISECOND;
}

const lf_result *lf_event_result(const lf_event *event)
{
    return event->result;
}

const char *lf_event_value(const lf_event *event, size_t *size)
{
    const bool has_value = is_report(event->type) && event->text;
    if (size) {
        *size = has_value ? event->text_size : 0;
    }
    return has_value ? event->text : NULL;
}

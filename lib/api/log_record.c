#include "runtime/logger.h"

lf_log_level lf_log_record_level(const lf_log_record *record)
{
    return record->level;
}

const char *lf_log_record_message(const lf_log_record *record)
{
    return record->message;
}

const char *lf_log_record_lock(const lf_log_record *record)
{
    return record->name;
}

int64_t lf_log_record_token(const lf_log_record *record)
{
    return record->token;
}

const char *lf_log_record_holder(const lf_log_record *record)
{
    return record->holder;
}

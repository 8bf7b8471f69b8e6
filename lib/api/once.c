/* Running a job once a period. A lock's record is one key, which lists its latest starts, the last
 * recorded first:
 *
 *   {"leasefence":1,"starts":[{"tick_unix_ms":…,"since_unix_ms":…,"token":"…","host":"…",
 *                              "status":0},…]}
 *
 * Each time is by the clock of the host that started, so their order says nothing. */
#include "leasefence.h"
#include "util/error.h"
#include "util/json.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define RECORD_PREFIX ".leasefence/once/"
#define FORMAT_VERSION 1
#define STARTS_MAX 64
#define WRITE_ATTEMPTS 3

/* A Unix time in seconds has ten digits, from 2001 to 2286. */
#define TEN_DIGITS INT64_C(1000000000)

/* cJSON prints 15 digits exactly. */
#define TIME_MAX_MS INT64_C(999999999999999)

struct once_record {
    lf_client *client;
    const char *lock;
    int64_t token; /* 0 to read without a fence */
    char key[sizeof RECORD_PREFIX + LF_NAME_MAX];
    int64_t revision; /* 0 if there is no such key */
    cJSON *root;      /* owned */
    cJSON *starts;
};

/* -1 if the field is absent or out of range. */
static int64_t number_in(const cJSON *object, const char *field)
{
    const double number = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, field));
    return number >= 0 && number <= (double)TIME_MAX_MS ? (int64_t)number : -1;
}

static const char *text_in(const cJSON *object, const char *field)
{
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, field));
}

static int64_t tick_of(const cJSON *start)
{
    return number_in(start, "tick_unix_ms");
}

static int64_t token_of(const cJSON *start)
{
    return strtoll(text_in(start, "token"), NULL, 10);
}

static bool is_well_formed(const struct once_record *record)
{
    bool good = number_in(record->root, "leasefence") == FORMAT_VERSION &&
                cJSON_IsArray(record->starts) && cJSON_GetArraySize(record->starts) <= STARTS_MAX;
    for (const cJSON *start = good ? record->starts->child : NULL; start; start = start->next) {
        good = good && tick_of(start) >= 0 && number_in(start, "since_unix_ms") >= 0 &&
               number_in(start, "status") <= INT_MAX && text_in(start, "token") &&
               text_in(start, "host");
    }
    return good;
}

static int name_record(struct once_record *record)
{
    const int code = lfi_check_name(record->lock);
    if (code == 0) {
        snprintf(record->key, sizeof record->key, RECORD_PREFIX "%s", record->lock);
    }
    return code;
}

static int explain(const struct once_record *record, int code)
{
    return code == LF_EAUTH
               ? FAIL(code, "%s; the record of runs needs permission on the key \"%s\"",
                      lfi_error_text(), record->key)
               : code;
}

static int parse_record(struct once_record *record, const lf_result *result)
{
    struct bytes text = {0};
    text.data = lf_result_value(result, 0, &text.size);
    record->revision = lf_result_key_revision(result, 0);
    cJSON_Delete(record->root);
    record->root = lfi_json_parse(text.data ? text : bytes_of("{\"leasefence\":1,\"starts\":[]}"));
    if (!record->root && errno == ENOMEM) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    record->starts = cJSON_GetObjectItemCaseSensitive(record->root, "starts");
    return is_well_formed(record)
               ? 0
               : FAIL(LF_ECORRUPT,
                      "the record of runs in the key \"%s\" is damaged, or of a newer format; "
                      "`leasefence once --clear` removes it",
                      record->key);
}

static int read_record(struct once_record *record)
{
    lf_txn *txn = NULL;
    lf_result *result = NULL;
    int code = name_record(record);
    code = code != 0 ? code : lf_txn_new(&txn);
    code = code != 0 ? code : lf_txn_get(txn, record->key);
    code = code != 0
               ? code
               : lf_txn_commit_result(txn, record->client, record->token != 0 ? record->lock : NULL,
                                      record->token, &result);
    code = code != 0 ? code : parse_record(record, result);
    lf_result_free(result);
    lf_txn_free(txn);
    return explain(record, code);
}

/* LF_ECONFLICT if the key has changed since it was read. */
static int write_record(const struct once_record *record)
{
    lf_txn *txn = NULL;
    char *text = cJSON_PrintUnformatted(record->root);
    int code = text ? lf_txn_new(&txn) : FAIL(LF_ENOMEM, "out of memory");
    code = code != 0 ? code : lf_txn_expect(txn, record->key, record->revision);
    code = code != 0 ? code : lf_txn_put(txn, record->key, text, strlen(text));
    code = code != 0 ? code : lf_txn_commit(txn, record->client, record->lock, record->token);
    lf_txn_free(txn);
    cJSON_free(text);
    return explain(record, code);
}

/* How many periods before `tick` the start's own tick was. */
static double periods_before(const cJSON *start, int64_t tick, int64_t period)
{
    return (double)(tick - tick_of(start)) / (double)period;
}

/* The start that has spent this tick, or NULL. One that was recorded before both of the preceding
 * ticks does not count: it came from a clock that was ahead. */
static const cJSON *find_tick(const cJSON *starts, int64_t tick, int64_t period)
{
    int preceding = 0;
    for (const cJSON *start = starts->child; start && preceding < 2; start = start->next) {
        const double age = periods_before(start, tick, period);
        if (age > -0.5 && age < 0.5) {
            return start;
        }
        preceding += age > 0 && age < 2.5;
    }
    return NULL;
}

/* Whether the next tick by the same clock was recorded afterwards. */
static bool is_followed(const cJSON *starts, const cJSON *start, int64_t period)
{
    for (const cJSON *later = starts->child; later != start; later = later->next) {
        const double age = periods_before(start, tick_of(later), period);
        if (age > 0 && age < 1.5) {
            return true;
        }
    }
    return false;
}

/* Drops a start from the older half. It spares the last one of each clock, if it can, so that a
 * host whose clock is wrong displaces only its own. */
static void drop_a_start(cJSON *starts, int64_t period)
{
    int index = STARTS_MAX - 1;
    while (index >= STARTS_MAX / 2 &&
           !is_followed(starts, cJSON_GetArrayItem(starts, index), period)) {
        index--;
    }
    cJSON_DeleteItemFromArray(starts, index >= STARTS_MAX / 2 ? index : STARTS_MAX - 1);
}

static int add_start(const struct once_record *record, int64_t tick, int64_t period)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char token[24];
    snprintf(token, sizeof token, "%" PRId64, record->token);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const int64_t since = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (cJSON_GetArraySize(record->starts) == STARTS_MAX) {
        drop_a_start(record->starts, period);
    }
    cJSON *start = cJSON_CreateObject();
    if (cJSON_AddNumberToObject(start, "tick_unix_ms", (double)tick) &&
        cJSON_AddNumberToObject(start, "since_unix_ms", (double)since) &&
        cJSON_AddStringToObject(start, "token", token) &&
        cJSON_AddStringToObject(start, "host", host) &&
        cJSON_InsertItemInArray(record->starts, 0, start)) {
        return write_record(record);
    }
    cJSON_Delete(start);
    return FAIL(LF_ENOMEM, "out of memory");
}

static int refuse_tick(const char *lock, const cJSON *start)
{
    const time_t seconds = (time_t)(number_in(start, "since_unix_ms") / 1000);
    char when[32];
    strftime(when, sizeof when, "%FT%TZ", gmtime_r(&seconds, &(struct tm){0}));
    return FAIL(LF_EBUSY, "\"%s\" has had its run for this period: %.64s started it at %s", lock,
                text_in(start, "host"), when);
}

int lf_once_begin(lf_client *client, const char *lock, int64_t token, int64_t period_ms,
                  int64_t tick_unix_ms)
{
    int code = lfi_check_token(lock, token);
    if (code != 0) {
        return code;
    }
    if (period_ms < 1 || tick_unix_ms < 0 || tick_unix_ms > TIME_MAX_MS) {
        return FAIL(LF_EINVAL, "the period must be above 0, and the tick a Unix time in ms");
    }
    if (tick_unix_ms >= TEN_DIGITS && tick_unix_ms < 10 * TEN_DIGITS) {
        return FAIL(LF_EINVAL, "the tick looks like a Unix time in seconds; give it in ms");
    }
    struct once_record record = {.client = client, .lock = lock, .token = token};
    bool in_doubt = false;
    /* A write of unknown outcome can be tried again, since its compare lets only one of them in. */
    for (int attempt = 0; attempt < WRITE_ATTEMPTS; attempt++) {
        code = read_record(&record);
        if (code != 0) {
            break;
        }
        const cJSON *start = find_tick(record.starts, tick_unix_ms, period_ms);
        if (start) {
            code = in_doubt && token_of(start) == token ? 0 : refuse_tick(lock, start);
            break;
        }
        code = add_start(&record, tick_unix_ms, period_ms);
        if (code != LF_EUNKNOWN && code != LF_ECONFLICT) {
            break;
        }
        in_doubt = in_doubt || code == LF_EUNKNOWN;
    }
    cJSON_Delete(record.root);
    return in_doubt && code == LF_EUNAVAILABLE
               ? FAIL(LF_EUNKNOWN, "the start may or may not be recorded: %s", lfi_error_text())
               : code;
}

static int set_status(const struct once_record *record, int status)
{
    cJSON *start = record->starts->child;
    if (!start || token_of(start) != record->token) {
        return FAIL(LF_ENOTFOUND, "no run of \"%s\" is recorded for token %" PRId64, record->lock,
                    record->token);
    }
    cJSON_DeleteItemFromObjectCaseSensitive(start, "status");
    return cJSON_AddNumberToObject(start, "status", status) ? write_record(record)
                                                            : FAIL(LF_ENOMEM, "out of memory");
}

int lf_once_end(lf_client *client, const char *lock, int64_t token, int status)
{
    struct once_record record = {.client = client, .lock = lock, .token = token};
    int code = status >= 0 ? lfi_check_token(lock, token)
                           : FAIL(LF_EINVAL, "the status of a run must be 0 or more");
    code = code != 0 ? code : read_record(&record);
    code = code != 0 ? code : set_status(&record, status);
    cJSON_Delete(record.root);
    return code;
}

static int hand_out_start(const cJSON *start, int64_t *since_unix_ms, int64_t *token, char **host,
                          int *status)
{
    if (host) {
        char *copy = strdup(text_in(start, "host"));
        if (!copy) {
            return FAIL(LF_ENOMEM, "out of memory");
        }
        *host = copy;
    }
    if (since_unix_ms) {
        *since_unix_ms = number_in(start, "since_unix_ms");
    }
    if (token) {
        *token = token_of(start);
    }
    if (status) {
        *status = (int)number_in(start, "status");
    }
    return 0;
}

int lf_once_last(lf_client *client, const char *lock, int64_t *since_unix_ms, int64_t *token,
                 char **host, int *status)
{
    struct once_record record = {.client = client, .lock = lock};
    int code = read_record(&record);
    if (code == 0) {
        code = record.starts->child
                   ? hand_out_start(record.starts->child, since_unix_ms, token, host, status)
                   : FAIL(LF_ENOTFOUND, "no run of \"%s\" is recorded", lock);
    }
    cJSON_Delete(record.root);
    return code;
}

int lf_once_clear(lf_client *client, const char *lock, int64_t token)
{
    struct once_record record = {.lock = lock};
    const int code = name_record(&record);
    return code != 0 ? code : explain(&record, lf_kv_delete(client, lock, token, record.key));
}

#include "columns.h"
#include "escape.h"
#include "queue.h"
#include "report.h"
#include "settings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define WATCH_PERIOD_S 1
#define TIME_TEXT_MAX 32
#define WHO_TEXT_MAX (HOLDER_TEXT_MAX + LF_NAME_MAX + 32)
#define CLEAR_SCREEN "\033[H\033[J"

/* Why a visitor ends a listing. */
enum {
    SCREEN_FULL = 1,
    CANNOT_WRITE
};

enum {
    FLAG_JSON,
    FLAG_WATCH
};

struct table_listing {
    struct columns table;
    size_t rows_left;
};

struct json_listing {
    size_t locks;
    size_t holders;

    /* The present queue's waiters, which may stand between its holders. */
    FILE *waiters;
    char *waiters_text;
    size_t waiters_size;
};

/* Passes requests on to `visit`, except those of one lock. */
struct filtered_listing {
    const char *skipped_name;
    lf_request_fn visit;
    void *user;
};

static int visit_unless_skipped(const lf_request *request, void *user)
{
    const struct filtered_listing *listing = user;
    return strcmp(lf_request_name(request), listing->skipped_name) == 0
               ? 0
               : listing->visit(request, listing->user);
}

/* lf_list takes stray keys without any request for ordinary data. But the prefix may be a lock's
 * whole name, and then its stray keys are what the user is looking for. */
static int list_locks(lf_client *client, const char *prefix, lf_request_fn visit, void *user)
{
    const bool is_name = *prefix && strlen(prefix) <= LF_NAME_MAX;
    const int code = is_name ? lf_list_lock(client, prefix, visit, user) : 0;
    struct filtered_listing others = {.skipped_name = prefix, .visit = visit, .user = user};
    return code != 0 ? code : lf_list(client, prefix, visit_unless_skipped, &others);
}

static const char *mode_name(const lf_request *request)
{
    switch (lf_request_mode(request)) {
    case LF_MODE_SHARED:
        return "shared";
    case LF_MODE_COUNTED:
        return "counted";
    default:
        return "exclusive";
    }
}

static const char *state_name(const lf_request *request)
{
    if (lf_request_stray(request)) {
        return "stray";
    }
    return lf_request_holds(request) ? "holds" : "waits";
}

/* False if the request does not tell when it was made. */
static bool format_since(const lf_request *request, char out[TIME_TEXT_MAX])
{
    const time_t seconds = (time_t)(lf_request_since_unix_ms(request) / 1000);
    struct tm parts;
    return seconds > 0 && gmtime_r(&seconds, &parts) &&
           strftime(out, TIME_TEXT_MAX, "%FT%TZ", &parts) > 0;
}

/* The seconds since a holder asked, or -1. The grant itself writes nothing, so has no time. */
static int64_t held_at_most_s(const lf_request *request)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const int64_t since_ms = lf_request_since_unix_ms(request);
    const int64_t age_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000 - since_ms;
    return lf_request_holds(request) && since_ms > 0 ? MAX(age_ms, 0) / 1000 + 1 : -1;
}

static void describe_with_note(const lf_request *request, char out[WHO_TEXT_MAX])
{
    queue_describe(request, out);
    char *note = strchr(out, '\0');
    const size_t room = WHO_TEXT_MAX - (size_t)(note - out);
    const int64_t held_s = held_at_most_s(request);
    if (lf_request_waits_for(request)) {
        snprintf(note, room, " (waits for %s)", lf_request_waits_for(request));
    } else if (held_s >= 3600) {
        snprintf(note, room, " (held up to %" PRId64 "h%02dm)", held_s / 3600,
                 (int)(held_s / 60 % 60));
    } else if (held_s >= 60) {
        snprintf(note, room, " (held up to %dm%02ds)", (int)held_s / 60, (int)held_s % 60);
    } else if (held_s >= 0) {
        snprintf(note, room, " (held up to %ds)", (int)held_s);
    }
}

static int add_row(const lf_request *request, void *user)
{
    struct table_listing *listing = user;
    if (listing->rows_left-- == 0) {
        return SCREEN_FULL;
    }
    const bool holds = lf_request_holds(request);
    char mode[32];
    char token[32] = "-";
    char lease[32] = "-";
    char since[TIME_TEXT_MAX];
    char who[WHO_TEXT_MAX];
    snprintf(mode, sizeof mode, "%s/%d", mode_name(request), lf_request_permits(request));
    if (holds || lf_request_stray(request)) {
        snprintf(token, sizeof token, "%" PRId64, lf_request_revision(request));
    }
    if (lf_request_lease_remaining_s(request) >= 0) {
        snprintf(lease, sizeof lease, "%" PRId64 "s", lf_request_lease_remaining_s(request));
    }
    describe_with_note(request, who);
    const char *const cells[COLUMN_COUNT] = {
        lf_request_name(request),
        state_name(request),
        lf_request_mode(request) == LF_MODE_COUNTED ? mode : mode_name(request),
        token,
        lease,
        format_since(request, since) ? since : "-",
        who,
    };
    return columns_add(&listing->table, cells) && !ferror(listing->table.out) ? 0 : CANNOT_WRITE;
}

static int list_table(lf_client *client, const char *prefix, FILE *out, size_t rows)
{
    static const char *const headings[COLUMN_COUNT] = {"LOCK",  "STATE", "MODE", "TOKEN",
                                                       "LEASE", "SINCE", "WHO"};
    struct table_listing listing = {.table.out = out, .rows_left = rows};
    const int code = columns_add(&listing.table, headings)
                         ? list_locks(client, prefix, add_row, &listing)
                         : CANNOT_WRITE;
    columns_flush(&listing.table);
    if (code == SCREEN_FULL) {
        fputs("... and more: give a longer prefix\n", out);
        return 0;
    }
    return code;
}

static void print_json_field(FILE *out, const char *key, const char *text)
{
    fputc(',', out);
    print_json_text(out, key, text, strlen(text));
}

/* 64-bit numbers are strings, because many readers of JSON round numbers above 2^53. */
static void print_json_request(FILE *out, const lf_request *request)
{
    const int64_t lease = lf_request_lease(request);
    fprintf(out,
            "{\"token\":\"%" PRId64 "\",\"mode\":\"%s\",\"lease\":\"%" PRId64
            "\",\"lease_hex\":\"%" PRIx64 "\"",
            lf_request_revision(request), mode_name(request), lease, (uint64_t)lease);
    if (lf_request_lease_remaining_s(request) >= 0) {
        fprintf(out, ",\"lease_remaining_s\":%" PRId64, lf_request_lease_remaining_s(request));
    }
    if (lf_request_mode(request) == LF_MODE_COUNTED) {
        fprintf(out, ",\"permits\":%d", lf_request_permits(request));
    }
    if (lf_request_stray(request)) {
        size_t size = 0;
        const char *key = lf_request_key(request, &size);
        fputs(",\"stray\":true,", out);
        print_json_text(out, "key", key, size);
    } else if (lf_request_host(request)) {
        print_json_field(out, "host", lf_request_host(request));
        fprintf(out, ",\"pid\":%" PRId64, lf_request_pid(request));
        print_json_field(out, "label", lf_request_label(request) ? lf_request_label(request) : "");
    } else {
        size_t size = 0;
        const char *value = lf_request_value(request, &size);
        fputc(',', out);
        print_json_text(out, "value", value, size);
    }
    char since[TIME_TEXT_MAX];
    if (format_since(request, since)) {
        print_json_field(out, "since", since);
    }
    if (held_at_most_s(request) >= 0) {
        fprintf(out, ",\"held_at_most_s\":%" PRId64, held_at_most_s(request));
    }
    if (lf_request_waits_for(request)) {
        print_json_field(out, "waits_for", lf_request_waits_for(request));
    }
    if (queue_is_candidate(request)) {
        fputs(",\"candidate\":true", out);
    }
    fputc('}', out);
}

static int add_json(const lf_request *request, void *user)
{
    struct json_listing *listing = user;
    const size_t position = lf_request_position(request);
    if (position == 0) {
        const char *name = lf_request_name(request);
        fputs(listing->locks++ ? ",{" : "{", stdout);
        print_json_text(stdout, "name", name, strlen(name));
        fputs(",\"holders\":[", stdout);
        listing->holders = 0;
        if (fseek(listing->waiters, 0, SEEK_SET) != 0) {
            return CANNOT_WRITE;
        }
    }
    const bool holds = lf_request_holds(request);
    FILE *out = holds ? stdout : listing->waiters;
    fputs((holds ? listing->holders : position - listing->holders) > 0 ? "," : "", out);
    listing->holders += holds;
    print_json_request(out, request);
    if (position + 1 == lf_request_queue_length(request)) {
        if (fflush(listing->waiters) != 0 || ferror(listing->waiters)) {
            return CANNOT_WRITE;
        }
        fputs("],\"waiters\":[", stdout);
        fwrite(listing->waiters_text, 1, listing->waiters_size, stdout);
        fputs("]}", stdout);
    }
    return ferror(stdout) ? CANNOT_WRITE : 0;
}

/* A listing that fails lacks its end, so that no reader takes it for the whole. */
static int list_json(lf_client *client, const char *prefix)
{
    struct json_listing listing = {0};
    listing.waiters = open_memstream(&listing.waiters_text, &listing.waiters_size);
    if (!listing.waiters) {
        return CANNOT_WRITE;
    }
    fputs("{\"locks\":[", stdout);
    const int code = list_locks(client, prefix, add_json, &listing);
    fputs(code == 0 ? "]}\n" : "\n", stdout);
    fclose(listing.waiters);
    free(listing.waiters_text);
    return code;
}

/* The frame is made first and written at once, so that the screen does not flicker. */
static int redraw(lf_client *client, const char *prefix)
{
    struct winsize screen = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
    const size_t rows = screen.ws_row > 3 ? screen.ws_row - 3U : 21;
    char *frame = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&frame, &size);
    if (!out) {
        return CANNOT_WRITE;
    }
    const int code = list_table(client, prefix, out, rows);
    if (fclose(out) == 0) {
        printf(CLEAR_SCREEN "%s", frame);
    }
    free(frame);
    return code;
}

static int show(const struct invocation *call, lf_client *client)
{
    const char *prefix = call->operand_count ? call->operands[0] : "";
    int code = 0;
    if (call->flags[FLAG_JSON]) {
        code = list_json(client, prefix);
    } else if (call->flags[FLAG_WATCH] && isatty(STDOUT_FILENO)) {
        code = redraw(client, prefix);
    } else {
        code = list_table(client, prefix, stdout, SIZE_MAX);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        return STATUS_IO;
    }
    return code == CANNOT_WRITE ? fail(STATUS_SYSTEM, "out of memory") : checked(code);
}

static int run(const struct invocation *call)
{
    lf_client *client = NULL;
    int status =
        call->flags[FLAG_WATCH] ? settings_start(call, &client) : settings_connect(call, &client);
    if (status != 0) {
        return status;
    }
    status = show(call, client);
    while (call->flags[FLAG_WATCH] && (status == 0 || status == STATUS_UNAVAILABLE)) {
        sleep(WATCH_PERIOD_S);
        status = show(call, client);
    }
    lf_client_close(client);
    return status;
}

const struct command command_status = {
    .name = "status",
    .synopsis = "[--json] [--watch] [PREFIX]",
    .summary = "list locks, with their holders and queues",
    .description = "Lists the locks and elections whose names start with PREFIX: a row for each\n"
                   "holder, then one for each waiter, in order of arrival. A stray key is data\n"
                   "directly under NAME/, which blocks that lock.",
    .flags = {[FLAG_JSON] = {"json", 0, NULL, "print one line of JSON"},
              [FLAG_WATCH] = {"watch", 0, NULL, "list again every second"}},
    .operands_max = 1,
    .uses_etcd = true,
    .run = run,
};

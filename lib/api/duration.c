/* Durations as people write them. Integer arithmetic keeps them exact, and free of the locale. */
#include "leasefence.h"
#include "util/error.h"

#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define HOUR_MS INT64_C(3600000)
#define DURATION_MAX_HOURS 8760
#define DURATION_MAX_MS (DURATION_MAX_HOURS * HOUR_MS)
#define FRACTION_SCALE INT64_C(1000000000)

struct number {
    int64_t whole;    /* stops growing once it is past every limit */
    int64_t fraction; /* in parts of FRACTION_SCALE */
};

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, BLANKS);
}

static bool read_number(const char **text, struct number *out)
{
    const char *at = *text;
    size_t digits = 0;
    *out = (struct number){0};
    for (; *at >= '0' && *at <= '9'; at++, digits++) {
        if (out->whole <= DURATION_MAX_MS) {
            out->whole = out->whole * 10 + (*at - '0');
        }
    }
    if (*at == '.') {
        int64_t place = FRACTION_SCALE;
        for (at++; *at >= '0' && *at <= '9'; at++, digits++) {
            place /= 10;
            out->fraction += place * (*at - '0');
        }
    }
    *text = skip_blanks(at);
    return digits > 0;
}

/* The unit's length in milliseconds, or 0 if none stands here. */
static int64_t read_unit(const char **text)
{
    static const struct {
        const char *names[6];
        int64_t ms;
    } units[] = {
        {{"ms", "msec", "msecs", "millisecond", "milliseconds"}, 1},
        {{"s", "sec", "secs", "second", "seconds"}, 1000},
        {{"m", "min", "mins", "minute", "minutes"}, 60000},
        {{"h", "hr", "hrs", "hour", "hours"}, HOUR_MS},
        {{"d", "day", "days"}, 24 * HOUR_MS},
        {{"w", "week", "weeks"}, 168 * HOUR_MS},
    };
    const size_t size = strcspn(*text, "0123456789." BLANKS);
    /* To systemd and others, M is a month. */
    if (size == 1 && **text == 'M') {
        return 0;
    }
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        for (const char *const *name = units[i].names; *name; name++) {
            if (strlen(*name) == size && strncasecmp(*text, *name, size) == 0) {
                *text = skip_blanks(*text + size);
                return units[i].ms;
            }
        }
    }
    return 0;
}

int lf_parse_duration(const char *text, int64_t *out_ms)
{
    if (!text || !out_ms) {
        return FAIL(LF_EINVAL, "lf_parse_duration needs a text and a place for the result");
    }
    const char *const start = skip_blanks(text);
    const char *at = start;
    int64_t total_ms = 0;
    do {
        const bool first = at == start;
        struct number number;
        const bool numeric = read_number(&at, &number);
        const int64_t unit_ms = first && !*at ? 1000 : read_unit(&at);
        if (!numeric || unit_ms == 0) {
            return FAIL(LF_EINVAL,
                        "\"%.64s\" is not a duration: write 500ms, 10s, 2m, 1h, 1d, 1m30s or bare "
                        "seconds",
                        text);
        }
        /* Rounded up, so that a short wait does not turn into none. */
        total_ms += (number.whole > DURATION_MAX_MS / unit_ms ? DURATION_MAX_MS + 1
                                                              : number.whole * unit_ms) +
                    (number.fraction * unit_ms + FRACTION_SCALE - 1) / FRACTION_SCALE;
        if (total_ms > DURATION_MAX_MS) {
            return FAIL(LF_EINVAL, "the duration \"%.64s\" is too long: the limit is %dh", text,
                        DURATION_MAX_HOURS);
        }
    } while (*at);
    *out_ms = total_ms;
    return 0;
}

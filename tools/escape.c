#include "escape.h"

#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define UNICODE_MAX 0x10FFFF

struct character {
    wchar_t code;
    size_t size;
    bool valid;
    int width; /* -1 if it must be escaped */
};

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static bool reorders_line(wchar_t code)
{
    return code == 0x061C || code == 0x200E || code == 0x200F ||
           (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

static struct character decode(const char *data, size_t size)
{
    const unsigned char first = (unsigned char)*data;
    if (first < 0x80) {
        return (struct character){first, 1, true, first < ' ' || first == 0x7F ? -1 : 1};
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t previous = uselocale(utf8);
    struct character found = {.size = 1, .width = -1};
    wchar_t code = 0;
    const size_t used = mbrtowc(&code, data, size, &(mbstate_t){0});
    if (used <= size && code <= UNICODE_MAX) {
        found = (struct character){code, used, true, reorders_line(code) ? -1 : wcwidth(code)};
    }
    uselocale(previous);
    return found;
}

static void print_hex(FILE *out, const char *lead, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        fprintf(out, "%s%02x", lead, (unsigned char)data[i]);
    }
}

void print_escaped(FILE *out, const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        const struct character next = decode(data + at, size - at);
        if (next.width < 0) {
            print_hex(out, "\\x", data + at, next.size);
        } else {
            fwrite(data + at, 1, next.size, out);
        }
        at += next.size;
    }
}

char *escape_for_terminal(const char *data, size_t size)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (out) {
        print_escaped(out, data, size);
        fclose(out);
    }
    return text;
}

size_t display_width(const char *escaped)
{
    const size_t size = strlen(escaped);
    size_t width = 0;
    for (size_t at = 0; at < size;) {
        const struct character next = decode(escaped + at, size - at);
        width += next.width > 0 ? (size_t)next.width : 0;
        at += next.size;
    }
    return width;
}

void print_json_text(FILE *out, const char *key, const char *data, size_t size)
{
    bool exact = true;
    fprintf(out, "\"%s\":\"", key);
    for (size_t at = 0; at < size;) {
        const struct character next = decode(data + at, size - at);
        if (!next.valid) {
            fputs("\\ufffd", out);
            exact = false;
        } else if (next.code == '"' || next.code == '\\') {
            fprintf(out, "\\%c", data[at]);
        } else if (next.width < 0 && next.code <= 0xFFFF) {
            fprintf(out, "\\u%04x", (unsigned)next.code);
        } else {
            fwrite(data + at, 1, next.size, out);
        }
        at += next.size;
    }
    if (!exact) {
        fprintf(out, "\",\"%s_hex\":\"", key);
        print_hex(out, "", data, size);
    }
    fputc('"', out);
}

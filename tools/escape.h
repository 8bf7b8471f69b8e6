/* Makes arbitrary bytes safe to show. Text is taken as UTF-8, whatever the locale. */
#ifndef LF_TOOLS_ESCAPE_H
#define LF_TOOLS_ESCAPE_H

#include <stdbool.h>
#include <stdio.h>

/* Controls, characters that reorder a line, and invalid bytes become \xNN. */
void print_escaped(FILE *out, const char *data, size_t size);

/* The same as a string for the caller to free, or NULL. */
char *escape_for_terminal(const char *data, size_t size);

/* The columns that an escaped string takes. */
size_t display_width(const char *escaped);

/* Writes "key":"text". Invalid bytes become U+FFFD, and "key_hex" then follows with all bytes. */
void print_json_text(FILE *out, const char *key, const char *data, size_t size);

#endif

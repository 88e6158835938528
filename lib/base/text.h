/* text.h: numbers as people read them, and other people's text made safe to show. */
#pragma once
#include "base/buffer.h"

#include <stdarg.h>
#include <string.h>

/* Returned by value, so that several can stand in one printf. */
struct short_text {
    char text[48];
};

/* "12.8 MB", in powers of 1000. `sign` adds "+" to a positive figure. */
struct short_text text_bytes(int64_t bytes, bool sign);
/* "24,188" */
struct short_text text_count(int64_t count, bool sign);
/* "250 ms", "60 s", "5.5 min" */
struct short_text text_duration(double ms);

static inline bool text_starts(const char *text, const char *prefix) {
    return !*prefix || (*text == *prefix && !strncmp(text, prefix, strlen(prefix)));
}

bool text_ends(const char *text, const char *suffix);
/* Either may be NULL. */
bool text_same(const char *a, const char *b);
/* `globs` ends with NULL. */
bool text_matches_any(const char *text, const char *const *globs);
const char *text_basename(const char *path);
/* A copy that is not empty, and is safe as a part of a file's name. */
void text_make_file_name(const char *text, char *name, size_t size);
static inline const char *text_plural(int64_t count) {
    return count == 1 || count == -1 ? "" : "s";
}

/* The length of the valid UTF-8 character at `text`, or 0. */
size_t text_decode(const char *text, uint32_t *code);
/* Appends a character as UTF-8. */
void text_add_character(struct buffer *out, uint32_t code);
/* Appends `text` with control codes and invalid UTF-8 spelled out, as in \n and \x1b. */
void text_add_safe(struct buffer *out, const char *text);
/* Formats a text and makes it safe as text_add_safe does. It is first cut as by vsnprintf with that
 * `size`. The caller frees the result. */
__attribute__((format(printf, 2, 0))) struct buffer
text_format_safe(size_t size, const char *format, va_list args);
/* Appends `text` as a JSON string, which is also safe inside an HTML script element. */
void text_add_json(struct buffer *out, const char *text);
/* The columns that safe text takes on a terminal. */
size_t text_width(const char *text);
/* How many of its bytes fit in `columns`. */
size_t text_fit(const char *text, size_t columns);

static inline const char *text_or(const char *text, const char *otherwise) {
    return text ? text : otherwise;
}

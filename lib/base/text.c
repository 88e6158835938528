#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static const char *sign_of(int64_t value, bool sign) {
    if (value < 0)
        return "-";
    return sign && value ? "+" : "";
}

struct short_text text_bytes(int64_t bytes, bool sign) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double size = fabs((double)bytes);
    size_t unit = 0;
    for (; size >= 999.95; unit++) /* which would print as 1000.0 */
        size /= 1000;
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%s%.*f %s", sign_of(bytes, sign), unit > 0, size,
             units[unit]);
    return out;
}

struct short_text text_count(int64_t count, bool sign) {
    char digits[24];
    int length =
        snprintf(digits, sizeof digits, "%" PRIu64, count < 0 ? -(uint64_t)count : (uint64_t)count);
    struct short_text out;
    char *at = stpcpy(out.text, sign_of(count, sign));
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    *at = 0;
    return out;
}

struct short_text text_duration(double ms) {
    static const struct {
        double from_ms, unit_ms;
        const char *name;
    } units[] = {
        {.from_ms = 2 * 86400e3, .unit_ms = 86400e3, .name = "d"},
        {.from_ms = 2 * 3600e3, .unit_ms = 3600e3, .name = "h"},
        {.from_ms = 2 * 60e3, .unit_ms = 60e3, .name = "min"},
        {.from_ms = 1e3, .unit_ms = 1e3, .name = "s"},
        {.from_ms = 0, .unit_ms = 1, .name = "ms"},
    };
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && fabs(ms) < units[unit].from_ms)
        unit++;
    double value = ms / units[unit].unit_ms;
    bool has_decimal = fabs(value) < 9.95 && units[unit].from_ms > 0;
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", has_decimal, value, units[unit].name);
    return out;
}

bool text_ends(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && !strcmp(text + length - tail, suffix);
}

bool text_same(const char *a, const char *b) {
    return a == b || (a && b && !strcmp(a, b));
}

void text_make_file_name(const char *text, char *name, size_t size) {
    snprintf(name, size, "%s", *text ? text : "unnamed");
    for (char *at = name; *at; at++)
        if (*at & 0x80 || (!isalnum((unsigned char)*at) && !strchr("._+-", *at)))
            *at = '_';
}

bool text_matches_any(const char *text, const char *const *globs) {
    for (; *globs; globs++)
        if ((**globs == *text || strchr("*?[", **globs)) && !fnmatch(*globs, text, 0))
            return true;
    return false;
}

const char *text_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Of the UTF-8 character that starts with this byte, which is not ASCII; 0 if none can. */
static size_t length_by_lead(uint8_t lead) {
    if (lead < 0xc0 || lead > 0xf4)
        return 0;
    if (lead >= 0xf0)
        return 4;
    if (lead >= 0xe0)
        return 3;
    return 2;
}

size_t text_decode(const char *text, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = length_by_lead(bytes[0]);
    if (!length)
        return 0;
    *code &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code < 0xe000;
    if (*code < smallest[length] || *code > 0x10ffff || surrogate)
        return 0;
    return length;
}

/* Terminals act on these, or break or reorder the line at them. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_add_safe(struct buffer *out, const char *text) {
    while (*text) {
        size_t length = 0;
        while (text[length] >= ' ' && text[length] <= '~')
            length++;
        uint32_t code = ' ';
        if (!length)
            length = text_decode(text, &code);
        if (length && !is_control(code)) {
            buffer_add(out, text, length);
            text += length;
        } else if (*text == '\n' || *text == '\t') {
            buffer_add_text(out, *text == '\n' ? "\\n" : "\\t");
            text++;
        } else {
            buffer_printf(out, "\\x%02x", (uint8_t)*text++);
        }
    }
}

struct buffer text_format_safe(size_t size, const char *format, va_list args) {
    char *text = must_realloc(NULL, size, 1);
    vsnprintf(text, size, format, args);
    struct buffer safe = {0};
    text_add_safe(&safe, text);
    free(text);
    return safe;
}

void text_add_json(struct buffer *out, const char *text) {
    buffer_add_byte(out, '"');
    while (*text) {
        uint32_t code;
        size_t length = text_decode(text, &code);
        if (!length)
            buffer_add_text(out, "\\ufffd");
        else if (code == '"' || code == '\\')
            buffer_printf(out, "\\%c", (int)code);
        else if (is_control(code) || (code == '<' && text[1] && strchr("/!sS", text[1])))
            buffer_printf(out, "\\u%04x", code);
        else
            buffer_add(out, text, length);
        text += MAX(length, 1);
    }
    buffer_add_byte(out, '"');
}

/* East Asian scripts and emoji take two columns. wcwidth would depend on the locale. */
static size_t columns_of(uint32_t code) {
    bool wide = (code >= 0x1100 && code < 0x1160) || (code >= 0x2e80 && code < 0xd7a4) ||
                (code >= 0xf900 && code < 0xfb00) || (code >= 0xff00 && code < 0xff61) ||
                code >= 0x1f300;
    return wide ? 2 : 1;
}

static size_t measure(const char *text, size_t limit, size_t *columns) {
    size_t at = 0;
    for (*columns = 0; text[at];) {
        uint32_t code;
        size_t length = text_decode(text + at, &code);
        if (*columns + columns_of(code) > limit)
            break;
        *columns += columns_of(code);
        at += MAX(length, 1);
    }
    return at;
}

size_t text_width(const char *text) {
    size_t columns;
    measure(text, SIZE_MAX, &columns);
    return columns;
}

size_t text_fit(const char *text, size_t columns) {
    size_t used;
    return measure(text, columns, &used);
}

void text_add_character(struct buffer *out, uint32_t code) {
    unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_add_byte(out, (int)(more ? 0xff80 >> more | code >> 6 * more : code));
    while (more--)
        buffer_add_byte(out, (int)(0x80 | (code >> 6 * more & 63)));
}

/* The formats of the line tables are in CPython's Objects/lnotab_notes.txt and, from 3.11 on,
 * InternalDocs/code_objects.md. */
#include "preload/runtimes/python/lines.h"

#include "preload/runtimes/python/runtime.h"

#include <string.h>

enum { UNIT_BYTES = 2, NO_LINE = 0 };

/* How many bytes of instructions an entry of a line table covers, and how it changes the line. */
struct entry {
    long table_bytes, code_bytes, line_change;
    bool has_line;
};

/* Six bits to a byte, lowest first, with the sign in the lowest bit. */
static long signed_varint(const uint8_t *at, const uint8_t *end) {
    unsigned long value = 0;
    for (unsigned shift = 0; at < end && shift < 36; shift += 6) {
        value |= (unsigned long)(*at & 63) << shift;
        if (!(*at++ & 64))
            break;
    }
    return value & 1 ? -(long)(value >> 1) : (long)(value >> 1);
}

/* 3.9's pairs say where a line starts, so its entries are read one byte out of step: one pair's
 * change of line, then the next pair's length. The last line runs to the end of the code. */
static struct entry read_entry_3_9(const uint8_t *at, const uint8_t *end, bool is_first) {
    struct entry entry = {.table_bytes = 1, .code_bytes = INT32_MAX, .has_line = true};
    if (!is_first) {
        entry.line_change = (long)(int8_t)*at++;
        entry.table_bytes++;
    }
    if (at < end)
        entry.code_bytes = *at;
    return entry;
}

static struct entry read_entry_3_10(const uint8_t *at) {
    enum { NO_LOCATION = -128 };
    int8_t change = (int8_t)at[1]; /* a bytes object ends with a NUL */
    if (change == NO_LOCATION)
        return (struct entry){.table_bytes = 2, .code_bytes = at[0]};
    return (struct entry){
        .table_bytes = 2, .code_bytes = at[0], .line_change = change, .has_line = true};
}

/* An entry's first byte has STARTS_ENTRY, four bits of form, and three for its units less one. */
static struct entry read_entry_from_3_11(const uint8_t *at, const uint8_t *end) {
    enum { ONE_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15, STARTS_ENTRY = 128 };
    unsigned form = *at >> 3 & 15;
    struct entry entry = {.table_bytes = 1,
                          .code_bytes = ((*at & 7) + 1L) * UNIT_BYTES,
                          .has_line = form != NO_LOCATION};
    if (form >= ONE_LINE && form < NO_COLUMNS)
        entry.line_change = form - ONE_LINE;
    else if (form >= NO_COLUMNS && form != NO_LOCATION)
        entry.line_change = signed_varint(at + 1, end);
    while (at + entry.table_bytes < end && !(at[entry.table_bytes] & STARTS_ENTRY))
        entry.table_bytes++;
    return entry;
}

static struct entry read_entry(const uint8_t *at, const uint8_t *end, bool is_first) {
    if (LIKELY(python.layout.minor >= 11))
        return read_entry_from_3_11(at, end);
    if (python.layout.minor == 10)
        return read_entry_3_10(at);
    return read_entry_3_9(at, end, is_first);
}

static long line_at(struct line_cursor *cursor, const void *code, long offset) {
    const struct python_layout *layout = &python.layout;
    uint32_t deaths = *python_deaths_at((uintptr_t)code);
    if (cursor->code != code || cursor->deaths != deaths || cursor->offset > offset)
        *cursor = (struct line_cursor){.code = code,
                                       .deaths = deaths,
                                       .line = PYTHON_FIELD(int, code, layout->code_first_line)};
    const void *table = PYTHON_FIELD(void *, code, layout->code_line_table);
    const uint8_t *start = (const uint8_t *)table + layout->bytes_data;
    const uint8_t *end = start + PYTHON_FIELD(long, table, layout->object_length);
    while (offset >= 0 && start + cursor->position < end) {
        struct entry entry = read_entry(start + cursor->position, end, !cursor->position);
        if (offset < cursor->offset + entry.code_bytes)
            return entry.has_line ? cursor->line + entry.line_change : NO_LINE;
        cursor->position += entry.table_bytes;
        cursor->offset += entry.code_bytes;
        cursor->line += entry.line_change;
    }
    return offset < 0 || layout->minor == 9 ? cursor->line : NO_LINE;
}

/* In bytes from the code's first instruction. */
static long instruction_offset(const void *frame, const void *code) {
    const struct python_layout *layout = &python.layout;
    if (layout->minor == 10)
        return (long)PYTHON_FIELD(int, frame, layout->frame_instruction) * UNIT_BYTES;
    if (layout->minor < 10)
        return PYTHON_FIELD(int, frame, layout->frame_instruction);
    const char *first = (const char *)code + layout->code_size;
    int copy = layout->frame_copy ? PYTHON_FIELD(int, frame, layout->frame_copy) : 0;
    if (copy) /* the array starts with its length */
        first = PYTHON_FIELD(char **, code, layout->code_copies)[1 + copy];
    return PYTHON_FIELD(char *, frame, layout->frame_instruction) - first;
}

static const void *characters_of(const void *string, unsigned state) {
    const struct python_layout *layout = &python.layout;
    if (!(state & PYTHON_STRING_IS_COMPACT))
        return PYTHON_FIELD(void *, string, layout->compact_data);
    if (state & PYTHON_STRING_IS_ASCII)
        return (const char *)string + layout->ascii_data;
    return (const char *)string + layout->compact_data;
}

static uint32_t character_at(const void *characters, unsigned width, long index) {
    if (width == 1)
        return ((const uint8_t *)characters)[index];
    if (width == 2)
        return ((const uint16_t *)characters)[index];
    return ((const uint32_t *)characters)[index];
}

/* How many bytes follow the first, in the UTF-8 of a character beyond ASCII. */
static unsigned continuation_bytes(uint32_t point) {
    if (point < 0x800)
        return 1;
    if (point < 0x10000)
        return 2;
    return 3;
}

/* As UTF-8. A NUL becomes a blank, and a byte of a file's name that Python could not decode comes
 * back. */
static uint8_t *put_character(uint8_t *at, uint32_t point) {
    enum { ESCAPED_BYTES = 0xdc80 };
    if (point < 0x80 || point - ESCAPED_BYTES < 0x80) {
        *at = point ? (uint8_t)point : ' ';
        return at + 1;
    }
    unsigned more = continuation_bytes(point);
    *at++ = (uint8_t)(0xff80 >> more | point >> 6 * more);
    while (more--)
        *at++ = 0x80 | (point >> 6 * more & 63);
    return at;
}

/* Writes as much as fits in `room`, with a NUL, and returns what follows that. */
static uint8_t *put_string(uint8_t *at, size_t room, const void *string) {
    enum { LONGEST_CHARACTER = 4 };
    const struct python_layout *layout = &python.layout;
    unsigned state =
        PYTHON_FIELD(unsigned, string, layout->string_state) >> layout->string_kind_bit;
    unsigned width = state & PYTHON_STRING_WIDTH_MASK;
    const void *characters = characters_of(string, state);
    long length = width ? PYTHON_FIELD(long, string, layout->object_length) : 0;
    const uint8_t *last = at + room - LONGEST_CHARACTER;
    for (long i = 0; i < length && at < last; i++)
        at = put_character(at, character_at(characters, width, i));
    *at = 0;
    return at + 1;
}

uint64_t python_announce_line(struct recorder *recorder, struct line_cursor *cursor,
                              const void *frame, const void *code) {
    const struct python_layout *layout = &python.layout;
    if (!code || PYTHON_FIELD(void *, code, layout->object_type) != python.code_type)
        return 0;
    long offset = instruction_offset(frame, code);
    if (layout->code_first_traceable &&
        offset < (long)PYTHON_FIELD(int, code, layout->code_first_traceable) * UNIT_BYTES)
        return 0;
    uint64_t text[LINE_TEXT_BYTES / 8];
    uint64_t line = (uint32_t)line_at(cursor, code, offset);
    uint8_t *end = put_string((uint8_t *)text, LINE_TEXT_BYTES / 4,
                              PYTHON_FIELD(void *, code, layout->code_name));
    end = put_string(end, LINE_TEXT_BYTES * 3 / 4, PYTHON_FIELD(void *, code, layout->code_file));
    size_t bytes = (size_t)(end - (uint8_t *)text);
    size_t padding = -bytes % TEXT_PIECE_BYTES;
    memset(end, 0, padding);
    uint64_t key = line; /* a hash of the number and the text */
    for (size_t at = 0; at < bytes + padding; at += TEXT_PIECE_BYTES) {
        uint64_t words[1 + TEXT_PIECE_BYTES / 8] = {record_head(RECORD_TEXT, at)};
        for (size_t i = 0; i < TEXT_PIECE_BYTES / 8; i++) {
            words[1 + i] = text[at / 8 + i];
            key = (key * 0x9e3779b97f4a7c15ULL ^ words[1 + i]) * 0xff51afd7ed558ccdULL;
            key ^= key >> 32;
        }
        recorder_send_unordered(recorder, words, record_words(RECORD_TEXT));
    }
    key = FRAME_SOURCE_LINE | key % FRAME_SOURCE_LINE | 1;
    uint64_t words[] = {record_head(RECORD_SOURCE_LINE, key),
                        (uint64_t)RUNTIME_PYTHON << 32 | (uint32_t)line};
    recorder_send_unordered(recorder, words, 2);
    return key;
}

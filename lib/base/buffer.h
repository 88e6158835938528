/* buffer.h: bytes and varints, written to a growing buffer or read through a checked cursor. */
#pragma once
#include "base/alloc.h"

/* Empty when zeroed. */
struct buffer {
    char *items;
    size_t count, capacity;
};

void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
                                                         ...);
/* Much faster than buffer_printf. */
void buffer_add_decimal(struct buffer *buffer, uint64_t value);
/* The contents with a NUL after them, valid until the next change. */
char *buffer_text(struct buffer *buffer);

static inline void buffer_add_byte(struct buffer *buffer, int byte) {
    VEC_PUSH(*buffer, (char)byte);
}

static inline void buffer_add_varint(struct buffer *buffer, uint64_t value) {
    VEC_RESERVE(*buffer, buffer->count + 10);
    char *at = buffer->items + buffer->count;
    for (; value >= 128; value >>= 7)
        *at++ = (char)(value | 128);
    *at++ = (char)value;
    buffer->count = (size_t)(at - buffer->items);
}

static inline void buffer_add_signed(struct buffer *buffer, int64_t value) {
    buffer_add_varint(buffer, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

/* A length, then the bytes. */
void buffer_add_counted(struct buffer *buffer, const void *data, size_t size);

/* A read past the end, or of a value out of range, gives zero and sets `failed` for good. */
struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size) {
    return (struct cursor){.at = data, .end = size ? (const uint8_t *)data + size : data};
}

static inline uint64_t cursor_fail(struct cursor *in) {
    in->failed = true;
    in->end = in->at;
    return 0;
}

static inline uint64_t cursor_varint(struct cursor *in) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return value;
    }
    return cursor_fail(in);
}

static inline int64_t cursor_signed(struct cursor *in) {
    uint64_t value = cursor_varint(in);
    return (int64_t)(value >> 1 ^ -(value & 1));
}

static inline uint64_t cursor_below(struct cursor *in, uint64_t limit) {
    uint64_t value = cursor_varint(in);
    return value < limit ? value : cursor_fail(in);
}

/* A count of things that each take at least a byte of what is left. */
static inline size_t cursor_count(struct cursor *in) {
    uint64_t value = cursor_varint(in);
    return value <= (size_t)(in->end - in->at) ? value : cursor_fail(in);
}

static inline const char *cursor_counted(struct cursor *in, size_t *size) {
    *size = cursor_count(in);
    if (!*size)
        return "";
    in->at += *size;
    return (const char *)in->at - *size;
}

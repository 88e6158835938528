#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void buffer_add(struct buffer *buffer, const void *data, size_t size) {
    if (!size)
        return;
    VEC_RESERVE(*buffer, buffer->count + size);
    memcpy(buffer->items + buffer->count, data, size);
    buffer->count += size;
}

void buffer_add_text(struct buffer *buffer, const char *text) {
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_counted(struct buffer *buffer, const void *data, size_t size) {
    buffer_add_varint(buffer, size);
    buffer_add(buffer, data, size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    for (size_t room = 128;;) {
        VEC_RESERVE(*buffer, buffer->count + room);
        va_list args;
        va_start(args, format);
        size_t length = (size_t)vsnprintf(buffer->items + buffer->count, room, format, args);
        va_end(args);
        if (length < room) {
            buffer->count += length;
            return;
        }
        room = length + 1;
    }
}

char *buffer_text(struct buffer *buffer) {
    buffer_add_byte(buffer, 0);
    buffer->count--;
    return buffer->items;
}

void buffer_add_decimal(struct buffer *buffer, uint64_t value) {
    char digits[20]; /* as many as UINT64_MAX has */
    char *end = digits + sizeof digits;
    char *at = end;
    do
        *--at = (char)('0' + value % 10);
    while (value /= 10);
    buffer_add(buffer, at, (size_t)(end - at));
}

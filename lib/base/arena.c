#include "base/arena.h"

#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_PIECE_BYTES = 4096, LARGEST_PIECE_BYTES = 4 << 20 };

struct arena_piece {
    struct arena_piece *older;
    char data[];
};

void *arena_alloc(struct arena *arena, size_t size) {
    size = size ? (size + 7) & ~(size_t)7 : 8;
    if (size > arena->left) {
        size_t usual = arena->total < LARGEST_PIECE_BYTES ? arena->total + FIRST_PIECE_BYTES
                                                          : LARGEST_PIECE_BYTES;
        size_t bytes = size > usual / 4 ? size : usual;
        struct arena_piece *piece = must_calloc(1, sizeof *piece + bytes);
        piece->older = arena->pieces;
        arena->pieces = piece;
        arena->total += bytes;
        if (bytes == size) /* a piece of its own, so the current one stays in use */
            return piece->data;
        arena->next = piece->data;
        arena->left = bytes;
    }
    arena->left -= size;
    arena->next += size;
    return arena->next - size;
}

void *arena_copy(struct arena *arena, const void *data, size_t size) {
    void *copy = arena_alloc(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length) {
    char *copy = arena_alloc(arena, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_strdup(struct arena *arena, const char *text) {
    return text ? arena_strndup(arena, text, strlen(text)) : NULL;
}

char *arena_printf(struct arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = arena_alloc(arena, size);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void arena_release(struct arena *arena) {
    for (struct arena_piece *piece = arena->pieces, *older; piece; piece = older) {
        older = piece->older;
        free(piece);
    }
    *arena = (struct arena){0};
}

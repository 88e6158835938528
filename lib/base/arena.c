#include "base/arena.h"

#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { FIRST_PIECE_BYTES = 4096, LARGEST_PIECE_BYTES = 4 << 20, ALIGNMENT = 8 };

struct arena_piece {
    struct arena_piece *older;
    char data[];
};

/* Pieces double in size up to the largest. A request for much of a piece gets its own. */
static size_t piece_bytes_for(const struct arena *arena, size_t size) {
    size_t usual = LARGEST_PIECE_BYTES;
    if (arena->total < LARGEST_PIECE_BYTES)
        usual = arena->total + FIRST_PIECE_BYTES;
    return size > usual / 4 ? size : usual;
}

void *arena_alloc(struct arena *arena, size_t size) {
    size = (MAX(size, 1) + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (size > arena->left) {
        size_t bytes = piece_bytes_for(arena, size);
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
    if (size)
        memcpy(copy, data, size);
    return copy;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length) {
    char *copy = arena_alloc(arena, length + 1);
    if (length)
        memcpy(copy, text, length);
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text) {
    if (!text)
        return NULL;
    return arena_strndup(arena, text, strlen(text));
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

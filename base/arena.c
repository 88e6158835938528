#include "base/arena.h"

#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_CHUNK_BYTES = 4096, LARGEST_CHUNK_BYTES = 4 << 20 };

struct arena_chunk {
    struct arena_chunk *older;
    char data[];
};

void *arena_alloc(struct arena *arena, size_t size) {
    size = size ? (size + 7) & ~(size_t)7 : 8;
    if (size > arena->left) {
        size_t usual = arena->total < LARGEST_CHUNK_BYTES ? arena->total + FIRST_CHUNK_BYTES
                                                          : LARGEST_CHUNK_BYTES;
        size_t bytes = size > usual / 4 ? size : usual;
        struct arena_chunk *chunk = must_calloc(1, sizeof *chunk + bytes);
        chunk->older = arena->chunks;
        arena->chunks = chunk;
        arena->total += bytes;
        if (bytes == size) /* a chunk of its own, so the current one stays in use */
            return chunk->data;
        arena->next = chunk->data;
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
    for (struct arena_chunk *chunk = arena->chunks, *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
    *arena = (struct arena){0};
}

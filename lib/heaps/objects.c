#include "heaps/objects.h"

#include <string.h>

enum { SHAPE_BYTES_LIMIT = 256 << 20 };

void objects_begin(struct objects *objects, enum language language, uint32_t block_count) {
    objects->language = language;
    objects->blocks = must_calloc(block_count, sizeof *objects->blocks);
    VEC_PUSH(objects->shapes, (struct object_shape){0});
    objects_add_text(objects, "");
}

void objects_release(struct objects *objects) {
    free(objects->blocks);
    VEC_FREE(objects->shapes);
    VEC_FREE(objects->roots);
    names_release(&objects->texts);
    index_release(&objects->shape_index);
    arena_release(&objects->arena);
    *objects = (struct objects){0};
}

uint32_t objects_add_text(struct objects *objects, const char *text) {
    return names_id(&objects->texts, &objects->arena, text);
}

uint32_t objects_add_shape(struct objects *objects, struct object_shape shape) {
    size_t head_bytes = offsetof(struct object_shape, period) + sizeof shape.period;
    size_t word_bytes = shape.count * sizeof *shape.words;
    uint64_t hash = hash_mix(hash_bytes(&shape, head_bytes), hash_bytes(shape.words, word_bytes));
    INDEX_EACH (id, &objects->shape_index, hash) {
        const struct object_shape *known = &objects->shapes.items[id];
        if (!memcmp(known, &shape, head_bytes) && !memcmp(known->words, shape.words, word_bytes))
            return id;
    }
    if (objects->arena.total + objects->shapes.count * sizeof shape > SHAPE_BYTES_LIMIT)
        return 0;
    shape.words = arena_copy(&objects->arena, shape.words, word_bytes);
    index_add(&objects->shape_index, hash, (uint32_t)objects->shapes.count);
    VEC_PUSH(objects->shapes, shape);
    return (uint32_t)objects->shapes.count - 1;
}

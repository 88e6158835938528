#include "heaps/python/shapes.h"

#include "base/text.h"

#include <sys/param.h>

enum { WORD_LIMIT = 1 << 18, MEMBER_LIMIT = 1024, BASE_LIMIT = 64 };

void python_begin_shape(struct python_heap *heap) {
    VEC_RESERVE(heap->words, 1);
    heap->words.count = 0;
}

void python_set_word(struct python_heap *heap, uint64_t offset, enum word_meaning meaning,
                     uint32_t label) {
    if (offset / 8 >= WORD_LIMIT)
        return;
    while (heap->words.count <= offset / 8)
        VEC_PUSH(heap->words, (struct object_word){.meaning = WORD_HOLDS_NOTHING});
    heap->words.items[offset / 8] = (struct object_word){.label = label, .meaning = meaning};
}

void python_set_words(struct python_heap *heap, uint64_t offset, uint64_t end,
                      enum word_meaning meaning) {
    for (; offset + 8 <= MIN(end, WORD_LIMIT * 8ULL); offset += 8)
        python_set_word(heap, offset, meaning, 0);
}

uint32_t python_attribute(struct python_heap *heap, uint32_t name) {
    if (!name)
        return 0;
    uint32_t *known = python_known_shape(heap, 0, name);
    if (!*known) {
        struct buffer text = {0};
        buffer_printf(&text, ".%s", python_text(&heap->python, name));
        *known = objects_add_text(heap->python.objects, buffer_text(&text));
        VEC_FREE(text);
    }
    return *known;
}

/* A PyMemberDef has a name, a kind and an offset. */
static void add_members(struct python_heap *heap, const struct python_type *type, uint64_t base) {
    enum { MEMBER_BYTES = 40, KIND_OBJECT = 6, KIND_SLOT = 16 };
    struct interpreter *python = &heap->python;
    uint64_t member = python_pointer(python, base + python->header_bytes + PYTHON_TYPE_MEMBERS);
    for (int left = MEMBER_LIMIT; member && left && python_pointer(python, member);
         left--, member += MEMBER_BYTES) {
        uint64_t kind = python_number(python, member + 8, 4);
        uint64_t offset = python_number(python, member + 16, 8);
        if ((kind != KIND_OBJECT && kind != KIND_SLOT) || offset % 8 ||
            offset < python->header_bytes || offset >= type->bytes)
            continue;
        uint32_t name = python_c_text(python, python_pointer(python, member));
        python_set_word(heap, type->start + offset, WORD_HOLDS, python_attribute(heap, name));
    }
}

void python_begin_object(struct python_heap *heap, const struct python_type *type) {
    struct interpreter *python = &heap->python;
    uint64_t fields = type->start + python->header_bytes;
    python_begin_shape(heap);
    python_set_words(heap, fields, type->start + type->bytes, WORD_MAY_HOLD);
    bool has_names =
        type->role != ROLE_CODE && type->role != ROLE_DESCRIPTOR && type->role != ROLE_TYPE;
    uint64_t base = has_names ? type->address : 0;
    for (int left = BASE_LIMIT; base && left; left--) {
        add_members(heap, type, base);
        base = python_pointer(python, base + python->header_bytes + PYTHON_TYPE_BASE);
    }
    if (type->dict_offset)
        python_set_word(heap, type->start + (uint64_t)type->dict_offset, WORD_HOLDS, 0);
    uint64_t weak_list = python_number(
        python, type->address + python->header_bytes + PYTHON_TYPE_WEAK_LIST_OFFSET, 8);
    if (weak_list && weak_list < type->bytes)
        python_set_word(heap, type->start + weak_list, WORD_HOLDS_NOTHING, 0);
}

static uint32_t end_shape(struct python_heap *heap, struct object_shape shape) {
    static const char *const with_free_lists[] = {"dict",  "dict entries", "list",
                                                  "tuple", "float",        NULL};
    shape.is_reusable = text_matches_any(python_text(&heap->python, shape.type), with_free_lists);
    shape.words = heap->words.items;
    shape.count = (uint32_t)heap->words.count;
    shape.period = MIN(shape.period, shape.count);
    return objects_add_shape(heap->python.objects, shape);
}

uint32_t python_end_object(struct python_heap *heap, const struct python_type *type, uint32_t step,
                           unsigned period) {
    return end_shape(
        heap, (struct object_shape){
                  .type = type->full_name, .step = step, .start = type->start, .period = period});
}

uint32_t python_end_part(struct python_heap *heap, const char *type, uint32_t skipped,
                         unsigned period) {
    return end_shape(heap,
                     (struct object_shape){.type = objects_add_text(heap->python.objects, type),
                                           .is_part = true,
                                           .skipped = skipped,
                                           .period = period});
}

uint32_t *python_known_shape(struct python_heap *heap, uint64_t first, uint64_t second) {
    uint64_t hash = hash_mix(hash_mix(0, first), second);
    INDEX_EACH (id, &heap->known_shape_index, hash) {
        struct known_shape *known = &heap->known_shapes.items[id];
        if (known->key[0] == first && known->key[1] == second)
            return &known->shape;
    }
    index_add(&heap->known_shape_index, hash, (uint32_t)heap->known_shapes.count);
    VEC_PUSH(heap->known_shapes, (struct known_shape){.key = {first, second}});
    return &heap->known_shapes.items[heap->known_shapes.count - 1].shape;
}

void python_give_shape(struct python_heap *heap, uint32_t block, uint32_t shape, uint64_t end) {
    struct object_block *described = &heap->python.objects->blocks[block];
    described->shape = shape;
    described->used_words = (uint32_t)MIN((end - python_block_start(heap, block)) / 8, UINT32_MAX);
}

uint32_t python_part_at(const struct python_heap *heap, uint64_t address) {
    const struct object_source *source = heap->python.source;
    uint32_t block = address ? source->block_at(source->context, address) : NOT_A_BLOCK;
    if (block == NOT_A_BLOCK || heap->type_of[block])
        return NOT_A_BLOCK;
    return block;
}

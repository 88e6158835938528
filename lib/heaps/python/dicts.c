#include "heaps/python/dicts.h"

#include <sys/param.h>

enum { NAMED_ENTRIES = 1 << 15, KEY_OF_ENTRIES = 4 /* for python_known_shape */ };

static uint32_t skipped_words(const struct python_heap *heap, uint32_t block, uint64_t first) {
    return (uint32_t)((first - python_block_start(heap, block)) / 8);
}

static uint64_t end_of(const struct dict_entries *entries) {
    return entries->first + entries->count * entries->words * 8;
}

static void describe_keys(struct python_heap *heap, const struct dict_entries *entries) {
    uint32_t block = python_part_at(heap, entries->keys);
    if (block == NOT_A_BLOCK || heap->python.objects->blocks[block].shape)
        return;
    uint32_t skipped = skipped_words(heap, block, entries->first);
    uint32_t *shape =
        python_known_shape(heap, KEY_OF_ENTRIES, (uint64_t)skipped << 2 | entries->words);
    if (!*shape) {
        python_begin_shape(heap);
        python_set_words(heap, (entries->words - 2) * 8UL, entries->words * 8UL, WORD_HOLDS);
        *shape = python_end_part(heap, "dict entries", skipped, entries->words);
    }
    python_give_shape(heap, block, *shape, end_of(entries));
}

void python_describe_shared_keys(struct python_heap *heap, uint64_t keys) {
    struct dict_entries entries = python_entries_of_keys(&heap->python, keys);
    describe_keys(heap, &entries);
}

static void mark_strings(struct python_heap *heap, struct python_object tuple) {
    const struct object_source *source = heap->python.source;
    uint64_t end =
        python_block_start(heap, tuple.block) + source->block_size(source->context, tuple.block);
    for (uint64_t place = tuple.address + tuple.type->bytes; place + 8 <= end; place += 8) {
        struct python_object string = python_field(heap, place, ROLE_STRING);
        if (string.type && (place - tuple.address - tuple.type->bytes) / 8 <
                               python_length(&heap->python, tuple.address))
            heap->is_in_code[string.block] = true;
    }
}

void python_find_names_in_code(struct python_heap *heap) {
    struct interpreter *python = &heap->python;
    heap->is_in_code = must_calloc(python->source->block_count, sizeof *heap->is_in_code);
    bool *is_read = must_calloc(python->source->block_count, sizeof *is_read);
    for (uint32_t block = 0; block < python->source->block_count; block++) {
        if (!heap->type_of[block] || heap->type_of[block]->role != ROLE_CODE)
            continue;
        uint64_t code = python_object_in(heap, block).address;
        for (uint64_t at = python->header_bytes; at + 8 <= python->layout.code_size; at += 8) {
            struct python_object tuple = python_field(heap, code + at, ROLE_TUPLE);
            if (!tuple.type || is_read[tuple.block])
                continue;
            is_read[tuple.block] = true;
            mark_strings(heap, tuple);
        }
    }
    free(is_read);
}

/* A program may make attributes of its data, as with setattr, so a name counts only if code spells
 * it. The interpreter's own names are in no block. */
static uint32_t attribute_name(struct python_heap *heap, uint64_t key) {
    const struct object_source *source = heap->python.source;
    uint32_t block = key ? source->block_at(source->context, key) : NOT_A_BLOCK;
    if (!key || (block != NOT_A_BLOCK && !heap->is_in_code[block]))
        return 0;
    return python_name(&heap->python, key);
}

void python_mark_values(struct python_heap *heap, uint64_t keys, uint64_t offset) {
    struct dict_entries entries = python_entries_of_keys(&heap->python, keys);
    for (uint64_t i = 0; i < MIN(entries.count, NAMED_ENTRIES); i++) {
        uint64_t key = python_pointer(&heap->python, entry_key_place(&entries, i));
        if (!key)
            break;
        python_set_word(heap, offset + i * 8, WORD_HOLDS,
                        python_attribute(heap, attribute_name(heap, key)));
    }
}

void python_describe_values(struct python_heap *heap, uint64_t keys, uint64_t first) {
    uint32_t block = python_part_at(heap, first);
    if (block == NOT_A_BLOCK || !keys)
        return;
    uint32_t skipped = skipped_words(heap, block, first);
    uint32_t shape = *python_known_shape(heap, keys, skipped);
    if (!shape) {
        python_begin_shape(heap);
        python_mark_values(heap, keys, 0);
        shape = python_end_part(heap, "attribute values", skipped, 0);
        *python_known_shape(heap, keys, skipped) = shape;
    }
    python_give_shape(heap, block, shape, UINT64_MAX);
}

void python_describe_entries(struct python_heap *heap, uint64_t dict) {
    struct dict_entries entries = python_entries_of_dict(&heap->python, dict);
    describe_keys(heap, &entries);
    if (entries.values)
        python_describe_values(heap, entries.keys, entries.values);
}

/* The last entry repeats for those that get no names. */
static void describe_named_keys(struct python_heap *heap, const struct dict_entries *entries,
                                const struct variable_taker *taker) {
    struct interpreter *python = &heap->python;
    uint32_t block = python_part_at(heap, entries->keys);
    if (block == NOT_A_BLOCK)
        return;
    python_begin_shape(heap);
    uint64_t named = MIN(entries->count, NAMED_ENTRIES);
    for (uint64_t i = 0; i <= named; i++) {
        uint64_t place = entry_key_place(entries, i);
        uint64_t key = i < named ? python_pointer(python, place) : 0;
        /* The code that names a module's variables is gone once it has run. */
        uint32_t name = taker && key ? python_name(python, key) : attribute_name(heap, key);
        bool is_taken =
            name && taker && taker->take(taker->context, name, python_pointer(python, place + 8));
        python_set_word(heap, place - entries->first, WORD_HOLDS, 0);
        python_set_word(heap, place + 8 - entries->first,
                        is_taken ? WORD_HOLDS_NOTHING : WORD_HOLDS, python_attribute(heap, name));
    }
    uint32_t skipped = skipped_words(heap, block, entries->first);
    python_give_shape(heap, block,
                      python_end_part(heap, "attribute values", skipped, entries->words),
                      end_of(entries));
}

void python_describe_namespace(struct python_heap *heap, struct python_object dict,
                               const struct variable_taker *taker) {
    struct python_type *type = dict.type;
    if (!type || type->role != ROLE_DICT)
        return;
    if (!type->shapes[1]) {
        python_begin_object(heap, type);
        python_mark_parts(heap, type);
        type->shapes[1] = python_end_object(heap, type, 0, 0);
    }
    if (heap->python.objects->blocks[dict.block].shape == type->shapes[1] && !taker)
        return;
    python_give_shape(heap, dict.block, type->shapes[1], UINT64_MAX);
    struct dict_entries entries = python_entries_of_dict(&heap->python, dict.address);
    if (entries.values)
        python_describe_entries(heap, dict.address);
    else
        describe_named_keys(heap, &entries, taker);
}

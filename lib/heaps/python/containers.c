#include "heaps/python/containers.h"

#include <sys/param.h>

/* A deque is a list of blocks, each with a link at either end. It has its first and last block,
 * and the numbers of its first and last item in those. Spare blocks keep their pointers. */
enum { DEQUE_FIRST = 8, DEQUE_LAST = 16, DEQUE_FIRST_ITEM = 24, DEQUE_LAST_ITEM = 32 };
enum { DEQUE_BLOCK_ITEMS = 64, DEQUE_NEXT = 8 + DEQUE_BLOCK_ITEMS * 8 };
/* After a set's mask: its table, two numbers, and a small table to start with. */
enum { SET_TABLE = 8, SET_SMALL_TABLE = 32, SET_SMALL_ENTRIES = 8, SET_ENTRY_BYTES = 16 };
/* For python_known_shape. */
enum { KEY_OF_ITEMS = 1, KEY_OF_TABLE, KEY_OF_DEQUE };

void python_describe_tuple(struct python_heap *heap, struct python_object tuple) {
    struct python_type *type = tuple.type;
    if (!type->shapes[0]) {
        python_begin_shape(heap);
        python_set_word(heap, type->start + type->bytes, WORD_HOLDS, 0);
        /* A derived type's dict, or a record's hidden fields, may follow the items. */
        if (type->is_derived) {
            python_begin_object(heap, type);
            python_set_word(heap, type->start + type->bytes, WORD_MAY_HOLD, 0);
        }
        type->shapes[0] = python_end_object(heap, type, type->name, 1);
    }
    uint64_t end = tuple.address + type->bytes + python_length(&heap->python, tuple.address) * 8;
    bool is_record = type->is_derived && !(type->flags & TYPE_IS_A_CLASS);
    python_give_shape(heap, tuple.block, type->shapes[0], is_record ? UINT64_MAX : end);
}

void python_describe_list_items(struct python_heap *heap, struct python_object list) {
    struct interpreter *python = &heap->python;
    uint64_t items =
        python_pointer(python, list.address + python->header_bytes + PYTHON_LIST_ITEMS);
    uint32_t block = python_part_at(heap, items);
    if (block == NOT_A_BLOCK)
        return;
    uint32_t skipped = (uint32_t)((items - python_block_start(heap, block)) / 8);
    uint32_t *shape = python_known_shape(heap, KEY_OF_ITEMS, skipped);
    if (!*shape) {
        python_begin_shape(heap);
        python_set_word(heap, 0, WORD_HOLDS, 0);
        *shape = python_end_part(heap, "list items", skipped, 1);
    }
    python_give_shape(heap, block, *shape, items + python_length(python, list.address) * 8);
}

static uint32_t deque_block_shape(struct python_heap *heap, uint64_t first, uint64_t end,
                                  bool is_last) {
    uint32_t *shape = python_known_shape(heap, KEY_OF_DEQUE, first << 16 | end << 1 | is_last);
    if (!*shape) {
        python_begin_shape(heap);
        python_set_words(heap, 8 + first * 8, 8 + end * 8, WORD_HOLDS);
        if (!is_last)
            python_set_word(heap, DEQUE_NEXT, WORD_HOLDS, 0);
        *shape = python_end_part(heap, "deque items", 0, 0);
    }
    return *shape;
}

/* Each step gives a block its shape, so a loop ends the walk. */
void python_describe_deque_blocks(struct python_heap *heap, struct python_object deque) {
    struct interpreter *python = &heap->python;
    uint64_t fields = deque.address + python->header_bytes;
    uint64_t last = python_pointer(python, fields + DEQUE_LAST);
    uint64_t first_item = python_number(python, fields + DEQUE_FIRST_ITEM, 8);
    uint64_t end_item = python_number(python, fields + DEQUE_LAST_ITEM, 8) + 1;
    if (first_item > DEQUE_BLOCK_ITEMS || end_item > DEQUE_BLOCK_ITEMS)
        return;
    for (uint64_t at = python_pointer(python, fields + DEQUE_FIRST);; first_item = 0) {
        uint32_t block = python_part_at(heap, at);
        if (block == NOT_A_BLOCK || python->objects->blocks[block].shape)
            return;
        uint32_t shape = deque_block_shape(heap, first_item,
                                           at == last ? end_item : DEQUE_BLOCK_ITEMS, at == last);
        python_give_shape(heap, block, shape, UINT64_MAX);
        if (at == last || !shape)
            return;
        at = python_pointer(python, at + DEQUE_NEXT);
    }
}

/* An entry is a key and its hash. The type's second shape is for a set that uses its small table.
 */
void python_describe_set(struct python_heap *heap, struct python_object set) {
    struct interpreter *python = &heap->python;
    struct python_type *type = set.type;
    uint64_t mask = set.address + python->layout.set_mask;
    uint64_t table = python_pointer(python, mask + SET_TABLE);
    bool is_small = table == mask + SET_SMALL_TABLE;
    if (!type->shapes[is_small]) {
        uint64_t own_mask = type->start + python->layout.set_mask;
        uint64_t small_table = own_mask + SET_SMALL_TABLE;
        python_begin_object(heap, type);
        python_set_words(heap, type->start + python->header_bytes,
                         small_table + (uint64_t)SET_SMALL_ENTRIES * SET_ENTRY_BYTES,
                         WORD_HOLDS_NOTHING);
        for (uint64_t i = 0; is_small && i < SET_SMALL_ENTRIES; i++)
            python_set_word(heap, small_table + i * SET_ENTRY_BYTES, WORD_HOLDS, 0);
        if (!is_small)
            python_set_word(heap, own_mask + SET_TABLE, WORD_HOLDS, 0);
        type->shapes[is_small] = python_end_object(heap, type, type->name, 0);
    }
    python_give_shape(heap, set.block, type->shapes[is_small], UINT64_MAX);
    uint32_t block = python_part_at(heap, table);
    if (block == NOT_A_BLOCK)
        return;
    uint32_t *shape = python_known_shape(heap, KEY_OF_TABLE, 0);
    if (!*shape) {
        python_begin_shape(heap);
        python_set_word(heap, 0, WORD_HOLDS, 0);
        python_set_word(heap, 8, WORD_HOLDS_NOTHING, 0);
        *shape = python_end_part(heap, "set entries", 0, 2);
    }
    python_give_shape(heap, block, *shape,
                      table + (python_number(python, mask, 8) + 1) * SET_ENTRY_BYTES);
}

void python_mark_parts(struct python_heap *heap, const struct python_type *type) {
    uint64_t fields = type->start + heap->python.header_bytes;
    if (type->role == ROLE_LIST) {
        python_set_words(heap, fields, fields + PYTHON_LIST_ITEMS + 16, WORD_HOLDS_NOTHING);
        python_set_word(heap, fields + PYTHON_LIST_ITEMS, WORD_HOLDS, 0);
    } else if (type->role == ROLE_DICT) {
        python_set_words(heap, fields, fields + PYTHON_DICT_KEYS, WORD_HOLDS_NOTHING);
        python_set_word(heap, fields + PYTHON_DICT_KEYS, WORD_HOLDS, 0);
        python_set_word(heap, fields + PYTHON_DICT_VALUES, WORD_HOLDS, 0);
    } else if (type->role == ROLE_DEQUE) {
        python_set_word(heap, fields + DEQUE_FIRST, WORD_HOLDS, 0);
    }
}

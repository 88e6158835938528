/* Each object gets a shape by its type, and gives shapes to its parts. Nothing of the interpreter's
 * can be run, so where a type does not list its fields, as an extension's mostly does not, each of
 * its words may hold. The counts of references then tell which do: see scan/graph/references.c. */
#include "heaps/python/objects.h"

#include "heaps/python/dicts.h"
#include "heaps/python/frames.h"
#include "heaps/python/variables.h"

#include <sys/param.h>

enum { BLOCKS_OF_ANY_INTERPRETER = 5000 };

static uint32_t step_of(const struct python_type *type) {
    switch (type->role) {
    case ROLE_SCALAR:
    case ROLE_STRING:
        return type->is_derived ? type->name : 0;
    case ROLE_CODE:
    case ROLE_DESCRIPTOR:
    case ROLE_CELL:
        return 0;
    default:
        return type->name;
    }
}

static void mark_fields(struct python_heap *heap, const struct python_type *type) {
    uint64_t fields = type->start + heap->python.header_bytes;
    if (type->role == ROLE_SCALAR && !type->is_derived) {
        python_begin_shape(heap);
    } else if (type->role == ROLE_STRING) { /* its state's padding has the rest of an old word */
        python_set_word(heap, type->start + heap->python.layout.string_state, WORD_HOLDS_NOTHING,
                        0);
    } else if (type->role == ROLE_WEAK) {
        python_set_word(heap, fields + PYTHON_WEAK_OBJECT, WORD_HOLDS_NOTHING, 0);
        python_set_word(heap, fields + PYTHON_WEAK_PREVIOUS, WORD_HOLDS_NOTHING, 0);
        python_set_word(heap, fields + PYTHON_WEAK_NEXT, WORD_HOLDS_NOTHING, 0);
    } else if (type->role == ROLE_CELL) {
        python_set_word(heap, fields, WORD_HOLDS, 0);
    } else if (type->role == ROLE_TYPE) {
        python_set_word(heap, fields + PYTHON_TYPE_DICT, WORD_HOLDS, 0);
        python_set_word(heap, type->start + heap->python.layout.type_keys, WORD_HOLDS, 0);
    }
    python_mark_parts(heap, type);
}

/* From 3.13 on the values follow the object, after a word whose fourth byte says if they are in
 * use. */
static bool has_inline_values(struct interpreter *python, struct python_object object) {
    return object.type->flags & TYPE_HAS_INLINE_VALUES &&
           python_number(python, object.address + object.type->bytes + 3, 1);
}

/* A string's characters follow its header, which has pointers to its other forms. */
static uint64_t end_of_string(struct interpreter *python, struct python_object string) {
    const struct python_layout *layout = &python->layout;
    uint64_t state =
        python_number(python, string.address + layout->string_state, 4) >> layout->string_kind_bit;
    if (!(state & PYTHON_STRING_IS_COMPACT))
        return UINT64_MAX;
    return string.address +
           (state & PYTHON_STRING_IS_ASCII ? layout->ascii_data : layout->compact_data);
}

/* The type's second shape is for an object with inline values. */
static void describe_fields(struct python_heap *heap, struct python_object object) {
    struct interpreter *python = &heap->python;
    struct python_type *type = object.type;
    bool has_values = type->role != ROLE_DICT && has_inline_values(python, object);
    if (!type->shapes[has_values]) {
        python_begin_object(heap, type);
        mark_fields(heap, type);
        if (python->layout.minor == 11 && type->flags & TYPE_HAS_MANAGED_DICT)
            python_set_word(heap, 0, WORD_HOLDS, 0);
        if (has_values)
            python_mark_values(heap, type->keys,
                               python_first_value(python, type->start + type->bytes));
        bool has_items = type->item_bytes && type->role != ROLE_CODE && type->role != ROLE_TYPE &&
                         (type->role != ROLE_SCALAR || type->is_derived);
        if (has_items)
            python_set_word(heap, roundup(type->start + type->bytes, 8), WORD_MAY_HOLD, 0);
        type->shapes[has_values] = python_end_object(heap, type, step_of(type), has_items);
    }
    python_give_shape(heap, object.block, type->shapes[has_values],
                      type->role == ROLE_STRING ? end_of_string(python, object) : UINT64_MAX);
}

/* Until an instance needs a dict, 3.11 has its values in the word before that for the dict. 3.12
 * has them in the dict's word, less one. */
static void describe_attributes(struct python_heap *heap, struct python_object object) {
    struct interpreter *python = &heap->python;
    const struct python_type *type = object.type;
    uint64_t place = object.address + (uint64_t)type->dict_offset;
    uint64_t dict = python_pointer(python, place);
    bool is_managed = type->flags & TYPE_HAS_MANAGED_DICT;
    if (is_managed && python->layout.minor == 11)
        python_describe_values(heap, type->keys, python_pointer(python, place - 8));
    if (is_managed && python->layout.minor == 12 && dict % 2)
        python_describe_values(heap, type->keys, dict + 1);
    else if (dict)
        python_describe_namespace(heap, python_object_at(heap, dict), NULL);
}

/* It has a dict with a namespace for each thread. */
static void describe_thread_local(struct python_heap *heap, struct python_object local) {
    for (uint64_t at = heap->python.header_bytes; at < local.type->bytes; at += 8) {
        struct python_object dict = python_field(heap, local.address + at, ROLE_DICT);
        struct dict_entries entries = python_entries_of_dict(&heap->python, dict.address);
        uint64_t key =
            entries.count ? python_pointer(&heap->python, entry_key_place(&entries, 0)) : 0;
        if (!dict.type || entries.values || python_name(&heap->python, key))
            continue;
        python_describe_namespace(heap, dict, NULL);
        for (uint64_t i = 0; i < entries.count; i++)
            python_describe_namespace(
                heap, python_field(heap, entry_value_place(&entries, i), ROLE_DICT), NULL);
    }
}

static void describe_parts(struct python_heap *heap, struct python_object object) {
    struct interpreter *python = &heap->python;
    switch (object.type->role) {
    case ROLE_LIST:
        python_describe_list_items(heap, object);
        break;
    case ROLE_DICT:
        python_describe_entries(heap, object.address);
        break;
    case ROLE_DEQUE:
        python_describe_deque_blocks(heap, object);
        break;
    case ROLE_THREAD_LOCAL:
        describe_thread_local(heap, object);
        break;
    case ROLE_TYPE:
        python_describe_shared_keys(
            heap, python_pointer(python, object.address + python->layout.type_keys));
        python->objects->blocks[object.block].references = NEVER_FREED;
        break;
    case ROLE_MODULE:
        VEC_PUSH(heap->modules, object.block);
        python->objects->blocks[object.block].references = NEVER_FREED;
        break;
    case ROLE_TASK:
        VEC_PUSH(heap->tasks, object.block);
        break;
    default:
        break;
    }
    if (object.type->dict_offset)
        describe_attributes(heap, object);
}

static void describe(struct python_heap *heap, struct python_object object) {
    switch (object.type->role) {
    case ROLE_TUPLE:
        python_describe_tuple(heap, object);
        break;
    case ROLE_SET:
        python_describe_set(heap, object);
        break;
    case ROLE_FRAME:
        python_describe_frame(heap, object);
        break;
    case ROLE_GENERATOR:
        python_describe_generator(heap, object);
        break;
    case ROLE_FUNCTION:
        python_describe_function(heap, object);
        break;
    default:
        describe_fields(heap, object);
    }
    describe_parts(heap, object);
}

bool python_find_objects(const struct object_source *source, struct objects *objects) {
    struct python_heap heap = {0};
    objects_begin(objects, LANGUAGE_PYTHON, source->block_count);
    bool is_known = interpreter_open(&heap.python, source, objects);
    if (is_known) {
        python_find_types(&heap);
        python_find_names_in_code(&heap);
        /* A namespace or a closure has its shape from its owner, which may come before or after. */
        for (uint32_t block = 0; block < source->block_count; block++)
            if (heap.type_of[block] && !objects->blocks[block].shape)
                describe(&heap, python_object_in(&heap, block));
        python_find_variables(&heap);
    }
    interpreter_close(&heap.python);
    free(heap.type_of);
    free(heap.is_in_code);
    VEC_FREE(heap.modules);
    VEC_FREE(heap.tasks);
    VEC_FREE(heap.types);
    VEC_FREE(heap.words);
    VEC_FREE(heap.known_shapes);
    index_release(&heap.type_index);
    index_release(&heap.known_shape_index);
    /* Debugging hooks put a header before every object. Few blocks may be all that a shutdown left.
     */
    uint32_t found = 0;
    for (uint32_t block = 0; block < source->block_count; block++)
        found += objects->blocks[block].shape != 0;
    return is_known && (found >= BLOCKS_OF_ANY_INTERPRETER / 2 ||
                        source->block_count < BLOCKS_OF_ANY_INTERPRETER);
}

/* A frame's words only may hold: some are borrowed, and those of one that is running are stale
 * above a top that it keeps in a register. */
#include "heaps/python/frames.h"

#include "base/buffer.h"

#include <sys/param.h>

enum { REFERENCE_TAG = 3, LOCAL_LIMIT = 1 << 14, KEY_OF_CLOSURE = 5 /* for python_known_shape */ };

static uint64_t checked_code(struct python_heap *heap, uint64_t code) {
    struct interpreter *python = &heap->python;
    uint64_t its_type = code ? python_pointer(python, code + python->layout.object_type) : 0;
    const struct python_type *type = python_type_at(heap, its_type);
    return type && type->role == ROLE_CODE ? code : 0;
}

uint64_t python_code_of(struct python_heap *heap, uint64_t frame) {
    struct interpreter *python = &heap->python;
    return checked_code(heap, python_pointer(python, frame + python->layout.frame_code) &
                                  ~(uint64_t)REFERENCE_TAG);
}

uint32_t python_code_name(struct python_heap *heap, uint64_t code) {
    struct interpreter *python = &heap->python;
    return python_string(python, python_pointer(python, code + python->layout.code_full_name));
}

/* The tuples of names, in the order of the variables. */
static size_t list_names(struct interpreter *python, uint64_t code, uint64_t tuples[3]) {
    uint64_t place = code + python->layout.code_locals;
    tuples[0] = python_pointer(python, place);
    if (python->layout.minor >= 11)
        return 1;
    tuples[1] = python_pointer(python, place + 16);
    tuples[2] = python_pointer(python, place + 8);
    return 3;
}

uint64_t python_count_locals(struct python_heap *heap, uint64_t code) {
    uint64_t tuples[3], count = 0;
    for (size_t i = list_names(&heap->python, code, tuples); i--;)
        count += python_length(&heap->python, tuples[i]);
    return MIN(count, LOCAL_LIMIT);
}

uint32_t python_local_name(struct python_heap *heap, uint64_t code, uint64_t number) {
    struct interpreter *python = &heap->python;
    uint64_t tuples[3];
    size_t count = list_names(python, code, tuples);
    for (size_t i = 0; i < count; i++) {
        uint64_t length = python_length(python, tuples[i]);
        if (number < length)
            return python_name(python, python_item(python, tuples[i], number));
        number -= length;
    }
    return 0;
}

uint64_t python_frame_of_generator(struct python_heap *heap, uint64_t generator) {
    struct interpreter *python = &heap->python;
    const struct python_layout *layout = &python->layout;
    if (layout->minor < 11)
        return python_pointer(python, generator + layout->generator_frame);
    if (python_number(python, generator + layout->generator_state, 1) == layout->cleared_state)
        return 0;
    return generator + layout->generator_frame;
}

uint64_t python_end_of_frame(struct python_heap *heap, uint64_t frame) {
    struct interpreter *python = &heap->python;
    const struct python_layout *layout = &python->layout;
    uint64_t locals = frame + layout->frame_locals;
    if (layout->minor == 9 || layout->minor >= 14) {
        uint64_t top = python_pointer(python, frame + layout->frame_top);
        return top >= locals ? top : UINT64_MAX;
    }
    int32_t count = (int32_t)python_number(python, frame + layout->frame_top, 4);
    if (count < 0)
        return UINT64_MAX;
    if (layout->minor == 10) /* it counts from after the variables */
        locals += python_count_locals(heap, python_code_of(heap, frame)) * 8;
    return locals + (uint64_t)count * 8;
}

static uint32_t step_for_code(struct python_heap *heap, uint64_t code) {
    struct buffer text = {0};
    buffer_printf(&text, "%s()", python_text(&heap->python, python_code_name(heap, code)));
    uint32_t step = objects_add_text(heap->python.objects, buffer_text(&text));
    VEC_FREE(text);
    return step;
}

/* For an object that has that frame in it, or is it. */
static void describe_with_frame(struct python_heap *heap, struct python_object object,
                                uint64_t frame, uint64_t code, uint64_t end) {
    const struct python_layout *layout = &heap->python.layout;
    uint32_t shape = *python_known_shape(heap, object.type->address, code);
    if (!shape) {
        uint64_t start = frame - python_block_start(heap, object.block);
        uint64_t locals = start + layout->frame_locals, count = python_count_locals(heap, code);
        python_begin_object(heap, object.type);
        if (layout->minor >= 11) {
            python_set_words(heap, start, locals, WORD_MAY_HOLD);
            python_set_word(heap, start + layout->frame_previous, WORD_HOLDS_NOTHING, 0);
        } else { /* its stack of blocks is not cleared */
            python_set_words(heap, start + layout->frame_instruction, locals, WORD_HOLDS_NOTHING);
        }
        /* From 3.11 on, a frame that has ended still has its locals' addresses. */
        enum word_meaning of_locals = layout->minor >= 11 ? WORD_MAY_HOLD : WORD_HOLDS;
        for (uint64_t i = 0; i < count; i++)
            python_set_word(heap, locals + i * 8, of_locals, python_local_name(heap, code, i));
        python_set_word(heap, locals + count * 8, WORD_MAY_HOLD, 0);
        shape = python_end_object(heap, object.type, step_for_code(heap, code), 1);
        *python_known_shape(heap, object.type->address, code) = shape;
    }
    python_give_shape(heap, object.block, shape, end);
}

/* Its fields end at `bytes`. */
static void describe_without_frame(struct python_heap *heap, struct python_object object,
                                   uint64_t bytes, uint32_t step) {
    struct python_type *type = object.type;
    if (!type->shapes[0]) {
        python_begin_object(heap, type);
        type->shapes[0] = python_end_object(heap, type, step, 0);
    }
    python_give_shape(heap, object.block, type->shapes[0], object.address + bytes);
}

/* From 3.11 on it only points to its frame, after the frame before it, until that ends. */
void python_describe_frame(struct python_heap *heap, struct python_object object) {
    struct interpreter *python = &heap->python;
    uint64_t frame = object.address + python->layout.frame_object_data;
    bool has_frame = python->layout.minor < 11 ||
                     python_pointer(python, object.address + python->header_bytes + 8) == frame;
    uint64_t code = has_frame ? python_code_of(heap, frame) : 0;
    if (code)
        describe_with_frame(heap, object, frame, code, python_end_of_frame(heap, frame));
    else
        describe_without_frame(heap, object, python->layout.frame_object_data, object.type->name);
}

void python_describe_generator(struct python_heap *heap, struct python_object generator) {
    struct interpreter *python = &heap->python;
    const struct python_layout *layout = &python->layout;
    if (layout->minor < 11) {
        describe_without_frame(heap, generator, generator.type->bytes, 0);
        return;
    }
    uint64_t frame = python_frame_of_generator(heap, generator.address);
    uint64_t code = frame ? python_code_of(heap, frame) : 0;
    bool is_running = python_number(python, generator.address + layout->generator_state, 1) ==
                      layout->running_state;
    if (code)
        describe_with_frame(heap, generator, frame, code,
                            is_running ? UINT64_MAX : python_end_of_frame(heap, frame));
    else
        describe_without_frame(heap, generator, layout->generator_frame, generator.type->name);
}

/* Its cells are for the last of the code's variables. */
static void describe_closure(struct python_heap *heap, struct python_object cells, uint64_t code) {
    uint64_t count = python_length(&heap->python, cells.address);
    uint64_t locals = python_count_locals(heap, code);
    uint32_t shape = *python_known_shape(heap, KEY_OF_CLOSURE, code);
    if (count > locals)
        return;
    if (!shape) {
        python_begin_shape(heap);
        for (uint64_t i = 0; i < count; i++)
            python_set_word(heap, cells.type->start + cells.type->bytes + i * 8, WORD_HOLDS,
                            python_local_name(heap, code, locals - count + i));
        shape = python_end_object(heap, cells.type, 0, 0);
        *python_known_shape(heap, KEY_OF_CLOSURE, code) = shape;
    }
    python_give_shape(heap, cells.block, shape, cells.address + cells.type->bytes + count * 8);
}

bool python_function_has_data(struct python_heap *heap, struct python_object function) {
    struct interpreter *python = &heap->python;
    const uint64_t offsets[] = {
        python->layout.function_defaults, python->layout.function_defaults + 8UL,
        python->layout.function_closure, (uint64_t)function.type->dict_offset};
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        if (python_pointer(python, function.address + offsets[i]))
            return true;
    return false;
}

static uint32_t function_shape(struct python_heap *heap, const struct python_type *type,
                               uint32_t step) {
    struct objects *objects = heap->python.objects;
    const struct python_layout *layout = &heap->python.layout;
    python_begin_object(heap, type);
    VEC_EACH (word, heap->words)
        word->label = 0;
    python_set_word(heap, type->start + layout->function_defaults, WORD_HOLDS,
                    objects_add_text(objects, ".__defaults__"));
    python_set_word(heap, type->start + layout->function_defaults + 8, WORD_HOLDS,
                    objects_add_text(objects, ".__kwdefaults__"));
    return python_end_object(heap, type, step, 0);
}

/* A path shows only one that has data. */
void python_describe_function(struct python_heap *heap, struct python_object function) {
    struct interpreter *python = &heap->python;
    struct python_type *type = function.type;
    uint64_t code =
        checked_code(heap, python_pointer(python, function.address + python->layout.function_code));
    if (!type->shapes[0])
        type->shapes[0] = function_shape(heap, type, 0);
    uint32_t shape = type->shapes[0];
    if (code && python_function_has_data(heap, function)) {
        shape = *python_known_shape(heap, type->address, code);
        if (!shape)
            shape = function_shape(heap, type, step_for_code(heap, code));
        *python_known_shape(heap, type->address, code) = shape;
        struct python_object cells =
            python_field(heap, function.address + python->layout.function_closure, ROLE_TUPLE);
        if (cells.type)
            describe_closure(heap, cells, code);
    }
    python_give_shape(heap, function.block, shape, UINT64_MAX);
}

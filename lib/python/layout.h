/* layout.h: where each version of CPython keeps what is read of it, in bytes from the start of a
 * struct. tests/programs/python_layout.c checks a row against that version's own headers, and
 * prints the row for a new one. A field that a version lacks is 0. */
#pragma once
#include <stdint.h>

#define EACH_PYTHON_OFFSET(X)                                                                      \
    X(object_type)                                                                                 \
    X(object_length) /* of bytes or a string; the first word after any object's header */          \
    X(type_size)                                                                                   \
    X(type_dealloc)                                                                                \
    X(thread_id)                                                                                   \
    X(thread_frame) /* in 3.11 and 3.12, a _PyCFrame */                                            \
    X(cframe_frame)                                                                                \
    X(frame_previous)                                                                              \
    X(frame_code)                                                                                  \
    X(frame_instruction) /* an index before 3.11, and then a pointer */                            \
    X(frame_entry)       /* is_entry in 3.11, and then the owner */                                \
    X(frame_copy)        /* which thread's copy of the instructions it runs */                     \
    X(code_name)                                                                                   \
    X(code_file)                                                                                   \
    X(code_first_line)                                                                             \
    X(code_line_table)                                                                             \
    X(code_first_traceable)                                                                        \
    X(code_copies)                                                                                 \
    X(code_size) /* from 3.11 on, its instructions follow */                                       \
    X(bytes_data)                                                                                  \
    X(string_state)                                                                                \
    X(string_kind_bit) /* in its state: 3 bits, then `compact`, then `ascii` */                    \
    X(ascii_data)                                                                                  \
    X(compact_data)                                                                                \
    X(type_full_name) /* from here on, what only a scan reads */                                   \
    X(type_keys)      /* that its instances share */                                               \
    X(code_full_name)                                                                              \
    X(code_locals) /* their names. Before 3.11 those of free variables and cells come next */      \
    X(function_code)                                                                               \
    X(function_defaults) /* those of keywords come next */                                         \
    X(function_closure)                                                                            \
    X(frame_locals)                                                                                \
    X(frame_top)         /* of its values: a pointer in 3.9 and from 3.14 on, and else a count */  \
    X(frame_object_data) /* the frame that it has taken over */                                    \
    X(generator_frame)   /* a pointer before 3.11, and then the frame itself */                    \
    X(generator_state)                                                                             \
    X(running_state) /* two values of that */                                                      \
    X(cleared_state)                                                                               \
    X(set_mask) /* its table comes next */

struct python_layout {
    uint16_t minor; /* of version 3 */
#define AS_FIELD(name) uint16_t name;
    EACH_PYTHON_OFFSET(AS_FIELD)
#undef AS_FIELD
};

/* It ends with a row of zeros. A free-threaded build has a row of its own. */
extern const struct python_layout python_layouts[];

/* The same in all versions, in bytes from the end of an object's header. */
enum {
    PYTHON_TYPE_NAME = 8,
    PYTHON_TYPE_SIZE = 16,
    PYTHON_TYPE_ITEM_SIZE = 24,
    PYTHON_TYPE_FLAGS = 152,
    PYTHON_TYPE_WEAK_LIST_OFFSET = 192,
    PYTHON_TYPE_MEMBERS = 224,
    PYTHON_TYPE_BASE = 240,
    PYTHON_TYPE_DICT = 248,
    PYTHON_TYPE_DICT_OFFSET = 272,
    PYTHON_DICT_KEYS = 16,
    PYTHON_DICT_VALUES = 24,
    PYTHON_LIST_ITEMS = 8,
    PYTHON_WEAK_OBJECT = 0,
    PYTHON_WEAK_PREVIOUS = 24,
    PYTHON_WEAK_NEXT = 32,
};

/* The bits of a string's state, from string_kind_bit up. A character's width is in bytes. */
enum { PYTHON_STRING_WIDTH_MASK = 7, PYTHON_STRING_IS_COMPACT = 8, PYTHON_STRING_IS_ASCII = 16 };

/* `hex` is as PY_VERSION_HEX. 0 unless it is a release of version 3: betas still move their fields.
 */
static inline unsigned python_minor_of_release(uint64_t hex) {
    enum { FINAL = 0xf };
    if (hex >> 24 != 3 || (hex >> 4 & 15) != FINAL)
        return 0;
    return hex >> 16 & 255;
}

/* layout.h: where each version of CPython keeps what the shim reads, in bytes from the start of a
 * struct. tests/programs/python_layout.c checks a row against that version's own headers, and
 * prints the row for a new one. A field that a version lacks is 0. */
#pragma once
#include <stdint.h>

#define EACH_PYTHON_OFFSET(X)                                                                      \
    X(object_type)                                                                                 \
    X(object_length) /* of bytes or a string */                                                    \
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
    X(compact_data)

struct python_layout {
    uint16_t minor; /* of version 3 */
#define AS_FIELD(name) uint16_t name;
    EACH_PYTHON_OFFSET(AS_FIELD)
#undef AS_FIELD
};

/* It ends with a row of zeros. A free-threaded build has a row of its own. */
extern const struct python_layout python_layouts[];

#define PYTHON_FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

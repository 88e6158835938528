/* Built against one CPython's headers, it prints that version's row of the shim's table, and
 * fails unless the table has it. */
#define Py_BUILD_CORE
#include <Python.h>

#include <frameobject.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "preload/runtimes/python/layout.h"

static uint16_t kind_bit(void) {
    PyASCIIObject string = {.state = {.kind = 1}};
    unsigned state;
    memcpy(&state, &string.state, sizeof state);
    return (uint16_t)__builtin_ctz(state);
}

int main(void) {
    struct python_layout row = {.minor = PY_MINOR_VERSION,
                                .object_type = offsetof(PyObject, ob_type),
                                .object_length = offsetof(PyVarObject, ob_size),
                                .type_size = offsetof(PyTypeObject, tp_basicsize),
                                .type_dealloc = offsetof(PyTypeObject, tp_dealloc),
                                .thread_id = offsetof(PyThreadState, thread_id),
                                .code_name = offsetof(PyCodeObject, co_name),
                                .code_file = offsetof(PyCodeObject, co_filename),
                                .code_first_line = offsetof(PyCodeObject, co_firstlineno),
                                .bytes_data = offsetof(PyBytesObject, ob_sval),
                                .string_state = offsetof(PyASCIIObject, state),
                                .string_kind_bit = kind_bit(),
                                .ascii_data = sizeof(PyASCIIObject),
                                .compact_data = sizeof(PyCompactUnicodeObject)};
    _Static_assert(offsetof(PyASCIIObject, length) == offsetof(PyVarObject, ob_size), "one field");
#if PY_MINOR_VERSION == 9
    row.code_line_table = offsetof(PyCodeObject, co_lnotab);
#else
    row.code_line_table = offsetof(PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION <= 10
    row.thread_frame = offsetof(PyThreadState, frame);
    row.frame_previous = offsetof(PyFrameObject, f_back);
    row.frame_code = offsetof(PyFrameObject, f_code);
    row.frame_instruction = offsetof(PyFrameObject, f_lasti);
    row.code_size = sizeof(PyCodeObject);
#else
    row.frame_previous = offsetof(_PyInterpreterFrame, previous);
    row.code_first_traceable = offsetof(PyCodeObject, _co_firsttraceable);
    row.code_size = offsetof(PyCodeObject, co_code_adaptive);
#if PY_MINOR_VERSION == 11
    row.frame_entry = offsetof(_PyInterpreterFrame, is_entry);
#else
    row.frame_entry = offsetof(_PyInterpreterFrame, owner);
    _Static_assert(FRAME_OWNED_BY_FRAME_OBJECT == 2, "higher owners mark an entry");
#endif
#if PY_MINOR_VERSION <= 12
    row.thread_frame = offsetof(PyThreadState, cframe);
    row.cframe_frame = offsetof(_PyCFrame, current_frame);
    row.frame_code = offsetof(_PyInterpreterFrame, f_code);
    row.frame_instruction = offsetof(_PyInterpreterFrame, prev_instr);
#else
    row.thread_frame = offsetof(PyThreadState, current_frame);
    row.frame_code = offsetof(_PyInterpreterFrame, f_executable);
    row.frame_instruction = offsetof(_PyInterpreterFrame, instr_ptr);
#endif
#endif
#if defined(Py_GIL_DISABLED) && PY_MINOR_VERSION >= 14
    row.frame_copy = offsetof(_PyInterpreterFrame, tlbc_index);
    row.code_copies = offsetof(PyCodeObject, co_tlbc);
#endif
    printf("{%d", row.minor);
#define PRINT(name) printf(", %d", row.name);
    EACH_PYTHON_OFFSET(PRINT)
    puts("},");
    for (const struct python_layout *known = python_layouts; known->minor; known++)
        if (!memcmp(known, &row, sizeof row))
            return 0;
    return 1;
}

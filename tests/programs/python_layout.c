/* Built against one CPython's headers, it prints that version's row of the table, and
 * fails unless the table has it. */
#define Py_BUILD_CORE
#include <Python.h>

#include <frameobject.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#if PY_MINOR_VERSION >= 15
#include <internal/pycore_genobject.h>
#endif

#include "python/layout.h"

static uint16_t kind_bit(void) {
    PyASCIIObject string = {.state = {.kind = 1}};
    unsigned state;
    memcpy(&state, &string.state, sizeof state);
    return (uint16_t)__builtin_ctz(state);
}

#define CHECK(type, field, offset)                                                                 \
    _Static_assert(offsetof(type, field) == sizeof(PyObject) + (offset), #field)
CHECK(PyTypeObject, tp_name, PYTHON_TYPE_NAME);
CHECK(PyTypeObject, tp_basicsize, PYTHON_TYPE_SIZE);
CHECK(PyTypeObject, tp_itemsize, PYTHON_TYPE_ITEM_SIZE);
CHECK(PyTypeObject, tp_flags, PYTHON_TYPE_FLAGS);
CHECK(PyTypeObject, tp_weaklistoffset, PYTHON_TYPE_WEAK_LIST_OFFSET);
CHECK(PyTypeObject, tp_members, PYTHON_TYPE_MEMBERS);
CHECK(PyTypeObject, tp_base, PYTHON_TYPE_BASE);
CHECK(PyTypeObject, tp_dict, PYTHON_TYPE_DICT);
CHECK(PyTypeObject, tp_dictoffset, PYTHON_TYPE_DICT_OFFSET);
CHECK(PyDictObject, ma_keys, PYTHON_DICT_KEYS);
CHECK(PyDictObject, ma_values, PYTHON_DICT_VALUES);
CHECK(PyListObject, ob_item, PYTHON_LIST_ITEMS);
CHECK(PyWeakReference, wr_object, PYTHON_WEAK_OBJECT);
CHECK(PyWeakReference, wr_prev, PYTHON_WEAK_PREVIOUS);
CHECK(PyWeakReference, wr_next, PYTHON_WEAK_NEXT);

static void add_what_a_scan_reads(struct python_layout *row) {
    row->type_full_name = offsetof(PyHeapTypeObject, ht_qualname);
    row->type_keys = offsetof(PyHeapTypeObject, ht_cached_keys);
    row->function_code = offsetof(PyFunctionObject, func_code);
    row->function_defaults = offsetof(PyFunctionObject, func_defaults);
    row->function_closure = offsetof(PyFunctionObject, func_closure);
    row->set_mask = offsetof(PySetObject, mask);
#if PY_MINOR_VERSION <= 10
    row->code_full_name = offsetof(PyCodeObject, co_name);
    row->code_locals = offsetof(PyCodeObject, co_varnames);
    row->frame_locals = offsetof(PyFrameObject, f_localsplus);
    row->generator_frame = offsetof(PyGenObject, gi_frame);
#else
    row->code_full_name = offsetof(PyCodeObject, co_qualname);
    row->code_locals = offsetof(PyCodeObject, co_localsplusnames);
    row->frame_locals = offsetof(_PyInterpreterFrame, localsplus);
    row->frame_object_data = offsetof(PyFrameObject, _f_frame_data);
    row->generator_frame = offsetof(PyGenObject, gi_iframe);
    row->generator_state = offsetof(PyGenObject, gi_frame_state);
    row->running_state = FRAME_EXECUTING;
    row->cleared_state = FRAME_CLEARED;
#endif
#if PY_MINOR_VERSION == 9
    row->frame_top = offsetof(PyFrameObject, f_stacktop);
#elif PY_MINOR_VERSION == 10
    row->frame_top = offsetof(PyFrameObject, f_stackdepth);
#elif PY_MINOR_VERSION <= 13
    row->frame_top = offsetof(_PyInterpreterFrame, stacktop);
#else
    row->frame_top = offsetof(_PyInterpreterFrame, stackpointer);
#endif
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
    add_what_a_scan_reads(&row);
    printf("{%d", row.minor);
#define PRINT(name) printf(", %d", row.name);
    EACH_PYTHON_OFFSET(PRINT)
    puts("},");
    for (const struct python_layout *known = python_layouts; known->minor; known++)
        if (!memcmp(known, &row, sizeof row))
            return 0;
    return 1;
}

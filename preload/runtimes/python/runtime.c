#include "preload/runtimes/python/runtime.h"

#include "preload/loader/dynamic.h"
#include "preload/runtimes/python/objects.h"
#include "preload/runtimes/python/stack.h"

typedef void deallocator(void *object);

struct python python;
static deallocator *next_code_dealloc;

static deallocator **code_dealloc(void) {
    return (deallocator **)((char *)python.code_type + python.layout.type_dealloc);
}

static void count_death(void *code) {
    /* Relaxed: whoever runs other code at this address got it through the allocator, after this. */
    atomic_fetch_add_explicit(python_deaths_at((uintptr_t)code), 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&python.all_deaths, 1, memory_order_relaxed);
    next_code_dealloc(code);
}

/* 0 for a version that cannot be read. */
static unsigned minor_version(const struct dynamic_tables *tables) {
    const unsigned long *hex = dynamic_variable(tables, "Py_Version"); /* from 3.11 on */
    if (hex)
        return python_minor_of_release(*hex);
    const char *(*get_text)(void) = dynamic_function(tables, "Py_GetVersion");
    if (!get_text)
        return 0;
    const char *text = get_text();
    if (!strncmp(text, "3.9.", strlen("3.9.")))
        return 9;
    if (!strncmp(text, "3.10.", strlen("3.10.")))
        return 10;
    return 0;
}

/* The size of a code object tells a free-threaded build from the usual one, and both from a build
 * whose structs were changed. */
static const struct python_layout *layout_for(unsigned minor, const void *code_type) {
    for (const struct python_layout *row = python_layouts; code_type && row->minor; row++)
        if (row->minor == minor && PYTHON_FIELD(long, code_type, row->type_size) == row->code_size)
            return row;
    return NULL;
}

static void *either_function(const struct dynamic_tables *tables, const char *name,
                             const char *older_name) {
    void *function = dynamic_function(tables, name);
    if (function)
        return function;
    return dynamic_function(tables, older_name);
}

static struct code_range find_evaluator(const struct dynamic_tables *tables) {
    if (shim.settings.python == PYTHON_OFF)
        return (struct code_range){0};
    return dynamic_function_range(tables, "_PyEval_EvalFrameDefault");
}

static bool start(const struct dynamic_tables *tables) {
    shim.block->interpreter.is_free_threaded = false;
    const void *code_type = dynamic_variable(tables, "PyCode_Type");
    const struct python_layout *layout = layout_for(minor_version(tables), code_type);
    python.own_thread_state = dynamic_function(tables, "PyGILState_GetThisThreadState");
    python.attached_thread_state =
        either_function(tables, "PyThreadState_GetUnchecked", "_PyThreadState_UncheckedGet");
    python.is_finalizing = either_function(tables, "Py_IsFinalizing", "_Py_IsFinalizing");
    if (!layout || !python.own_thread_state || !python.attached_thread_state ||
        !python.is_finalizing)
        return false;
    python.layout = *layout;
    python.code_type = code_type;
    if (*code_dealloc() != count_death)
        next_code_dealloc = *code_dealloc();
    __atomic_store_n(code_dealloc(), count_death, __ATOMIC_RELEASE); /* after the one it calls */
    /* Such a build's objects start with more than a count. It takes none from malloc. */
    shim.block->interpreter.is_free_threaded = python.layout.object_type > sizeof(long);
    if (shim.settings.python == PYTHON_OBJECTS || shim.block->interpreter.is_free_threaded)
        python_objects_start(tables);
    return true;
}

static void stop(void) {
    python_objects_stop();
    if (*code_dealloc() == count_death)
        *code_dealloc() = next_code_dealloc;
}

static void forget(bool is_unloaded) {
    if (is_unloaded)
        python_objects_forget();
    for (size_t slot = 0; slot < 1 << DEATH_SLOT_BITS; slot++)
        python.deaths[slot]++;
    python.all_deaths++;
}

const struct runtime python_runtime = {
    .id = RUNTIME_PYTHON,
    .find_evaluator = find_evaluator,
    .start = start,
    .add_frames = python_stack,
    .stop = stop,
    .forget = forget,
};

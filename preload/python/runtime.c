#include "preload/python/runtime.h"

#include "preload/loader/dynamic.h"
#include "preload/python/objects.h"
#include "preload/python/stack.h"
#include "preload/unwind/walker.h"

typedef void deallocator(void *object);

struct python python;
static const struct link_map *followed;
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

/* Of a release of version 3, and otherwise 0: betas still move their fields. */
static unsigned minor_version(const struct dynamic_tables *tables) {
    enum { FINAL = 0xf };
    const unsigned long *hex = dynamic_variable(tables, "Py_Version");
    if (hex)
        return *hex >> 24 == 3 && (*hex >> 4 & 15) == FINAL ? *hex >> 16 & 255 : 0;
    const char *(*get_text)(void) = dynamic_function(tables, "Py_GetVersion");
    const char *text = get_text ? get_text() : "";
    return !strncmp(text, "3.9.", 4) ? 9 : !strncmp(text, "3.10.", 5) ? 10 : 0;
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
    return function ? function : dynamic_function(tables, older_name);
}

static bool follow(const struct dynamic_tables *tables, struct code_range evaluator) {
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
    shim.evaluator[0] = evaluator;
    shim.evaluator[1] = walker_find_cold_part(evaluator);
    if (shim.settings.python == PYTHON_OBJECTS)
        python_objects_start(tables);
    shim.add_python_frames = python_stack;
    shim.skips_stack_cache = true;
    shim_new_generation(); /* stacks that were numbered earlier lack the evaluator's mark */
    return true;
}

void python_examine_module(const void *address) {
    struct dynamic_tables tables;
    struct loaded_object module;
    if (followed || shim.phase != SHIM_TRACING || !*shim.generation ||
        shim.settings.python == PYTHON_OFF || !dynamic_tables_at(address, &tables))
        return;
    struct code_range evaluator = dynamic_function_range(&tables, "_PyEval_EvalFrameDefault");
    if (!evaluator.bytes || !glibc_find_object(address, &module))
        return;
    bool is_known = follow(&tables, evaluator);
    followed = is_known ? module.map : NULL;
    shim.block->python.is_followed = is_known;
    shim.block->python.is_present = true;
    /* Such a build's objects start with more than a count. */
    shim.block->python.is_free_threaded = is_known && python.layout.object_type > sizeof(long);
}

static int examine_loaded(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size, (void)unused;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            python_examine_module((void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr));
    return 0;
}

void python_examine_all(void) {
    dl_iterate_phdr(examine_loaded, NULL);
}

static void forget(void) {
    followed = NULL;
    shim.evaluator[0] = shim.evaluator[1] = (struct code_range){0};
    for (size_t slot = 0; slot < 1 << DEATH_SLOT_BITS; slot++)
        python.deaths[slot]++;
    python.all_deaths++;
}

void python_stop(void) {
    if (!followed)
        return;
    python_objects_stop();
    if (*code_dealloc() == count_death)
        *code_dealloc() = next_code_dealloc;
    forget();
}

void python_note_loader_free(const void *block) {
    if (followed && block == followed) {
        python_objects_forget();
        forget();
    }
}

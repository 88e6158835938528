#include "snapshot/runtime_heaps.h"

#include "base/text.h"
#include "snapshot/memory_groups.h"

static const struct runtime_heap {
    const char *name;
    const char *modules[5]; /* globs of the names of its files */
    const char *advice;     /* NULL if the collector has notes of its own on it */
    bool sizes_its_heap;    /* which may grow with no leak, so a gate does not count it */
    bool needs_extension;   /* to call a C function */
} rows[] = {
    {.name = "Ruby",
     .modules = {"ruby", "ruby[0-9]*", "libruby*"},
     .advice = "its lines and variables are not seen; ObjectSpace.trace_object_allocations and "
               "dump_all show them"},
    {.name = "PHP",
     .needs_extension = true,
     .modules = {"php", "php[0-9]*", "php-[cf]*", "libphp*"},
     .advice = "its lines and variables are not seen, and its heap is direct mappings; the memprof "
               "extension shows them"},
    {.name = "Perl",
     .needs_extension = true,
     .modules = {"perl", "perl5*", "libperl*"},
     .advice = "its lines and variables are not seen; Devel::MAT shows them"},
    {.name = "Lua",
     .needs_extension = true,
     .modules = {"lua", "lua5*", "luajit*", "liblua*"},
     .advice = "its lines and variables are not seen; collectgarbage(\"count\") round a suspect "
               "call shows what it keeps"},
    {.name = "Tcl",
     .needs_extension = true,
     .modules = {"tclsh*", "wish*", "libtcl[0-9]*"},
     .advice = "its lines and variables are not seen, and its objects are in pools, whose free "
               "lists seem to hold them; `info vars` and `array size` show what it keeps"},
    {.name = RUNTIME_GO,
     .advice =
         "its own heap is seen only as mappings; a heap profile from runtime/pprof shows its lines",
     .sizes_its_heap = true},
    {.name = ".NET",
     .modules = {"libcoreclr.so", "libclrgc*.so"},
     .advice = "its own heap is seen only as mappings; dotnet-gcdump shows its objects",
     .sizes_its_heap = true},
    {.name = "Java", .modules = {"libjvm.so"}, .sizes_its_heap = true},
    {.name = "Node",
     .needs_extension = true,
     .modules = {"node", "nodejs", "libnode.*", "libv8*"},
     .sizes_its_heap = true},
};

static const struct runtime_heap *row_of_file(const char *path) {
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (text_matches_any(text_basename(path), rows[i].modules))
            return &rows[i];
    return NULL;
}

const char *runtime_heaps_name_of(const char *path) {
    const struct runtime_heap *row = row_of_file(path);
    return row ? row->name : NULL;
}

bool runtime_heaps_is_collected(const char *path) {
    const struct runtime_heap *row = row_of_file(path);
    return row && row->sizes_its_heap;
}

bool runtime_heaps_needs_extension(const char *name) {
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (text_same(rows[i].name, name))
            return rows[i].needs_extension;
    return false;
}

void runtime_heaps_add_note(struct snapshot *snapshot, const char *name) {
    snapshot_set_text(snapshot, TEXT_RUNTIME, name);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (text_same(rows[i].name, name) && rows[i].advice)
            snapshot_add_message(snapshot, NOTE_UNSEEN_RUNTIME, "it runs %s: %s", name,
                                 rows[i].advice);
}

static bool maps_for_a_collector(const struct snapshot *snapshot, const struct frame *frame,
                                 bool is_go) {
    if (is_go)
        return !frame->function || text_starts(frame->function, "x_cgo_");
    const struct module *module = frame_module(snapshot, frame);
    const struct runtime_heap *row = module ? row_of_file(module->path) : NULL;
    return row && row->sizes_its_heap;
}

void runtime_heaps_measure(struct snapshot *snapshot) {
    bool is_go = text_same(snapshot->texts[TEXT_RUNTIME], RUNTIME_GO);
    int64_t bytes = 0;
    VEC_EACH (stack, snapshot->stacks)
        if (memory_kind_of(stack) == MEMORY_MAPPINGS &&
            maps_for_a_collector(snapshot, stack_frame(snapshot, stack, 0), is_go))
            bytes += stack->figures[RESIDENT_BYTES];
    VEC_EACH (group, snapshot->groups) /* without cgo, Go makes its own system calls */
        if (is_go && group->kind == MEMORY_MAPPINGS)
            bytes += group->resident_bytes;
    if (snapshot->texts[TEXT_RUNTIME] || bytes)
        snapshot_set(snapshot, FACT_RUNTIME_HEAP_BYTES, bytes);
}

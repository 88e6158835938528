#include "collector/process/runtimes.h"

#include "base/files.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"

#include <string.h>

static bool has(const struct buffer *text, const char *part) {
    return text->count && memmem(text->items, text->count, part, strlen(part));
}

struct runtimes runtimes_read(const struct remote *remote, bool has_python) {
    struct buffer text = {0}; /* flags may come by either */
    file_read(remote->proc_fd, "environ", &text);
    file_read(remote->proc_fd, "cmdline", &text);
    struct runtimes runtimes = {
        has_python, has(&text, "PYTHONMALLOC=malloc"),
        has(&text, "frames-native-stack") || has(&text, "frames_native_stack"),
        has(&text, "+PreserveFramePointer"),
        now_ms_on(CLOCK_REALTIME) - now_ms_on(CLOCK_BOOTTIME) + proc_started_ms(remote->pid)};
    VEC_FREE(text);
    return runtimes;
}

bool runtimes_has_python_heap(const struct runtimes *runtimes, struct python_state state) {
    return state.has_objects && !runtimes->python_uses_malloc;
}

static const char *python_note(const struct runtimes *runtimes, struct python_state state,
                               enum python_mode mode) {
    if (!runtimes->has_python && !state.is_present)
        return NULL;
    if (mode != PYTHON_OFF && !state.is_followed)
        return "stacks are native only: this Python is no release of CPython 3.9 to 3.15 that "
               "exports its symbols; PYTHONMALLOC=malloc shows its small objects as blocks";
    if (runtimes->python_uses_malloc || state.has_objects)
        return NULL;
    if (mode == PYTHON_OBJECTS)
        return "Python's small objects are not recorded, as its allocator has other hooks, such as "
               "tracemalloc's or those of -X dev; its arenas are direct mappings";
    if (state.is_free_threaded)
        return "a free-threaded Python keeps objects of all sizes in mappings that it has reserved "
               "beforehand, so no line shows their growth; MTRACE_PYTHON=objects records each one";
    return "Python's small objects show only as the direct mappings that hold them; "
           "MTRACE_PYTHON=objects records each one, as PYTHONMALLOC=malloc does more slowly";
}

void runtimes_add_python_note(const struct runtimes *runtimes, struct python_state state,
                              enum python_mode mode, struct snapshot *snapshot) {
    const char *note = python_note(runtimes, state, mode);
    if (note)
        snapshot_add_message(snapshot, NOTE_RUNTIME, "%s", note);
}

void runtimes_add_jit_note(const struct runtimes *runtimes, bool has_perf_map,
                           struct snapshot *snapshot) {
    bool has_node = false, has_java = false;
    VEC_EACH (module, snapshot->modules) {
        const char *name = text_basename(module->path);
        has_node |=
            !strcmp(name, "node") || !strcmp(name, "nodejs") || text_starts(name, "libnode.");
        has_java |= !strcmp(name, "libjvm.so");
    }
    if (has_node && !(has_perf_map && runtimes->node_names_all_functions))
        snapshot_add_message(snapshot, NOTE_RUNTIME,
                             "to see JavaScript's functions, start node with --perf-basic-prof "
                             "--interpreted-frames-native-stack");
    else if (has_java && !(has_perf_map && runtimes->java_keeps_frame_pointers))
        snapshot_add_message(
            snapshot, NOTE_RUNTIME,
            "to see Java's methods, %srun `jcmd %lld Compiler.perfmap` before a snapshot, or give "
            "it -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
            runtimes->java_keeps_frame_pointers ? ""
                                                : "start java with -XX:+PreserveFramePointer, and ",
            (long long)snapshot->facts[FACT_PID]);
}

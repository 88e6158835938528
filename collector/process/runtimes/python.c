/* CPython. Its option makes it take even its small objects from malloc. */
#include "collector/process/runtimes/runtimes.h"

static const char *note(const struct runtime_facts *facts) {
    enum python_mode mode = facts->settings->python;
    if (mode != PYTHON_OFF && !facts->state.is_followed)
        return "stacks are native only: this Python is no release of CPython 3.9 to 3.15 that "
               "exports its symbols; PYTHONMALLOC=malloc shows its small objects as blocks";
    if (facts->has_option || facts->state.has_objects)
        return NULL;
    if (mode == PYTHON_OBJECTS)
        return "Python's small objects are not recorded, as its allocator has other hooks, such as "
               "tracemalloc's or those of -X dev; its arenas are direct mappings";
    if (facts->state.is_free_threaded)
        return "a free-threaded Python keeps objects of all sizes in mappings that it has reserved "
               "beforehand, so no line shows their growth; MTRACE_PYTHON=objects records each one";
    return "Python's small objects show only as the direct mappings that hold them, but `mtracer "
           "holders` names their variables; "
           "MTRACE_PYTHON=objects records each one with its line";
}

const struct runtime python_runtime = {
    .title = "Python",
    .modules = (const char *const[]){"python*", "libpython*", NULL},
    .options = (const char *const[]){"PYTHONMALLOC=malloc", NULL},
    .id = RUNTIME_PYTHON,
    .language = LANGUAGE_PYTHON,
    .further_lines = "(further lines of Python)",
    .note = note,
};

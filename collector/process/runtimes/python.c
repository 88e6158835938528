/* CPython. Its option makes it take even its small objects from malloc. */
#include "collector/process/runtimes/runtimes.h"

#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static const char *note(const struct runtime_facts *facts) {
    enum python_mode mode = facts->settings->python;
    if (mode != PYTHON_OFF && !facts->state.is_followed)
        return "stacks are native only: this Python is no release of CPython 3.9 to 3.15 that "
               "exports its symbols; PYTHONMALLOC=malloc shows its small objects as blocks";
    if (facts->has_option || facts->state.has_objects)
        return NULL;
    if (mode == PYTHON_OBJECTS || (mode != PYTHON_OFF && facts->state.is_free_threaded))
        return "Python's small objects are not recorded, as its allocator has other hooks, such as "
               "tracemalloc's or those of -X dev; its arenas are direct mappings";
    return "Python's small objects show only as the direct mappings that hold them, but `mtracer "
           "holders` names their variables; "
           "MTRACE_PYTHON=objects records each one with its line";
}

static bool exists(int root_fd, const char *folder, size_t length, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%.*s/%s", root_fd < 0 ? "" : ".", (int)length, folder, name);
    return !faccessat(root_fd < 0 ? AT_FDCWD : root_fd, path, F_OK, 0);
}

/* The interpreter knows its standard library by a file that is in it, and so do we. */
static enum frame_author find_author(int root_fd, const char *file) {
    if (*file != '/' || !text_ends(file, ".py") ||
        language_author_of_file(LANGUAGE_PYTHON, file) == AUTHOR_PACKAGE)
        return 0;
    size_t folder = (size_t)(strrchr(file, '/') - file);
    if (!exists(root_fd, file, folder, text_basename(file)))
        return 0;
    for (size_t length = folder; length; length--)
        if (file[length] == '/' && exists(root_fd, file, length, "os.py") &&
            exists(root_fd, file, length, "encodings"))
            return AUTHOR_STANDARD_LIBRARY;
    return AUTHOR_USER;
}

const struct runtime python_runtime = {
    .title = "Python",
    .modules = (const char *const[]){"python*", "libpython*", NULL},
    .options = (const char *const[]){"PYTHONMALLOC=malloc", NULL},
    .id = RUNTIME_PYTHON,
    .language = LANGUAGE_PYTHON,
    .further_lines = "(further lines of Python)",
    .note = note,
    .find_author = find_author,
    .hiding_option = "PYTHONMALLOC=mimalloc",
};

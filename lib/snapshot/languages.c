#include "snapshot/languages.h"

#include "base/text.h"

#include <string.h>

const char *frame_language(const struct frame *frame) {
    static const char *const names[] = {NULL, "python", "javascript", "java", "jit"};
    size_t number = (frame->flags & FRAME_LANGUAGE) / FRAME_PYTHON;
    return number < COUNT_OF(names) ? names[number] : "jit";
}

static bool is_in_package(const char *path) {
    return strstr(path, "/site-packages/") || strstr(path, "/dist-packages/") ||
           strstr(path, "/node_modules/");
}

static enum frame_author of_python(const char *file) {
    const char *name = text_basename(file);
    if (is_in_package(file))
        return AUTHOR_PACKAGE;
    /* A script in a bin folder only starts a package. Code from "<string>" is mostly generated. */
    bool is_launcher = !strchr(name, '.') && name - file >= 4 && text_starts(name - 4, "bin/");
    if (is_launcher || text_matches_any(file, (const char *[]){"<frozen *", "*/lib/python3*/*",
                                                               "*/lib64/python3*/*", NULL}))
        return AUTHOR_STANDARD_LIBRARY;
    return strcmp(file, "<string>") != 0 ? AUTHOR_USER : AUTHOR_PACKAGE;
}

/* An extension or an embedding program is the user's, unless it was installed. */
static enum frame_author of_native(const struct module *module, const struct frame *frame) {
    static const char *const runtimes[] = {"python*",  "libpython*", "node",    "nodejs",
                                           "libnode*", "libjvm.so",  "libjli*", NULL};
    static const char *const installed[] = {"/lib/*",  "/lib64/*",        "/usr/lib*", "/usr/bin/*",
                                            "*/jvm/*", "*/lib-dynload/*", NULL};
    if (!module || text_matches_any(text_basename(module->path), runtimes) ||
        is_in_package(module->path) || text_matches_any(module->path, installed))
        return AUTHOR_RUNTIME;
    return !frame->file && strstr(module->path, "/lib/") ? AUTHOR_RUNTIME : AUTHOR_USER;
}

enum frame_author frame_author(const struct snapshot *snapshot, const struct frame *frame) {
    static const char *const of_java[] = {"java.*", "javax.*", "jdk.*", "sun.*", "com.sun.*", NULL};
    const char *file = frame->file ? frame->file : "";
    switch (frame->flags & FRAME_LANGUAGE) {
    case FRAME_PYTHON:
        return of_python(file);
    case FRAME_JAVASCRIPT:
        return is_in_package(file)                    ? AUTHOR_PACKAGE
               : !*file || text_starts(file, "node:") ? AUTHOR_STANDARD_LIBRARY
                                                      : AUTHOR_USER;
    case FRAME_JAVA:
        return !frame->function || text_matches_any(frame->function, of_java)
                   ? AUTHOR_STANDARD_LIBRARY
                   : AUTHOR_USER;
    default:
        return of_native(frame_module(snapshot, frame), frame);
    }
}

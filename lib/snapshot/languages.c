#include "snapshot/languages.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static const char *file_of(const struct frame *frame) {
    return text_or(frame->file, "");
}

static bool is_in_package(const char *path) {
    return strstr(path, "/site-packages/") || strstr(path, "/dist-packages/") ||
           strstr(path, "/node_modules/");
}

/* A frozen program names its files from the roots of their packages. */
static bool is_frozen_standard_file(const char *file) {
    static const char modules[] = " abc argparse ast asyncio base64 bisect bz2 calendar codecs "
                                  "collections concurrent configparser contextlib copy"
                                  " copyreg csv ctypes dataclasses datetime dbm decimal difflib "
                                  "dis email encodings enum fnmatch fractions functools"
                                  " genericpath gettext glob gzip hashlib heapq hmac html http "
                                  "importlib inspect io ipaddress json keyword linecache"
                                  " locale logging lzma mimetypes multiprocessing numbers opcode "
                                  "operator os pathlib pickle pkgutil platform"
                                  " posixpath pprint queue random re reprlib runpy selectors shlex "
                                  "shutil signal socket socketserver sqlite3"
                                  " sre_compile sre_parse ssl stat statistics string struct "
                                  "subprocess sysconfig tarfile tempfile textwrap threading"
                                  " tokenize traceback types typing unittest urllib uuid warnings "
                                  "weakref wsgiref xml xmlrpc zipfile zoneinfo ";
    char word[32];
    snprintf(word, sizeof word, " %.*s ", (int)strcspn(file, "./"), file);
    return text_ends(file, ".py") && strstr(modules, word);
}

/* Libraries make methods and constructors from strings, as dataclasses and namedtuple do. */
static bool is_generated_python(const struct frame *frame) {
    const char *function = text_or(frame->function, "");
    return text_same(frame->file, "<string>") &&
           (text_starts(function, "__") || text_same(function, "<lambda>"));
}

static enum frame_author of_python(const struct frame *frame) {
    const char *file = file_of(frame);
    const char *name = text_basename(file);
    if (is_in_package(file) || is_generated_python(frame))
        return AUTHOR_PACKAGE;
    /* A script in a bin folder only starts a package. */
    bool is_launcher = !strchr(name, '.') && name - file >= 4 && text_starts(name - 4, "bin/");
    if (is_launcher || is_frozen_standard_file(file) ||
        text_matches_any(
            file, (const char *[]){"<frozen *", "*/lib/python3*/*", "*/lib64/python3*/*", NULL}))
        return AUTHOR_STANDARD_LIBRARY;
    return AUTHOR_USER;
}

static enum frame_author of_javascript(const struct frame *frame) {
    const char *file = file_of(frame);
    if (is_in_package(file))
        return AUTHOR_PACKAGE;
    if (!*file || text_starts(file, "node:"))
        return AUTHOR_STANDARD_LIBRARY;
    return AUTHOR_USER;
}

static enum frame_author of_java(const struct frame *frame) {
    static const char *const own[] = {"java.*", "javax.*", "jdk.*", "sun.*", "com.sun.*", NULL};
    if (!frame->function || text_matches_any(frame->function, own))
        return AUTHOR_STANDARD_LIBRARY;
    return AUTHOR_USER;
}

static const struct language_row {
    const char *name;
    const char *modules[4]; /* globs of the files of its runtime */
    enum frame_author (*author)(const struct frame *frame);
    bool is_interpreted;
    const char *containers[10];
} rows[] = {
    [LANGUAGE_NATIVE] = {.name = NULL},
    [LANGUAGE_PYTHON] = {.name = "python",
                         .modules = {"python*", "libpython*"},
                         .author = of_python,
                         .is_interpreted = true,
                         .containers = {"dict", "list", "tuple", "set", "frozenset", "deque",
                                        "defaultdict", "OrderedDict", "Counter"}},
    [LANGUAGE_JAVASCRIPT] = {.name = "javascript",
                             .modules = {"node", "nodejs", "libnode*"},
                             .author = of_javascript},
    [LANGUAGE_JAVA] = {.name = "java", .modules = {"libjvm.so", "libjli*"}, .author = of_java},
    [LANGUAGE_JIT] = {.name = "jit"},
};

static const struct language_row *row_of(const struct frame *frame) {
    return &rows[frame->language < COUNT_OF(rows) ? frame->language : LANGUAGE_JIT];
}

const char *frame_language(const struct frame *frame) {
    return row_of(frame)->name;
}

bool frame_is_interpreted(const struct frame *frame) {
    return row_of(frame)->is_interpreted;
}

static bool is_a_runtime(const struct module *module) {
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (text_matches_any(text_basename(module->path), rows[i].modules))
            return true;
    return false;
}

/* An extension or an embedding program is the user's, unless it was installed. */
static enum frame_author of_native(const struct module *module, const struct frame *frame) {
    static const char *const installed[] = {"/lib/*",  "/lib64/*",        "/usr/lib*", "/usr/bin/*",
                                            "*/jvm/*", "*/lib-dynload/*", NULL};
    if (!module || is_a_runtime(module) || is_in_package(module->path) ||
        text_matches_any(module->path, installed))
        return AUTHOR_RUNTIME;
    if (!frame->file && strstr(module->path, "/lib/"))
        return AUTHOR_RUNTIME;
    return AUTHOR_USER;
}

enum frame_author frame_author(const struct snapshot *snapshot, const struct frame *frame) {
    if (frame->author)
        return frame->author;
    if (row_of(frame)->author)
        return row_of(frame)->author(frame);
    return of_native(frame_module(snapshot, frame), frame);
}

enum frame_author language_author_of_file(enum language language, const char *file) {
    return rows[language].author(&(struct frame){.file = file, .language = (uint8_t)language});
}

bool language_has_container(enum language language, const char *name) {
    return text_matches_any(name,
                            row_of(&(struct frame){.language = (uint8_t)language})->containers);
}

#include "snapshot/function_names.h"

#include "base/glibc_files.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define HEX "0123456789abcdef"

static bool starts_with_any(const char *text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (text_starts(text, *prefixes))
            return true;
    return false;
}

static bool starts_clone_suffix(const char *text) {
    static const char *const kinds[] = {"constprop",   "isra",  "part",       "cold",
                                        "lto_priv",    "llvm",  "localalias", "__uniq",
                                        "specialized", "clone", NULL};
    for (const char *const *kind = kinds; *kind; kind++)
        if (text_starts(text + 1, *kind) && strchr(".", text[1 + strlen(*kind)]))
            return true;
    return isdigit((unsigned char)text[1]) && !text[1 + strspn(text + 1, "0123456789")];
}

void name_add_stable(struct buffer *out, const char *name) {
    for (const char *at = name; *at; at++) {
        if ((*at == '.' && at > name && starts_clone_suffix(at)) || (*at == '@' && at > name) ||
            (*at == ' ' && text_starts(at, " [clone ")))
            break;
        if (*at == ':' && text_starts(at, "::h") && strspn(at + 3, HEX) == 16)
            at += 18;
        else if (*at == '[' && strspn(at + 1, HEX) >= 8 && at[1 + strspn(at + 1, HEX)] == ']')
            at += 1 + strspn(at + 1, HEX);
        else
            buffer_add_byte(out, *at);
    }
}

size_t name_length_before_parameters(const char *name) {
    const char *close = strrchr(name, ')');
    if (!close || close[1 + strspn(close + 1, " constvlaie&")])
        return strlen(name);
    int depth = 0;
    for (const char *at = close; at > name; at--) {
        if ((depth += (*at == ')') - (*at == '(')))
            continue;
        bool is_call_operator = at - name >= 8 && text_starts(at - 8, "operator()");
        return is_call_operator ? strlen(name) : (size_t)(at - name);
    }
    return strlen(name);
}

/* Past the bracket that closes the one at `at`. */
static const char *skip_group(const char *at) {
    int depth = 0;
    do {
        if (text_starts(at, "operator"))
            at += 8 + strspn(at + 8, "<>-=");
        else if (text_starts(at, "->"))
            at += 2;
        if (!*at)
            break;
        depth += !!strchr("<([{", *at) - !!strchr(">)]}", *at);
    } while (*++at && depth > 0);
    return at;
}

/* Copies "operator" and its symbol, whose brackets are not groups. */
static const char *add_operator(struct buffer *out, const char *at) {
    const char *end = at + strlen("operator");
    if (text_starts(end, "()") || text_starts(end, "[]"))
        end += 2;
    else if (*end == ' ')
        end += strcspn(end, "(<");
    else
        end += strspn(end, "<>=!+-*/%^&|~,");
    buffer_add(out, at, (size_t)(end - at));
    return end + text_starts(end, " <");
}

static void add_shortened(struct buffer *out, const char *name) {
    size_t start = out->count;
    for (const char *at = name; *at;) {
        bool at_word = at == name || (!isalnum((unsigned char)at[-1]) && at[-1] != '_');
        if (at_word && text_starts(at, "operator") && !isalnum((unsigned char)at[8]) &&
            at[8] != '_') {
            at = add_operator(out, at);
        } else if (text_starts(at, "(anonymous namespace)::")) {
            at += strlen("(anonymous namespace)::");
        } else if (*at == '<' && at == name) { /* Rust's <Type as Trait>::method */
            at += 1 + strspn(at + 1, "&");
            at += text_starts(at, "mut ") ? 4 : 0;
            at += text_starts(at, "dyn ") ? 4 : 0;
            buffer_add(out, at, strcspn(at, "<> "));
            at = skip_group(name);
        } else if (*at == '<' || *at == '(' || text_starts(at, "[abi:") || text_starts(at, "::<")) {
            at = skip_group(at + (*at == ':' ? 2 : 0));
            at += text_starts(at, " const") ? 6 : 0;
        } else if (*at == '{') {
            const char *end = skip_group(at);
            buffer_add(out, text_starts(at, "{lambda") ? "{lambda}" : at,
                       text_starts(at, "{lambda") ? 8 : (size_t)(end - at));
            at = end;
        } else if (*at == ' ' && at[1 + strspn(at + 1, "& ")] &&
                   strpbrk(at, "(<")) { /* a return type ends */
            out->count = start;
            at++;
        } else {
            buffer_add_byte(out, *at++);
        }
    }
    if (out->count == start)
        buffer_add_text(out, name);
}

void name_add_short(struct buffer *out, const char *name) {
    struct buffer stable = {0};
    name_add_stable(&stable, name);
    add_shortened(out, buffer_text(&stable));
    VEC_FREE(stable);
}

static bool is_library_name(const char *name) {
    static const char *const prefixes[] = {"std::",
                                           "__gnu_cxx::",
                                           "__cxxabiv1::",
                                           "alloc::",
                                           "core::",
                                           "hashbrown::",
                                           "__rust_",
                                           "__rdl_",
                                           "__rg_",
                                           "__rustc::",
                                           "execute_native_thread_routine",
                                           NULL};
    return starts_with_any(name, prefixes);
}

/* Valgrind gives inlined functions without their namespaces, and files without their folders. */
static bool is_library_file(const char *file, bool is_inlined) {
    /* A program's own files may have these names too, so they count only for inlined functions. */
    static const char *const usual_in_libraries[] = {
        "alloc*.h",    "*_allocator.h", "range*.h",   "tuple",     "vector",    "deque",
        "list",        "map",           "set",        "string",    "memory",    "new",
        "functional",  "optional",      "variant",    "any",       "__*",       "alloc.rs",
        "boxed.rs",    "borrow.rs",     "collect.rs", "entry.rs",  "fmt.rs",    "function.rs",
        "iterator.rs", "map.rs",        "mod.rs",     "node.rs",   "option.rs", "panic*.rs",
        "range.rs",    "raw.rs",        "rc.rs",      "result.rs", "rt.rs",     "set.rs",
        "slice.rs",    "spec_*.rs",     "str.rs",     "string.rs", "sync.rs",   NULL};
    static const char *const headers[] = {
        "stl_*.h",           "new_allocator.h",    "alloc_traits.h",
        "allocated_ptr.h",   "basic_string.h",     "*.tcc",
        "hashtable.h",       "hashtable_policy.h", "unordered_map.h",
        "unordered_set.h",   "unique_ptr.h",       "shared_ptr.h",
        "shared_ptr_base.h", "std_function.h",     "std_thread.h",
        "invoke.h",          "raw_vec.rs",         NULL};
    if (strchr(file, '/'))
        return strstr(file, "/include/c++/") || text_starts(file, "/rustc/") ||
               text_starts(file, "/rust/deps/") || strstr(file, "/rustlib/src/") ||
               text_starts(file, "library/core/") || text_starts(file, "library/alloc/") ||
               text_starts(file, "library/std/");
    return text_matches_any(file, headers) ||
           (is_inlined && text_matches_any(file, usual_in_libraries));
}

/* An allocator's entry points and slow paths, where it is linked in. */
static bool is_allocator_name(const char *name) {
    static const char *const patterns[] = {"je_*",           "_rjem_*",     "mi_*alloc*",
                                           "mi_new*",        "_mi_*",       "tc_*alloc*",
                                           "tc_new*",        "tcmalloc::*", "malloc_default*",
                                           "*hook_invoke_*", "do_rallocx*", "imalloc*",
                                           "[mrx]allocx",    NULL};
    return strchr("j_mthdirx", *name) && text_matches_any(name, patterns);
}

/* Names that are wrappers wherever they appear. A program's own take --alloc-fn. */
static bool is_wrapper_name(const char *name) {
    static const char *const patterns[] = {"malloc",
                                           "calloc",
                                           "realloc",
                                           "reallocarray",
                                           "operator new*",
                                           "strdup",
                                           "strndup",
                                           "wcsdup",
                                           "__strdup",
                                           "__strndup",
                                           "__GI___strn*dup",
                                           "__GI___strdup",
                                           "[xze][mcz]alloc",
                                           "[xze]realloc",
                                           "[xze]strdup",
                                           "[xze]strndup",
                                           "xmallocz",
                                           "xmemdup*",
                                           "xreallocarray",
                                           "z*alloc_*",
                                           "valkey_*alloc",
                                           "ztry*alloc*",
                                           "safe_[mc]alloc",
                                           "safe_realloc",
                                           "checked_malloc",
                                           "sh_x*alloc",
                                           "ckmalloc",
                                           "g_malloc*",
                                           "g_realloc*",
                                           "g_try_*alloc*",
                                           "g_strdup",
                                           "g_strndup",
                                           "g_slice_alloc*",
                                           "qMalloc",
                                           "qRealloc",
                                           "CRYPTO_[mz]alloc",
                                           "CRYPTO_realloc",
                                           "av_malloc*",
                                           "av_realloc*",
                                           "ngx_alloc",
                                           "ngx_calloc",
                                           "ngx_memalign",
                                           "PyMem_*alloc",
                                           "PyObject_[MCR]*alloc",
                                           "_PyMem_*alloc",
                                           "_PyObject_[MCR]*alloc",
                                           "Perl_safesys*alloc",
                                           "sqlite3M*alloc*",
                                           "sqlite3Realloc",
                                           "sqlite3MemRealloc",
                                           "sqlite3Db*alloc*",
                                           "sqlite3_*alloc*",
                                           "luaM_*alloc*",
                                           "l_alloc",
                                           "llvm::safe_*alloc",
                                           "llvm::allocate_buffer",
                                           "jv_mem_*alloc*",
                                           NULL};
    return (strstr(name, "alloc") || strstr(name, "dup") || strstr(name, "new") ||
            strstr(name, "memalign")) &&
           text_matches_any(name, patterns);
}

enum frame_role frame_role(const struct snapshot *snapshot, const struct frame *frame) {
    static const char *const startup[] = {
        "_start", "__libc_start_*", "(below main)", "start_thread",  "clone",
        "clone3", "__clone",        "__clone3",     "__GI___clone*", NULL};
    const struct module *module = frame_module(snapshot, frame);
    const char *library = module ? text_basename(module->path) : "";
    if (frame->flags & FRAME_MARKS || frame->language)
        return ROLE_OWN;
    if (text_starts(library, "libstdc++") || text_starts(library, "libc++") ||
        (frame->file && is_library_file(frame->file, frame->flags & FRAME_INLINED &&
                                                         !(frame->flags & FRAME_HAS_OFFSET))))
        return ROLE_LIBRARY;
    if (!frame->function)
        return text_starts(library, "libc.so") || glibc_file_is_libc(library) ||
                       glibc_file_is_libpthread(library)
                   ? ROLE_STARTUP
                   : ROLE_OWN;
    struct buffer text = {0};
    name_add_short(&text, frame->function);
    const char *name = buffer_text(&text),
               *trait = *frame->function == '<' ? strstr(frame->function, " as ") : NULL;
    bool is_blanket_impl = trait &&
                           !memchr(frame->function, ':', (size_t)(trait - frame->function)) &&
                           is_library_name(trait + 4);
    enum frame_role role = is_library_name(name) || is_blanket_impl           ? ROLE_LIBRARY
                           : is_wrapper_name(name) || is_allocator_name(name) ? ROLE_WRAPPER
                           : text_matches_any(name, startup)                  ? ROLE_STARTUP
                                                                              : ROLE_OWN;
    VEC_FREE(text);
    return role;
}

void frame_add_name(struct buffer *out, const struct snapshot *snapshot,
                    const struct frame *frame) {
    const struct module *module = frame_module(snapshot, frame);
    if (frame->function)
        buffer_add_text(out, frame->function);
    else if (module && frame->flags & FRAME_HAS_OFFSET)
        buffer_printf(out, "%s+0x%" PRIx64, text_basename(module->path), frame->offset);
    else if (frame->address)
        buffer_printf(out, "%s%s0x%" PRIX64, module ? text_basename(module->path) : "???",
                      module ? "@" : " at ", frame->address - 1);
    else
        buffer_printf(out, "???%s%s", module ? " in " : "",
                      module ? text_basename(module->path) : "");
}

void frame_add_sharers(struct buffer *out, const struct frame *frame) {
    if (!frame->shared_with)
        return;
    char *first = must_strdup(frame->shared_with), *more = first;
    strsep(&more, "\n");
    buffer_add_text(out, " [code shared with ");
    name_add_short(out, first);
    buffer_add_text(out, more ? " and others]" : "]");
    free(first);
}

void frame_add_text(struct buffer *out, const struct snapshot *snapshot,
                    const struct frame *frame) {
    struct buffer text = {0};
    frame_add_name(&text, snapshot, frame);
    const struct module *module = frame_module(snapshot, frame);
    if (frame->file && frame->line)
        buffer_printf(&text, " (%s:%u)", text_basename(frame->file), frame->line);
    else if (module && frame->function && !text_same(frame->function, text_basename(module->path)))
        buffer_printf(&text, " (%s)", text_basename(module->path));
    frame_add_sharers(&text, frame);
    text_add_safe(out, buffer_text(&text));
    VEC_FREE(text);
}

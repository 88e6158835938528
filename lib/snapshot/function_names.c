#include "snapshot/function_names.h"

#include "base/libc_files.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define HEX "0123456789abcdef"

/* Rust's names have a hash, as in "::h0123456789abcdef", or crates' ids, as in "[01234567]". */
enum { RUST_HASH_DIGITS = 16, CRATE_ID_FEWEST_DIGITS = 8 };

static bool starts_with_any(const char *text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (text_starts(text, *prefixes))
            return true;
    return false;
}

/* Past `prefix`, if the text starts with it. */
static const char *skip_prefix(const char *text, const char *prefix) {
    if (text_starts(text, prefix))
        return text + strlen(prefix);
    return text;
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
        if (*at == ':' && text_starts(at, "::h") && strspn(at + 3, HEX) == RUST_HASH_DIGITS)
            at += strlen("::h") + RUST_HASH_DIGITS - 1;
        else if (*at == '[' && strspn(at + 1, HEX) >= CRATE_ID_FEWEST_DIGITS &&
                 at[1 + strspn(at + 1, HEX)] == ']')
            at += 1 + strspn(at + 1, HEX);
        else
            buffer_add_byte(out, *at);
    }
}

size_t name_length_before_parameters(const char *name) {
    const char *close = strrchr(name, ')');
    static const char qualifier_letters[] = " constvlaie&"; /* of const, volatile, & and && */
    if (!close || close[1 + strspn(close + 1, qualifier_letters)])
        return strlen(name);
    int depth = 0;
    for (const char *at = close; at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth)
            continue;
        size_t length = (size_t)(at - name);
        bool is_call_operator =
            length >= strlen("operator") && text_starts(at - strlen("operator"), "operator()");
        return is_call_operator ? strlen(name) : length;
    }
    return strlen(name);
}

/* Past the bracket that closes the one at `at`. */
static const char *skip_group(const char *at) {
    int depth = 0;
    do {
        if (text_starts(at, "operator"))
            at += strlen("operator") + strspn(at + strlen("operator"), "<>-=");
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

static bool is_word_character(char character) {
    return isalnum((unsigned char)character) || character == '_';
}

static bool is_operator_at(const char *name, const char *at) {
    if (at > name && is_word_character(at[-1]))
        return false;
    return text_starts(at, "operator") && !is_word_character(at[strlen("operator")]);
}

/* Copies the type of Rust's "<Type as Trait>::method", and gives what follows the '>'. */
static const char *add_rust_type(struct buffer *out, const char *group) {
    const char *type = group + 1 + strspn(group + 1, "&");
    type = skip_prefix(type, "mut ");
    type = skip_prefix(type, "dyn ");
    buffer_add(out, type, strcspn(type, "<> "));
    return skip_group(group);
}

/* Copies a group in braces, but a lambda's without its parameters and number. */
static const char *add_braces(struct buffer *out, const char *group) {
    const char *end = skip_group(group);
    if (text_starts(group, "{lambda"))
        buffer_add_text(out, "{lambda}");
    else
        buffer_add(out, group, (size_t)(end - group));
    return end;
}

static bool ends_return_type(const char *at) {
    return *at == ' ' && at[1 + strspn(at + 1, "& ")] && strpbrk(at, "(<");
}

static void add_shortened(struct buffer *out, const char *name) {
    size_t start = out->count;
    for (const char *at = name; *at;) {
        if (is_operator_at(name, at)) {
            at = add_operator(out, at);
        } else if (text_starts(at, "(anonymous namespace)::")) {
            at += strlen("(anonymous namespace)::");
        } else if (*at == '<' && at == name) {
            at = add_rust_type(out, at);
        } else if (*at == '<' || *at == '(' || text_starts(at, "[abi:") || text_starts(at, "::<")) {
            at = skip_group(skip_prefix(at, "::"));
            at = skip_prefix(at, " const");
        } else if (*at == '{') {
            at = add_braces(out, at);
        } else if (ends_return_type(at)) {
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

bool name_is_of_library(const char *name) {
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
                                           "tokio::",
                                           "futures_util::",
                                           "parking_lot::",
                                           "lock_api::",
                                           "absl::",
                                           "QArrayData",
                                           "QListData",
                                           "QHashData",
                                           "QMapData",
                                           "QHashPrivate::",
                                           "QtPrivate::",
                                           "QList<",
                                           "QList::",
                                           "QVector<",
                                           "QVector::",
                                           "QHash<",
                                           "QHash::",
                                           "QMap<",
                                           "QMap::",
                                           "QSet<",
                                           "QSet::",
                                           "QTypedArrayData",
                                           "QScopedPointer<",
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
    /* For speed, a name must first start as some pattern does. A new pattern may need a letter
     * here. */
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
                                           "[lz]alloc",
                                           "TclpAlloc",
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
                                           "ngx_p*alloc*",
                                           "palloc*",
                                           "repalloc*",
                                           "pstrdup",
                                           "pnstrdup",
                                           "AllocSet*",
                                           "MemoryContextAlloc*",
                                           "MemoryContextStrdup",
                                           "apr_p*alloc",
                                           "apr_pstr*dup",
                                           "allocator_alloc",
                                           "_talloc*",
                                           "__talloc*",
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
    /* For speed, only names with one of these words are matched. A new pattern may need another. */
    return (strstr(name, "lloc") || strstr(name, "dup") || strstr(name, "new") ||
            strstr(name, "memalign")) &&
           text_matches_any(name, patterns);
}

/* Whether it is Rust's "<T as core::Trait>::method", where the type has no path of its own. */
static bool is_library_blanket_impl(const char *function) {
    if (*function != '<')
        return false;
    const char *as = strstr(function, " as ");
    return as && !memchr(function, ':', (size_t)(as - function)) &&
           name_is_of_library(as + strlen(" as "));
}

static enum frame_role role_by_name(const char *function, const char *short_name) {
    static const char *const startup[] = {
        "_start", "__libc_start_*", "(below main)", "start_thread",  "clone",
        "clone3", "__clone",        "__clone3",     "__GI___clone*", NULL};
    if (name_is_of_library(short_name) || is_library_blanket_impl(function))
        return ROLE_LIBRARY;
    if (is_wrapper_name(short_name) || is_allocator_name(short_name))
        return ROLE_WRAPPER;
    if (text_matches_any(short_name, startup))
        return ROLE_STARTUP;
    return ROLE_OWN;
}

enum frame_role frame_role(const struct snapshot *snapshot, const struct frame *frame) {
    if (frame->flags & FRAME_MARKS || frame->language)
        return ROLE_OWN;
    const struct module *module = frame_module(snapshot, frame);
    const char *library = module ? text_basename(module->path) : "";
    if (text_starts(library, "libstdc++") || text_starts(library, "libc++"))
        return ROLE_LIBRARY;
    bool is_valgrinds_inlined = frame->flags & FRAME_INLINED && !(frame->flags & FRAME_HAS_OFFSET);
    if (frame->file && is_library_file(frame->file, is_valgrinds_inlined))
        return ROLE_LIBRARY;
    if (!frame->function) {
        bool is_in_libc = text_starts(library, "libc.so") || glibc_file_is_libc(library) ||
                          glibc_file_is_libpthread(library) || musl_file_is_libc(library);
        return is_in_libc ? ROLE_STARTUP : ROLE_OWN;
    }
    struct buffer short_name = {0};
    name_add_short(&short_name, frame->function);
    enum frame_role role = role_by_name(frame->function, buffer_text(&short_name));
    VEC_FREE(short_name);
    return role;
}

void frame_add_name(struct buffer *out, const struct snapshot *snapshot,
                    const struct frame *frame) {
    const struct module *module = frame_module(snapshot, frame);
    if (frame->function)
        buffer_add_text(out, frame->function);
    else if (module && frame->flags & FRAME_HAS_OFFSET)
        buffer_printf(out, "%s+0x%" PRIx64, text_basename(module->path), frame->offset);
    else if (module && frame->address)
        buffer_printf(out, "%s@0x%" PRIX64, text_basename(module->path), frame->address - 1);
    else if (frame->address)
        buffer_printf(out, "??? at 0x%" PRIX64, frame->address - 1);
    else if (module)
        buffer_printf(out, "??? in %s", text_basename(module->path));
    else
        buffer_add_text(out, "???");
}

void frame_add_sharers(struct buffer *out, const struct frame *frame) {
    if (!frame->shared_with)
        return;
    char *first = must_strdup(frame->shared_with);
    char *more = first;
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

#include "preload/real.h"

#include "preload/dynamic.h"
#include "preload/hiding.h"
#include "preload/shim.h"

struct real_facts real_facts;
static struct allocator next;

/* Every entry but `free`, as (result, name, parameters, arguments). */
#define EACH_ALLOCATING(X)                                                                         \
    X(void *, malloc, (size_t size), (size))                                                       \
    X(void *, calloc, (size_t count, size_t size), (count, size))                                  \
    X(void *, realloc, (void *old, size_t size), (old, size))                                      \
    X(int, posix_memalign, (void **out, size_t align, size_t size), (out, align, size))            \
    X(void *, aligned_alloc, (size_t align, size_t size), (align, size))                           \
    X(void *, memalign, (size_t align, size_t size), (align, size))                                \
    X(void *, valloc, (size_t size), (size))                                                       \
    X(void *, pvalloc, (size_t size), (size))

/* first_*: starts the shim. A lookup that succeeds allocates nothing, so by the time that
 * shim_start can come back here, `real` is filled in.
 * hidden_*: another allocator may build calloc on the public malloc; that is still one call. */
/* NOLINTBEGIN(bugprone-macro-parentheses): types and lists */
#define DEFINE_WRAPPERS(result, name, parameters, arguments)                                       \
    static result first_##name parameters {                                                        \
        shim_start();                                                                              \
        return real.name arguments;                                                                \
    }                                                                                              \
    static result hidden_##name parameters {                                                       \
        struct hider outer = hiding_begin();                                                       \
        result value = next.name arguments;                                                        \
        hiding_end(outer);                                                                         \
        return value;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
EACH_ALLOCATING(DEFINE_WRAPPERS)

static void hidden_free(void *block) {
    struct hider outer = hiding_begin();
    next.free(block);
    hiding_end(outer);
}

static void first_free(void *block) {
    shim_start();
    real.free(block);
}

#define AS_FIRST(result, name, ...) .name = first_##name,
#define AS_HIDDEN(result, name, ...) .name = hidden_##name,
#define AS_NEXT(result, name, ...) .name = real_lookup(#name),

struct allocator real = {EACH_ALLOCATING(AS_FIRST).free = first_free};

struct code_range real_range_of(const void *address) {
    struct dl_find_object found;
    if (!_dl_find_object || _dl_find_object((void *)address, &found))
        return (struct code_range){0};
    uintptr_t start = (uintptr_t)found.dlfo_map_start;
    return (struct code_range){start, (uintptr_t)found.dlfo_map_end - start};
}

bool real_comes_first(void) {
    void *in_libc = _dl_find_object ? dlsym(RTLD_DEFAULT, "gnu_get_libc_version") : NULL;
    return in_libc && code_range_holds(real_range_of(in_libc), dlsym(RTLD_DEFAULT, "execle"));
}

/* The module that defines what is at `address`. A program that is not PIE and takes a function's
 * address has only a stub of that name, and then it is NULL. */
static const char *definer_of(void *address) {
    Dl_info info;
    ElfW(Sym) *symbol = NULL;
    if (!dladdr1 || !dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return NULL;
    return symbol->st_shndx == SHN_UNDEF ? NULL : info.dli_fname;
}

static void *first_definition(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    if (!found || !_dl_find_object || code_range_holds(real_range_of(&real), found))
        return NULL;
    if (definer_of(found))
        return found;
    struct dl_find_object program;
    /* One of the libraries that it started with has it, and those are never unloaded. */
    for (struct link_map *map = _dl_find_object(found, &program) ? NULL
                                                                 : program.dlfo_link_map->l_next;
         map; map = map->l_next) {
        void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
        found = library ? dlsym(library, name) : NULL;
        if (found && code_range_holds(real_range_of(map->l_ld), found))
            return found;
    }
    return NULL;
}

void *real_lookup(const char *name) {
    /* A failed dlsym allocates, and a wrapper whose own dlsym is still to come recurses on that. */
    if (!real_facts.needs_redirect && !dynamic_later_module_may_define(name))
        return NULL;
    void *found = real_facts.needs_redirect ? first_definition(name) : dlsym(RTLD_NEXT, name);
    /* The first call takes the message that the program would otherwise get; the next frees it. */
    if (!found && dlerror())
        dlerror();
    return found;
}

const char *real_overrider_of(const char *name) {
    void *first = real_facts.needs_redirect ? NULL : dlsym(RTLD_DEFAULT, name);
    return !first || code_range_holds(real_facts.own, first) ? NULL : definer_of(first);
}

void real_locate_allocator(void) {
    real_facts.own = real_range_of(&real);
    real_facts.allocator = real_range_of(real_lookup("malloc"));
    real_facts.allocator_is_libc =
        _dl_find_object &&
        code_range_holds(real_facts.allocator, real_lookup("gnu_get_libc_version"));
    real_facts.overriding_module = real_overrider_of("malloc");
}

static bool is_libcs(void *function) {
    return real_facts.allocator_is_libc && code_range_holds(real_facts.allocator, function);
}

#define IS_LIBCS(result, name, ...) is_libcs(next.name) &&

void real_resolve(void) {
    real = next = (struct allocator){EACH_ALLOCATING(AS_NEXT).free = real_lookup("free")};
    real_locate_allocator();
    hooks_mappings_resolve(); /* before a failed lookup makes the allocator map memory */
    hooks_threads_resolve();
    real_facts.loader = real_range_of(real_lookup("__tls_get_addr"));
    if (real_overrider_of("realloc"))
        real_facts.overriding_realloc = dlsym(RTLD_DEFAULT, "realloc");
    real_facts.all_are_libcs = EACH_ALLOCATING(IS_LIBCS) is_libcs(next.free);
    if (!real_facts.all_are_libcs) {
        real = (struct allocator){EACH_ALLOCATING(AS_HIDDEN).free = next.free};
        real.malloc = next.malloc; /* the one that the others are built on */
    }
    hooks_cxx_resolve();
    hooks_jemalloc_resolve();
}

void real_hide_every_nested_call(void) {
    real.malloc = hidden_malloc;
    real.free = hidden_free;
}

#define IF_NAMED(result, function, ...) !strcmp(name, #function) ? (void *)next.function:

void *real_allocator_function(const char *name) {
    return EACH_ALLOCATING(IF_NAMED) !strcmp(name, "free") ? (void *)next.free : NULL;
}

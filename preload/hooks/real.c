#include "preload/hooks/real.h"

#include "preload/hooks/reentry.h"
#include "preload/loader/dynamic.h"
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

/* first_*: starts the shim. A lookup that succeeds allocates nothing but through calloc (see
 * below), so by the time that shim_start can come back here, `real` is filled in.
 * guarded_*: another allocator may build calloc on the public malloc; that is still one call. */
/* NOLINTBEGIN(bugprone-macro-parentheses): types and lists */
#define DEFINE_WRAPPERS(result, name, parameters, arguments)                                       \
    static result first_##name parameters {                                                        \
        shim_start();                                                                              \
        return real.name arguments;                                                                \
    }                                                                                              \
    static result guarded_##name parameters {                                                      \
        struct reentry_guard outer = reentry_guard_begin();                                        \
        result value = next.name arguments;                                                        \
        reentry_guard_end(outer);                                                                  \
        return value;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
EACH_ALLOCATING(DEFINE_WRAPPERS)

static void guarded_free(void *block) {
    struct reentry_guard outer = reentry_guard_begin();
    next.free(block);
    reentry_guard_end(outer);
}

static void first_free(void *block) {
    shim_start();
    real.free(block);
}

/* Before glibc 2.34, dlsym wants a block for its messages, and does without if it gets none. */
static void *calloc_while_resolving(size_t count, size_t size) {
    (void)count, (void)size;
    return NULL;
}

/* dlsym, but with no block for its messages during the start. Such a block would not be recorded,
 * so the program's messages, which it points to later, would seem lost. */
static void *look_up(void *handle, const char *name) {
    __typeof__(real.calloc) usual = real.calloc;
    if (real_facts.is_starting)
        real.calloc = calloc_while_resolving;
    void *found = dlsym(handle, name); /* never a tail call: RTLD_NEXT goes by the caller */
    if (real_facts.is_starting)
        real.calloc = usual;
    return found;
}

#define AS_FIRST(result, name, ...) .name = first_##name,
#define AS_GUARDED(result, name, ...) .name = guarded_##name,
#define AS_NEXT(result, name, ...) .name = real_lookup(#name),

struct allocator real = {EACH_ALLOCATING(AS_FIRST).free = first_free};

struct code_range real_range_of(const void *address) {
    struct loaded_object found;
    if (!libc_find_object(address, &found))
        return (struct code_range){0};
    return (struct code_range){found.start, found.end - found.start};
}

bool real_comes_first(void) {
    return libc_is_supported() &&
           code_range_holds(real_range_of(libc_address()), dlsym(RTLD_DEFAULT, "execle"));
}

/* The program comes first even for a preloaded shim, so one that is attached treats it alike. */
static bool is_in_program(const void *address) {
    struct loaded_object module;
    return libc_find_object(address, &module) && !module.map->l_prev;
}

static void *first_definition(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    if (!found || !libc_is_supported() || code_range_holds(real_range_of(&real), found))
        return NULL;
    if (libc_definer_of(found) && !is_in_program(found))
        return found;
    struct loaded_object program;
    if (!libc_find_object(found, &program))
        return NULL;
    /* One of the libraries that it started with has it, and those are never unloaded. */
    for (struct link_map *map = program.map->l_next; map; map = map->l_next) {
        void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
        if (!library)
            continue;
        found = dlsym(library, name);
        if (found && code_range_holds(real_range_of(map->l_ld), found))
            return found;
    }
    return NULL;
}

void *real_lookup(const char *name) {
    /* A failed dlsym allocates, and a wrapper whose own dlsym is still to come recurses on that. */
    if (!real_facts.needs_redirect && !dynamic_later_module_may_define(name))
        return NULL;
    void *found;
    if (real_facts.needs_redirect)
        found = first_definition(name);
    else
        found = look_up(RTLD_NEXT, name);
    /* The first call takes the message that the program would otherwise get; the next frees it. */
    if (!found && dlerror())
        dlerror();
    return found;
}

const char *real_overrider_of(const char *name) {
    void *first = look_up(RTLD_DEFAULT, name);
    if (!first && dlerror()) /* as in real_lookup */
        dlerror();
    if (!first)
        return NULL;
    if (real_facts.needs_redirect && !is_in_program(first))
        return NULL;
    if (code_range_holds(real_facts.own, first))
        return NULL;
    return libc_definer_of(first);
}

void real_locate_allocator(void) {
    real_facts.own = real_range_of(&real);
    real_facts.allocator = real_range_of(real_lookup("malloc"));
    real_facts.allocator_is_libc = code_range_holds(real_facts.allocator, libc_address());
    real_facts.overriding_module = real_overrider_of("malloc");
    if (real_facts.overriding_module)
        real_facts.overriding_malloc = dlsym(RTLD_DEFAULT, "malloc");
}

static bool is_libcs(void *function) {
    return real_facts.allocator_is_libc && code_range_holds(real_facts.allocator, function);
}

#define IS_LIBCS(result, name, ...) is_libcs(next.name) &&

void real_begin_resolving(void) {
    real.calloc = calloc_while_resolving;
}

void real_resolve(void) {
    next = (struct allocator){EACH_ALLOCATING(AS_NEXT).free = real_lookup("free")};
    struct allocator early = next;
    early.calloc = calloc_while_resolving;
    real = early;
    real_locate_allocator();
    hooks_mappings_resolve(); /* before a lookup makes the allocator map memory */
    real.calloc = next.calloc;
    hooks_threads_resolve();
    if (libc_facts.loader_export)
        real_facts.loader = real_range_of(real_lookup(libc_facts.loader_export));
    if (real_overrider_of("realloc"))
        real_facts.overriding_realloc = dlsym(RTLD_DEFAULT, "realloc");
    real_facts.all_are_libcs = EACH_ALLOCATING(IS_LIBCS) is_libcs(next.free);
    if (!real_facts.all_are_libcs) {
        real = (struct allocator){EACH_ALLOCATING(AS_GUARDED).free = next.free};
        real.malloc = next.malloc; /* the one that the others are built on */
    }
    hooks_cxx_resolve();
    hooks_jemalloc_resolve();
}

void real_guard_every_call(void) {
    real.malloc = guarded_malloc;
    real.free = guarded_free;
}

#define RETURN_IF_NAMED(result, function, ...)                                                     \
    if (!strcmp(name, #function))                                                                  \
        return next.function;

void *real_allocator_function(const char *name) {
    EACH_ALLOCATING(RETURN_IF_NAMED)
    if (!strcmp(name, "free"))
        return next.free;
    return NULL;
}

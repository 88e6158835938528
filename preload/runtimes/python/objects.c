#include "preload/runtimes/python/objects.h"

#include "preload/hooks/track.h"

/* PyMemAllocatorEx, and the two values of PyMemAllocatorDomain that do not simply call malloc. */
struct python_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *old, size_t size);
    void (*free)(void *context, void *block);
};
enum { DOMAIN_MEM = 1, DOMAIN_OBJ, DOMAINS };

static struct python_allocator next[DOMAINS];
static void (*get_allocator)(int domain, struct python_allocator *allocator);
static void (*set_allocator)(int domain, const struct python_allocator *allocator);
static bool is_wrapped[DOMAINS];

struct guards {
    struct reentry_guard all, allocator;
};

/* The allocator takes its arenas from mmap and its large blocks from malloc. Neither may count a
 * second time. */
static INLINE struct guards enter(void) {
    struct guards outer = {reentry_guard_begin(), this_thread.in_allocator};
    this_thread.in_allocator = this_thread.guard;
    return outer;
}

static INLINE void leave(struct guards outer) {
    this_thread.in_allocator = outer.allocator;
    reentry_guard_end(outer.all);
}

/* tracemalloc's hook on the raw allocator runs under our guard, and there frees its own record of a
 * block, which it made outside. */
static INLINE void begin_putting_off(struct put_off_frees *frees, const void *passed) {
    frees->passed = passed;
    frees->count = 0;
    this_thread.put_off = frees;
}

static INLINE void end_putting_off(struct put_off_frees *frees) {
    this_thread.put_off = NULL;
    while (UNLIKELY(frees->count))
        track_and_free(frees->blocks[--frees->count]);
}

static INLINE void *wrap_malloc(int domain, void *context, size_t size) {
    struct guards outer = enter();
    void *block = next[domain].malloc(context, size);
    leave(outer);
    /* Only a call shows that the interpreter's start-up has left us in place. */
    if (UNLIKELY(!shim.block->interpreter.has_objects))
        shim.block->interpreter.has_objects = true;
    if (!sampler_skips(size))
        track_alloc(block, size, ENTRY_MALLOC, HOOK_FRAME);
    return block;
}

static INLINE void *wrap_calloc(int domain, void *context, size_t count, size_t size) {
    struct guards outer = enter();
    void *block = next[domain].calloc(context, count, size);
    leave(outer);
    return track_alloc(block, count * size, ENTRY_CALLOC, HOOK_FRAME);
}

static INLINE void *wrap_realloc(int domain, void *context, void *old, size_t size) {
    struct recorder *recorder = track_resize_begin(old);
    struct guards outer = enter();
    struct put_off_frees frees;
    begin_putting_off(&frees, old);
    void *block = next[domain].realloc(context, old, size);
    leave(outer);
    /* Here a size of 0 frees nothing, so NULL is always a failure. */
    track_resize_end(recorder, old, block, block ? size : 1,
                     old ? ENTRY_REALLOC : ENTRY_FIRST_REALLOC, HOOK_FRAME);
    end_putting_off(&frees);
    return block;
}

static INLINE void wrap_free(int domain, void *context, void *block) {
    track_free(block);
    struct guards outer = enter();
    struct put_off_frees frees;
    begin_putting_off(&frees, block);
    next[domain].free(context, block);
    leave(outer);
    end_putting_off(&frees);
}

#define DEFINE_WRAPPERS(name, domain)                                                              \
    static void *name##_malloc(void *context, size_t size) {                                       \
        return wrap_malloc(domain, context, size);                                                 \
    }                                                                                              \
    static void *name##_calloc(void *context, size_t count, size_t size) {                         \
        return wrap_calloc(domain, context, count, size);                                          \
    }                                                                                              \
    static void *name##_realloc(void *context, void *old, size_t size) {                           \
        return wrap_realloc(domain, context, old, size);                                           \
    }                                                                                              \
    static void name##_free(void *context, void *block) {                                          \
        wrap_free(domain, context, block);                                                         \
    }
DEFINE_WRAPPERS(memory, DOMAIN_MEM)
DEFINE_WRAPPERS(object, DOMAIN_OBJ)

/* Like the allocators that they wrap, they have no context. So a thread that reads the
 * interpreter's table while an attach rewrites it finds a pair that works. */
static const struct python_allocator wrappers[DOMAINS] = {
    [DOMAIN_MEM] = {.malloc = memory_malloc,
                    .calloc = memory_calloc,
                    .realloc = memory_realloc,
                    .free = memory_free},
    [DOMAIN_OBJ] = {.malloc = object_malloc,
                    .calloc = object_calloc,
                    .realloc = object_realloc,
                    .free = object_free},
};

void python_objects_start(const struct dynamic_tables *interpreter) {
    get_allocator = dynamic_function(interpreter, "PyMem_GetAllocator");
    set_allocator = dynamic_function(interpreter, "PyMem_SetAllocator");
    for (int domain = DOMAIN_MEM; get_allocator && set_allocator && domain < DOMAINS; domain++) {
        struct python_allocator present;
        get_allocator(domain, &present);
        /* One with a context is a hook, such as tracemalloc's, which would remove ours as it left.
         */
        if (is_wrapped[domain] || present.context)
            continue;
        next[domain] = present;
        is_wrapped[domain] = true;
        atomic_thread_fence(memory_order_release); /* with a call that another thread makes of it */
        set_allocator(domain, &wrappers[domain]);
    }
}

void python_objects_stop(void) {
    for (int domain = DOMAIN_MEM; domain < DOMAINS; domain++) {
        struct python_allocator present = {0};
        if (is_wrapped[domain])
            get_allocator(domain, &present);
        if (present.malloc == wrappers[domain].malloc) {
            set_allocator(domain, &next[domain]);
            is_wrapped[domain] = false;
        }
    }
}

void python_objects_forget(void) {
    is_wrapped[DOMAIN_MEM] = is_wrapped[DOMAIN_OBJ] = false;
}

#include "preload/hooks/libc_malloc.h"

#include "preload/hooks/track.h"
#include "preload/loader/dynamic.h"

static struct allocator libc;

/* An allocator may turn to libc for some blocks only, and look its functions up as late as that. */
static INLINE bool is_nested(void) {
    const void *caller = __builtin_return_address(0);
    if (real_facts.allocator_is_libc || !(code_range_holds(real_facts.allocator, caller) ||
                                          code_range_holds(real_facts.own, caller)))
        return false;
    real_guard_every_call();
    return true;
}

static INLINE void *track_direct(void *block, size_t size, enum entry_point entry,
                                 const uintptr_t *hook_frame) {
    if (is_nested())
        return block;
    return track_alloc(block, size, entry, hook_frame);
}

static void *direct_malloc(size_t size) {
    return track_direct(libc.malloc(size), size, ENTRY_MALLOC, HOOK_FRAME);
}

static void direct_free(void *block) {
    if (!is_nested())
        track_free(block);
    libc.free(block);
}

static void *direct_calloc(size_t count, size_t size) {
    return track_direct(libc.calloc(count, size), count * size, ENTRY_CALLOC, HOOK_FRAME);
}

static void *direct_realloc(void *old, size_t size) {
    if (is_nested())
        return libc.realloc(old, size);
    struct recorder *recorder = track_resize_begin(old);
    return track_resize_end(recorder, old, libc.realloc(old, size), size, ENTRY_REALLOC,
                            HOOK_FRAME);
}

static int direct_posix_memalign(void **out, size_t align, size_t size) {
    int failure = libc.posix_memalign(out, align, size);
    if (!failure)
        track_direct(*out, size, ENTRY_POSIX_MEMALIGN, HOOK_FRAME);
    return failure;
}

static void *direct_aligned_alloc(size_t align, size_t size) {
    return track_direct(libc.aligned_alloc(align, size), size, ENTRY_ALIGNED_ALLOC, HOOK_FRAME);
}

static void *direct_memalign(size_t align, size_t size) {
    return track_direct(libc.memalign(align, size), size, ENTRY_MEMALIGN, HOOK_FRAME);
}

static void *direct_valloc(size_t size) {
    return track_direct(libc.valloc(size), size, ENTRY_VALLOC, HOOK_FRAME);
}

static void *direct_pvalloc(size_t size) {
    return track_direct(libc.pvalloc(size), size, ENTRY_PVALLOC, HOOK_FRAME);
}

/* If libc's heap is in use, the program's allocator may be a wrapper round it. */
static bool allocator_may_wrap_libc(void) {
    real.free(real.malloc(1));
    return libc_heap_may_be_in_use();
}

#define ENTRY(name)                                                                                \
    { #name, (void **)&libc.name, direct_##name }

void hooks_libc_list(void (*add)(const char *name, void *function, void *hook)) {
    struct dynamic_tables library;
    if (real_facts.all_are_libcs || !dynamic_tables_at(libc_address(), &library))
        return;
    /* A wrapper that looks libc's functions up from now on gets these hooks. */
    if (allocator_may_wrap_libc())
        real_guard_every_call();
    const struct {
        const char *name;
        void **function, *hook;
    } entries[] = {ENTRY(malloc),   ENTRY(free),           ENTRY(calloc),
                   ENTRY(realloc),  ENTRY(posix_memalign), ENTRY(aligned_alloc),
                   ENTRY(memalign), ENTRY(valloc),         ENTRY(pvalloc)};
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        void *function = *entries[i].function = dynamic_function(&library, entries[i].name);
        if (function != real_allocator_function(entries[i].name))
            add(entries[i].name, function, entries[i].hook);
    }
}

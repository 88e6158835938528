/* The malloc family. */
#include "preload/track.h"

#include <malloc.h>
#include <stdlib.h>

void track_huge_alloc(struct recorder *recorder, void *block, size_t size, uint32_t stack) {
    uint64_t words[] = {record_head(RECORD_HEAP_ALLOC, (uintptr_t)block), size, stack, 0};
    recorder_send(recorder, words, 4);
}

EXPORT void *malloc(size_t size) {
    return track_alloc(real.malloc(size), size, HOOK_FRAME);
}

EXPORT void free(void *block) {
    if (UNLIKELY(code_range_holds(real_facts.loader, __builtin_return_address(0))) && block)
        modules_note_loader_free(block);
    track_free(block);
    real.free(block);
}

EXPORT void *calloc(size_t count, size_t size) {
    return track_alloc(real.calloc(count, size), count * size, HOOK_FRAME);
}

static INLINE void *resize(void *old, size_t size, const uintptr_t *hook_frame) {
    if (!old)
        return track_alloc(real.realloc(NULL, size), size, hook_frame);
    struct recorder *recorder = track_resize_begin(old);
    return track_resize_end(recorder, real.realloc(old, size), size, hook_frame);
}

EXPORT void *realloc(void *old, size_t size) {
    return resize(old, size, HOOK_FRAME);
}

EXPORT void *reallocarray(void *old, size_t count, size_t size) {
    if (__builtin_mul_overflow(count, size, &size)) {
        errno = ENOMEM;
        return NULL;
    }
    shim_start();
    /* As libc's does, this must reach a realloc that comes before ours. */
    if (real_facts.overriding_realloc)
        return real_facts.overriding_realloc(old, size);
    return resize(old, size, HOOK_FRAME);
}

EXPORT int posix_memalign(void **out, size_t align, size_t size) {
    int failure = real.posix_memalign(out, align, size);
    if (!failure)
        track_alloc(*out, size, HOOK_FRAME);
    return failure;
}

EXPORT void *aligned_alloc(size_t align, size_t size) {
    return track_alloc(real.aligned_alloc(align, size), size, HOOK_FRAME);
}

EXPORT void *memalign(size_t align, size_t size) {
    return track_alloc(real.memalign(align, size), size, HOOK_FRAME);
}

EXPORT void *valloc(size_t size) {
    return track_alloc(real.valloc(size), size, HOOK_FRAME);
}

EXPORT void *pvalloc(size_t size) {
    return track_alloc(real.pvalloc(size), size, HOOK_FRAME);
}

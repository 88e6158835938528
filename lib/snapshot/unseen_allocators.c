#include "snapshot/unseen_allocators.h"

#include "base/text.h"

enum { NOTABLE_BYTES = 4 << 20, SEARCHED_FRAMES = 8 };

/* Globs for the functions through which each takes memory from the kernel. */
static const struct {
    const char *name, *functions[4];
} allocators[] = {
    {"jemalloc", {"*je_pages_map", "*je_extent_alloc_mmap", "os_pages_map"}},
    {"tcmalloc", {"TCMalloc_SystemAlloc*", "tcmalloc::*SystemAlloc*"}},
    {"mimalloc", {"_mi_prim_alloc", "_mi_os_alloc*", "mi_os_mem_alloc*"}},
};

static const char *allocator_of(const struct frame *frame) {
    for (size_t i = 0; frame->function && i < COUNT_OF(allocators); i++)
        if (text_matches_any(frame->function, allocators[i].functions))
            return allocators[i].name;
    return NULL;
}

/* Python has a mimalloc for its own objects, and a note of its own on those. */
static bool is_interpreter(const struct snapshot *snapshot, const char *path) {
    return strstr(text_basename(path), "python") && message_find(&snapshot->notes, NOTE_RUNTIME);
}

void unseen_allocators_warn(struct snapshot *snapshot) {
    if (message_find(&snapshot->warnings, WARNING_LINKED_ALLOCATOR) ||
        message_find(&snapshot->warnings, WARNING_OWN_ALLOCATOR))
        return;
    VEC_EACH (stack, snapshot->stacks) {
        if (stack->figures[MAPPED_BYTES] < NOTABLE_BYTES)
            continue;
        for (uint32_t level = 0; level < stack->depth && level < SEARCHED_FRAMES; level++) {
            const struct frame *frame = stack_frame(snapshot, stack, level);
            const char *name = allocator_of(frame);
            const char *path = name && frame->module ? frame_module(snapshot, frame)->path : NULL;
            if (!path || is_interpreter(snapshot, path))
                continue;
            snapshot_add_message(snapshot, WARNING_LINKED_ALLOCATOR,
                                 "incomplete: the %s in %s is not hooked. Its blocks cannot be "
                                 "seen; --metric mapped_bytes shows who made it take memory",
                                 name, text_basename(path));
            return;
        }
    }
}

#include "preload/hooks/track.h"

#include "preload/hooks/allocators.h"
#include "preload/libc/libc.h"
#include "preload/runtimes/runtimes.h"

NOINLINE void *track_send_slowly(struct recorder *recorder, void *block, enum record_kind kind,
                                 uint64_t second_word) {
    recorder_send_slowly(recorder, record_head(kind, (uintptr_t)block), second_word, 2);
    recorder_leave(recorder);
    return block;
}

NOINLINE void *track_finish_slowly(struct recorder *recorder, void *block, size_t size,
                                   const uintptr_t *hook_frame, uint32_t kind_and_entry,
                                   uint32_t cached) {
    enum record_kind kind = kind_and_entry >> ENTRY_POINT_BITS;
    enum entry_point entry = kind_and_entry % (1 << ENTRY_POINT_BITS);
    uint32_t id = cached;
    if (id == CACHE_MISS || shim.skips_stack_cache)
        id = recorder_stack_by(unwind_stack, recorder, hook_frame, cached);
    uint64_t second_word = track_second_word(size, entry, id);
    if (UNLIKELY(size >= RECORD_SIZE_LIMIT)) {
        uint64_t words[RECORD_MAX_WORDS] = {record_head(RECORD_HEAP_ALLOC, (uintptr_t)block), size,
                                            track_second_word(0, entry, id)};
        recorder_send(recorder, words, record_words(RECORD_HEAP_ALLOC));
    } else if (!recorder_try_send(recorder, kind, (uintptr_t)block, second_word, 2)) {
        return track_send_slowly(recorder, block, kind, second_word);
    }
    recorder_leave(recorder);
    return block;
}

NOINLINE void *track_alloc_slowly(void *block, size_t size, enum entry_point entry,
                                  const uintptr_t *hook_frame) {
    return track_alloc(block, size, entry, hook_frame);
}

void track_resize_end_bare(struct recorder *recorder, void *old, bool was_freed) {
    if (was_freed) {
        uint64_t words[] = {record_head(RECORD_REALLOC_END, 0), 0};
        recorder_send(recorder, words, 2);
        return;
    }
    recorder_send_word(recorder, RECORD_REALLOC_FAILED, 0);
    if (sampler_filter)
        sampler_remember(old);
}

static COLD bool put_off_free(void *block) {
    struct put_off_frees *frees = this_thread.put_off;
    if (!frees || !block || block == frees->passed || frees->count == PUT_OFF_LIMIT ||
        !reentry_is_nested_call())
        return false;
    frees->blocks[frees->count++] = block;
    return true;
}

NOINLINE void track_and_free(void *block) {
    if (UNLIKELY(!this_thread.ready) && put_off_free(block))
        return;
    track_free(block);
    real.free(block);
}

NOINLINE void track_and_free_slowly(void *block, struct recorder *recorder) {
    recorder_send_slowly(recorder, record_head(RECORD_FREE, (uintptr_t)block), 0, 1);
    recorder_leave(recorder);
    real.free(block);
}

void track_loader_free(void *block) {
    libc_note_loader_free();
    if (block)
        modules_note_loader_free(block);
    if (libc_has_second_namespace() && shim.phase == SHIM_TRACING && *shim.generation)
        shim.block->has_second_namespace = true;
    allocators_note_loader_free(block);
    runtimes_note_loader_free(block);
}

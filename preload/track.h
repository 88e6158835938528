/* track.h: what the allocation hooks share. A free is recorded before the real call and an
 * allocation after it, so that an address never seems to have two owners. */
#pragma once
#include "preload/modules.h"
#include "preload/real.h"
#include "preload/recorder.h"

COLD void track_huge_alloc(struct recorder *recorder, void *block, size_t size, uint32_t stack);

/* Gives `block` back, after recording it if it is not NULL. */
static INLINE void *track_alloc(void *block, size_t size, const uintptr_t *hook_frame) {
    struct recorder *recorder = LIKELY(block) ? recorder_enter() : NULL;
    if (UNLIKELY(!recorder))
        return block;
    uint32_t stack = unwind_stack(recorder, hook_frame);
    uint64_t words[] = {record_head(RECORD_ALLOC, (uintptr_t)block), size << STACK_ID_BITS | stack};
    if (LIKELY(size < RECORD_SIZE_LIMIT))
        recorder_send(recorder, words, 2);
    else
        track_huge_alloc(recorder, block, size, stack);
    recorder_leave(recorder);
    return block;
}

static INLINE void track_free(void *block) {
    struct recorder *recorder = LIKELY(block) ? recorder_enter() : NULL;
    if (UNLIKELY(!recorder))
        return;
    recorder_send_word(recorder, RECORD_FREE, (uintptr_t)block);
    recorder_leave(recorder);
}

/* These two go round a call that may move `old`, which is not NULL. */
static INLINE struct recorder *track_resize_begin(void *old) {
    struct recorder *recorder = recorder_enter();
    if (LIKELY(recorder))
        recorder_send_word(recorder, RECORD_REALLOC_BEGIN, (uintptr_t)old);
    return recorder;
}

/* With no `block`, the old one was freed if `size` is 0, and otherwise lives on. */
static INLINE void *track_resize_end(struct recorder *recorder, void *block, size_t size,
                                     const uintptr_t *hook_frame) {
    if (UNLIKELY(!recorder))
        return block;
    uint32_t stack = block ? unwind_stack(recorder, hook_frame) : 0;
    bool huge = size >= RECORD_SIZE_LIMIT;
    uint64_t words[] = {record_head(RECORD_REALLOC_END, huge ? 0 : (uintptr_t)block),
                        size << STACK_ID_BITS | stack};
    if (LIKELY(block || !size))
        recorder_send(recorder, words, 2);
    else
        recorder_send_word(recorder, RECORD_REALLOC_FAILED, 0);
    if (UNLIKELY(block && huge))
        track_huge_alloc(recorder, block, size, stack);
    recorder_leave(recorder);
    return block;
}

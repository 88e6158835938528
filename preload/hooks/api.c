/* The shim's side of mtrace.h. */
#include "include/mtrace.h"
#include "preload/hooks/track.h"

#include <string.h>

EXPORT mtrace_function mtrace_call_1;

static void put_text(uint64_t *words, const char *text, size_t limit) {
    memcpy(words, text, strnlen(text, limit - 1));
}

static long serve(struct recorder *recorder, int operation, const char *text, const void *address,
                  size_t size, const uintptr_t *hook_frame) {
    uint64_t words[RECORD_MAX_WORDS] = {0};
    const char *heap = text && *text ? text : "unnamed";
    switch (operation) {
    case MTRACE_OP_SNAPSHOT:
        words[0] = record_head(RECORD_SNAPSHOT, 0);
        put_text(words + 1, text ? text : "", LABEL_BYTES);
        return recorder_ask(recorder, words, RECORD_MAX_WORDS);
    case MTRACE_OP_PAUSE:
    case MTRACE_OP_RESUME:
        words[0] = record_head(RECORD_PAUSE, operation == MTRACE_OP_PAUSE);
        return recorder_ask(recorder, words, 1);
    case MTRACE_OP_LIVE_BYTES:
        words[0] = record_head(RECORD_LIVE_BYTES, 0);
        return recorder_ask(recorder, words, 1);
    case MTRACE_OP_HEAP_ALLOC:
        if (track_pause() != PAUSE_NONE || size > RECORD_VALUE_MASK)
            return 0;
        words[0] = record_head(RECORD_HEAP_ALLOC, (uintptr_t)address);
        words[1] = size;
        words[2] = recorder_stack(recorder, hook_frame);
        put_text(words + 3, heap, HEAP_NAME_BYTES);
        break;
    case MTRACE_OP_HEAP_FREE:
        if (track_pause() == PAUSE_FROM_START)
            return 0;
        words[0] = record_head(RECORD_HEAP_FREE, (uintptr_t)address);
        put_text(words + 1, heap, HEAP_NAME_BYTES);
        break;
    default:
        return operation == MTRACE_OP_IS_ACTIVE;
    }
    recorder_send(recorder, words, record_words(record_kind(words[0])));
    return 0;
}

long mtrace_call_1(int operation, const char *text, const void *address, size_t size,
                   long otherwise) {
    struct recorder *recorder = recorder_enter();
    if (!recorder)
        return otherwise;
    long result = serve(recorder, operation, text, address, size, HOOK_FRAME);
    recorder_leave(recorder);
    return result;
}

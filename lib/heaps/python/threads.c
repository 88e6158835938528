/* The runtime's and an interpreter's fields move even between patch releases, so the list of
 * threads is found by its shape: the runtime points to an interpreter, that to a thread's state,
 * and that back to the interpreter. */
#include "heaps/python/threads.h"
#include "base/block_list.h"

enum { THREAD_PREVIOUS = 0, THREAD_NEXT = 8, THREAD_INTERPRETER = 16 };
enum { RUNTIME_BYTES = 2 << 10, INTERPRETER_BYTES = 16 << 10 }; /* as far as they are searched */
enum { THREAD_LIMIT = 1 << 16, FRAME_LIMIT = 1 << 20, FIRST_ENTRY_OWNER = 3 };

static bool is_running(struct interpreter *python, uint64_t thread) {
    enum { REACH_BYTES = 8 << 10 }; /* from a thread's handle to its thread pointer */
    uint64_t handle = python_pointer(python, thread + python->layout.thread_id);
    VEC_EACH (frozen, python->source->process->threads)
        if (handle && frozen->registers.thread_pointer - handle < REACH_BYTES)
            return true;
    return false;
}

static bool is_thread_of(struct interpreter *python, uint64_t thread, uint64_t interpreter) {
    return thread && copy_reader_word(&python->copy, thread + THREAD_INTERPRETER) == interpreter;
}

static uint64_t find_first_thread(struct interpreter *python, uint64_t interpreter) {
    for (uint64_t at = interpreter; at < interpreter + INTERPRETER_BYTES; at += 8) {
        uint64_t thread = copy_reader_word(&python->copy, at);
        if (is_thread_of(python, thread, interpreter) &&
            !python_pointer(python, thread + THREAD_PREVIOUS) && is_running(python, thread))
            return thread;
    }
    return 0;
}

static void list_frames(struct interpreter *python, uint64_t thread, struct address_list *frames,
                        size_t limit) {
    const struct python_layout *layout = &python->layout;
    uint64_t frame = python_pointer(python, thread + layout->thread_frame);
    if (frame && (layout->minor == 11 || layout->minor == 12))
        frame = python_pointer(python, frame + layout->cframe_frame);
    for (; frame && limit; limit--) {
        if (layout->minor < 12 ||
            python_number(python, frame + layout->frame_entry, 1) < FIRST_ENTRY_OWNER)
            VEC_PUSH(*frames, frame);
        else
            VEC_PUSH(*frames, 0);
        frame = python_pointer(python, frame + layout->frame_previous);
    }
}

void python_visit_frames(struct interpreter *python, frame_visitor *visit, void *context) {
    uint64_t runtime = python->source->find_variable(python->source->context, "_PyRuntime", 0);
    uint64_t interpreter = 0, thread = 0;
    for (uint64_t at = runtime; runtime && !thread && at < runtime + RUNTIME_BYTES; at += 8) {
        interpreter = copy_reader_word(&python->copy, at);
        thread = interpreter ? find_first_thread(python, interpreter) : 0;
    }
    struct address_list frames = {0};
    size_t frames_left = FRAME_LIMIT;
    for (int left = THREAD_LIMIT; left && is_thread_of(python, thread, interpreter); left--) {
        frames.count = 0;
        list_frames(python, thread, &frames, frames_left);
        frames_left -= frames.count;
        for (size_t i = frames.count, depth = 0; i--;)
            if (frames.items[i])
                visit(context, frames.items[i], depth++);
        thread = python_pointer(python, thread + THREAD_NEXT);
    }
    VEC_FREE(frames);
}

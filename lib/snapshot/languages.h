/* languages.h: what can be told of a stack that has frames of Python, JavaScript or Java. */
#pragma once
#include "snapshot/snapshot.h"

/* As JSON has it; NULL for a native frame. */
const char *frame_language(const struct frame *frame);

/* A frame of a JIT whose language is unknown is mostly a stub, and does not count. */
static inline bool frame_is_of_language(const struct frame *frame) {
    return frame->flags & FRAME_LANGUAGE && (frame->flags & FRAME_LANGUAGE) != FRAME_JIT;
}

/* Whose code a frame of such a stack is. A path shows the frames of the highest that it has. */
enum frame_author { AUTHOR_RUNTIME, AUTHOR_STANDARD_LIBRARY, AUTHOR_PACKAGE, AUTHOR_USER };
enum frame_author frame_author(const struct snapshot *snapshot, const struct frame *frame);

/* languages.h: what can be told of a stack that has frames of an interpreter or a JIT. Each
 * language is a row in languages.c. */
#pragma once
#include "snapshot/snapshot.h"

/* As JSON has it; NULL for a native frame. */
const char *frame_language(const struct frame *frame);

/* A frame of a JIT whose language is unknown is mostly a stub, and does not count. */
static inline bool frame_is_of_language(const struct frame *frame) {
    return frame->language && frame->language != LANGUAGE_JIT;
}
/* Whether it was read from an interpreter, and so stands for no native frame. */
bool frame_is_interpreted(const struct frame *frame);

/* Whether its language's collector frees native buffers, some time after their last use. */
bool frame_frees_late(const struct frame *frame);
const char *language_flags_against_inlining(enum language language);

/* Whose code a frame of such a stack is. A path shows the frames of the highest that it has. */
enum frame_author { AUTHOR_RUNTIME, AUTHOR_STANDARD_LIBRARY, AUTHOR_PACKAGE, AUTHOR_USER };
enum frame_author frame_author(const struct snapshot *snapshot, const struct frame *frame);
/* As frame_author, of a module or a function in that file. */
enum frame_author language_author_of_file(enum language language, const char *file);

/* The names of the roots that an interpreter has besides its variables. */
#define LANGUAGE_GARBAGE "garbage that awaits the collector"
#define LANGUAGE_REST_OF_MODULE "code and small variables of %s"
/* Whether a type of that name is one of the language's own containers. */
bool language_has_container(enum language language, const char *name);
/* Whether some language's runtime keeps its own caches in the native variable of that name. */
bool language_has_own_state(const char *variable);
/* Whether it stands for a Java method that has not been compiled, and so has no name. */
bool frame_is_nameless(const struct frame *frame);
/* Whether the frame's language has such frames. */
bool language_names_only_compiled(const struct frame *frame);

/* flags.h: the flags with which Node, a JVM and .NET name their generated code. Each costs little.
 */
#pragma once
#include "base/alloc.h"
#include "base/arena.h"

struct runtime_flags {
    const char *title; /* of the runtime; NULL if nothing was added */
    const char *added; /* in words */
};

struct word_list {
    const char **items;
    size_t count, capacity;
};

/* If the program at `path` is one of them, adds to its command or to our own environment what the
 * user has not given, and its version accepts. With `is_forced`, any other program gets the
 * variables that all of them read. */
struct runtime_flags runtime_flags_add(struct arena *home, const char *path,
                                       struct word_list *command, bool is_forced);

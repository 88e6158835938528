/* heaps.h: the table of heap readers, and the questions that go to all of them. */
#pragma once
#include "base/text.h"
#include "heaps/reader.h"

enum { READER_COUNT = 7 };
/* A reader's number is its place here, from 1. */
extern const struct heap_reader *const heap_readers[READER_COUNT];

/* As layout_read, with the heaps of its malloc marked. */
struct layout heaps_read_layout(const struct remote *remote,
                                const struct layout_knowledge *knowledge);
/* The reader that knows that process's malloc, or NULL. */
const struct heap_reader *heaps_malloc_of(const struct layout *layout);
/* Whether it reads the malloc of a libc that the process does not have. */
bool heaps_is_of_other_libc(const struct heap_reader *reader, const struct layout *layout);
/* For a pointer map from which heaps are to be read. */
struct word_filters heaps_choose_filters(const struct remote *remote, const struct layout *layout,
                                         const struct area *area);
/* What the first reader that knows the module says. `module` may be NULL. */
struct code_range heaps_find_busy_code(const char *path, Elf *module);
/* Whether that file has an allocator, and nothing else. */
bool heaps_is_library(const char *path);
/* That of the reader whose facts the snapshot has, or NULL. */
const struct heap_adviser *heaps_adviser_for(const struct snapshot *snapshot);

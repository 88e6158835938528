/* filter.h: the user's patterns: which stacks to leave out, and which frames are allocators. */
#pragma once
#include "report/analysis/suppressions.h"

enum pattern_kind {
    PATTERN_FOCUS,
    PATTERN_IGNORE,
    PATTERN_SUPPRESS,
    PATTERN_ALLOCATOR,
    PATTERN_KINDS
};

/* Empty when zeroed. */
struct filter {
    VEC(struct pattern *) patterns;
    unsigned kinds;                   /* a bit for each that is present */
    struct suppressions suppressions; /* those in other tools' formats */
    struct arena arena;
};

/* A pattern is a text that a function, file or module contains, or else an extended regular
 * expression. An allocator's must match the whole name, and may be a glob. */
bool filter_add(struct filter *filter, enum pattern_kind kind, const char *text, struct error *err);
/* One glob a line, or LeakSanitizer's "leak:" lines, or Valgrind's blocks in braces. */
bool filter_read_suppressions(struct filter *filter, const char *path, struct error *err);
void filter_release(struct filter *filter);

/* A bit for each kind that has a pattern matching the frame. */
unsigned filter_kinds_matching(const struct filter *filter, const struct snapshot *snapshot,
                               const struct frame *frame);
/* By holder: a bit for each kind that has a pattern matching a variable, field or type on its path.
 * The caller frees it. */
uint8_t *filter_kinds_of_holders(const struct filter *filter, const struct snapshot *snapshot);

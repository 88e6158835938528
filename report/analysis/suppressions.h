/* suppressions.h: the rules of Valgrind's and LeakSanitizer's suppression files, with the meaning
 * that they have in those tools. */
#pragma once
#include "base/error.h"
#include "formats/input.h"
#include "snapshot/snapshot.h"

enum { SUPPRESSION_STEP_LIMIT = 512 };
enum leak_kind { LEAK_DIRECT = 1, LEAK_INDIRECT = 2 };

enum step_kind { STEP_ANY_FRAMES, STEP_FUNCTION, STEP_OBJECT, STEP_SOURCE, STEP_ANY_NAME };

/* What one frame must be like. */
struct step {
    enum step_kind kind;
    const char *glob;
    const char *demangled; /* of a function without wildcards, for frames that have no symbols */
    bool is_literal;
    uint32_t line; /* 0 for any */
};

/* It matches a stack whose innermost frames, from the allocator's own outward, match its steps. */
struct rule {
    size_t first_step, step_count;
    unsigned leak_kinds;
};

/* Empty when zeroed. */
struct suppressions {
    VEC(struct rule) rules;
    VEC(struct step) steps;
    struct arena arena;
};

/* Reads one of Valgrind's blocks, from the line after its "{". */
bool suppressions_read_block(struct suppressions *suppressions, struct input *input,
                             struct error *err);
/* What follows LeakSanitizer's "leak:". */
void suppressions_add_sanitizer_pattern(struct suppressions *suppressions, const char *pattern);
void suppressions_release(struct suppressions *suppressions);

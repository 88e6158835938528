/* python_stacks.h: the Python stacks of one ring, which preload/python/stack.c describes. Each
 * function is false if its record is impossible. Empty when zeroed. */
#pragma once
#include "collector/model/model.h"

/* A place on the way out through a native path and a Python stack together. */
struct joint {
    uint64_t place;    /* the path's number, above the stack's id */
    uint32_t location; /* of the frame that comes next */
    uint32_t path;     /* with both kinds of frame, from here outward */
};

struct python_stacks {
    VEC(struct python_step { uint32_t caller, location; }) steps; /* by the ring's stack ids */
    VEC(struct joint) last, fresh; /* of the last join, outermost first; and scratch */
    char text[LINE_TEXT_BYTES];
};

/* These two take RECORD_TEXT and RECORD_PYTHON_LINE. */
bool python_stacks_take_text(struct python_stacks *stacks, const uint64_t *words);
bool python_stacks_take_line(struct python_stacks *stacks, struct model *model,
                             const uint64_t *words);
/* `caller` is below `id`, which is the ring's next. */
bool python_stacks_define(struct python_stacks *stacks, const struct model *model, uint32_t id,
                          uint32_t caller, uint64_t key);
/* Puts the frames of that Python stack into `*path`. */
bool python_stacks_join(struct python_stacks *stacks, struct model *model, uint64_t id,
                        uint32_t *path);
/* After paths, or the ring's stacks, have got new numbers. */
void python_stacks_forget_last(struct python_stacks *stacks);
void python_stacks_release(struct python_stacks *stacks);

/* interpreted_stacks.h: the interpreted stacks of one ring, which preload/runtimes/python/stack.c
 * describes. Each function is false if its record is impossible. Empty when zeroed. */
#pragma once
#include "collector/model/model.h"

/* A place on the way out through a native path and an interpreted stack together. */
struct joint {
    uint64_t place;    /* the path's number, above the stack's id */
    uint32_t location; /* of the frame that comes next */
    uint32_t path;     /* with both kinds of frame, from here outward */
};

struct interpreted_stacks {
    VEC(struct interpreted_step { uint32_t caller, location; }) steps; /* by the ring's stack ids */
    VEC(struct joint) last, fresh; /* of the last join, outermost first; and scratch */
    char text[LINE_TEXT_BYTES];
};

/* Takes a RECORD_TEXT. */
bool interpreted_stacks_take_text(struct interpreted_stacks *stacks, const uint64_t *words);
/* Takes a RECORD_SOURCE_LINE. */
bool interpreted_stacks_take_line(struct interpreted_stacks *stacks, struct model *model,
                                  const uint64_t *words);
/* `caller` is below `id`, which is the ring's next. */
bool interpreted_stacks_define(struct interpreted_stacks *stacks, const struct model *model,
                               uint32_t id, uint32_t caller, uint64_t key);
/* Puts the frames of that interpreted stack into `*path`. */
bool interpreted_stacks_join(struct interpreted_stacks *stacks, struct model *model, uint64_t id,
                             uint32_t *path);
/* After paths, or the ring's stacks, have got new numbers. */
void interpreted_stacks_forget_last(struct interpreted_stacks *stacks);
void interpreted_stacks_release(struct interpreted_stacks *stacks);

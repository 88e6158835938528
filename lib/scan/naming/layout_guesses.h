/* layout_guesses.h: guesses the struct that a void pointer leads to, where no stack tells it. */
#pragma once
#include "scan/naming/memo.h"
#include "scan/naming/root_names.h"

/* The caller sets the first two, and zeroes the rest. */
struct layout_guesses {
    const struct namer *namer;
    const struct named_root *roots;
    bool has_candidates;
    VEC(struct type *) candidates;
    struct memo matches, misses; /* by a pointer's label and its target's size */
};

/* The shape of the block, to which a void pointer with that label leads; or 0. */
uint32_t layout_guesses_find(struct layout_guesses *guesses, uint32_t label, uint32_t block);
void layout_guesses_release(struct layout_guesses *guesses);

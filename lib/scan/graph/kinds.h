/* kinds.h: sorts blocks into kinds that are laid out alike, as far as can be told. */
#pragma once
#include "scan/graph/graph.h"

enum {
    STRUCT_WORDS = 64,    /* in a larger block, the places past a header are all alike */
    KIND_LIMIT = 1 << 22, /* kinds past it share their numbers with others */
    VARIETIES = 4,        /* of one size, in kinds whose numbers are next to each other */
    POPULOUS_BLOCKS = 64, /* fewer blocks of a kind show no pattern */
};
#define IS_LARGE (1U << 31)

/* What is known of the blocks by their stacks alone. */
struct stack_kinds {
    const uint32_t *of_stacks; /* each below `count` */
    uint32_t count;
    /* By stack, or NULL for none: it stands only for a size, to which malloc has rounded up. */
    const bool *are_sizes;
};

struct kind {
    uint64_t blocks;
    uint64_t usual_links; /* a bit for each place at which most point to their kin */
    bool may_be_text;     /* it is a size whose blocks start with two words of data */
    bool is_large;        /* as its latest block is */
    uint8_t padded_words; /* the size of its smallest block, if that is malloc's rounding; else 0 */
};

struct kinds {
    struct kind *items;
    uint32_t *of_blocks; /* each block's kind, and IS_LARGE */
};

/* It leaves `usual_links` to the caller. */
struct kinds kinds_sort(const struct graph *graph, struct stack_kinds given);
/* Needs `usual_links`. It sets the graph's `are_rounded`. */
void kinds_adopt_rounded_members(struct kinds *kinds, struct graph *graph);
void kinds_release(struct kinds *kinds);

static inline struct kind *kinds_at(const struct kinds *kinds, uint32_t kind) {
    return &kinds->items[kind & ~IS_LARGE];
}

/* A pool links its blocks, whatever their sizes. */
static inline bool kinds_are_kin(const struct kinds *kinds, uint32_t a, uint32_t b) {
    return (a & ~IS_LARGE) / VARIETIES == (b & ~IS_LARGE) / VARIETIES ||
           (kinds_at(kinds, a)->is_large && kinds_at(kinds, b)->is_large);
}

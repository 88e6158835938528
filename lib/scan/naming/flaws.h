/* flaws.h: what speaks against a path from a root. A path has a bit for each flaw of any of its
 * links, so a long path is no worse than a short one with the same flaws. */
#pragma once
#include "scan/graph/graph.h"
#include "scan/naming/root_names.h"

/* The gravest come first. */
enum flaw {
    FLAW_SYSTEM = 1,     /* it starts in libc's or libstdc++'s own data */
    FLAW_STRAY = 2,      /* an untyped word leads into the middle of a structure */
    FLAW_DATA = 4,       /* by the types, a word is no such pointer */
    FLAW_INTERIOR = 8,   /* its root points inside a block */
    FLAW_ODD_PLACE = 16, /* a pointer is in a place, or leads to one, where like blocks have none */
    FLAW_NAMELESS = 32,  /* its root is a slot of a stack or a mapping */
    FLAW_CURSOR = 64,    /* a raw pointer, by its type, leads into the middle of a structure */
};
enum { FLAW_WEIGHT_LIMIT = 8, LARGEST_HEADER_BYTES = 64 };

/* Below FLAW_WEIGHT_LIMIT; 0 for a sound path. */
static inline unsigned flaws_weight(unsigned flaws) {
    unsigned weight = (unsigned)__builtin_popcount(flaws) +
                      (unsigned)__builtin_popcount(flaws & (FLAW_STRAY | FLAW_DATA));
    if (flaws & FLAW_SYSTEM)
        weight += 2;
    return weight < FLAW_WEIGHT_LIMIT ? weight : FLAW_WEIGHT_LIMIT - 1;
}

/* Types overrule the evidence of patterns. */
static inline unsigned flaws_of_link(struct link link, enum evidence evidence) {
    if (link.kind == LINK_DATA || link.is_spare)
        return FLAW_DATA;
    if (link_is_owning(link))
        return 0;
    if (link.kind == LINK_PLAIN && link.shape)
        return evidence == EVIDENCE_STRAY ? FLAW_CURSOR : 0;
    if (evidence == EVIDENCE_STRAY)
        return FLAW_STRAY;
    return evidence == EVIDENCE_ODD_PLACE ? FLAW_ODD_PLACE : 0;
}

static inline unsigned flaws_of_root(const struct root *root, const struct named_root *named) {
    if (named->is_pointed_back) /* if it is far inside, its block is a pool's, which has an owner
                                   too */
        return root->into > LARGEST_HEADER_BYTES ? FLAW_INTERIOR : 0;
    unsigned flaws = flaws_of_link(named->link, root->evidence) & ~FLAW_ODD_PLACE;
    if (root->evidence == EVIDENCE_ODD_PLACE && !link_is_owning(named->link))
        flaws |= FLAW_INTERIOR;
    if (named->rank == RANK_ANONYMOUS)
        flaws |= FLAW_NAMELESS;
    if (named->is_of_system)
        flaws |= FLAW_SYSTEM;
    return flaws;
}

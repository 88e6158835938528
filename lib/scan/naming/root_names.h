/* root_names.h: which variable, frame or mapping each root of a graph is in. */
#pragma once
#include "scan/naming/namer.h"

struct named_root {
    uint32_t holder;
    enum root_rank rank;
    struct link link;
    struct type *type;    /* of its variable, or NULL */
    uint32_t distance;    /* of a local variable from its thread's outermost frame */
    bool is_of_system;    /* in data of libc or libstdc++ that keeps nothing for the program */
    bool is_pointed_back; /* by its block, as a list's head is */
};

/* One for each root; the caller frees them. It needs the graph's addresses and the whole pointer
 * map, and adds roots for the thread-local variables that are in blocks. */
struct named_root *root_names_find(const struct namer *namer);

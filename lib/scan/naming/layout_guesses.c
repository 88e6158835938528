/* C's containers keep void pointers, so types stop spreading there. But a struct that is kept so is
 * mostly named nearby too, as a server has a field for its current client. The candidates are the
 * structs within two pointers of the roots' types. One is taken if it alone has the block's size,
 * and several pointers just where the block has them, to blocks of the right sizes. */
#include "scan/naming/layout_guesses.h"

#include "base/text.h"

enum {
    POINTER_DEPTH = 2,
    CANDIDATE_LIMIT = 4096,
    FEWEST_PROOFS = 3,
    MISS_LIMIT = 16, /* after so many, pointers like that are left alone */
};

static void add_candidate(struct layout_guesses *guesses, struct memo *seen, struct type *type) {
    if (!type || type->kind != TYPE_STRUCT || type->is_library || !type->size ||
        guesses->candidates.count == CANDIDATE_LIMIT)
        return;
    uint32_t *is_seen = memo_at(seen, type->number, 0, 0);
    if (!*is_seen)
        VEC_PUSH(guesses->candidates, type);
    *is_seen = true;
}

static void list_candidates(struct layout_guesses *guesses) {
    struct types *types = guesses->namer->images->types;
    struct memo seen = {0};
    for (size_t i = 0; i < guesses->namer->graph->roots.count; i++) {
        struct type *type = guesses->roots[i].type;
        if (type && type->kind == TYPE_POINTER)
            type = type_target(types, type);
        add_candidate(guesses, &seen, type);
    }
    size_t next = 0;
    for (int depth = 0; depth < POINTER_DEPTH; depth++) {
        for (size_t end = guesses->candidates.count; next < end; next++) {
            struct members members = type_members(types, guesses->candidates.items[next]);
            for (size_t i = 0; i < members.count; i++)
                if (members.items[i].type->kind == TYPE_POINTER)
                    add_candidate(guesses, &seen, type_target(types, members.items[i].type));
        }
    }
    memo_release(&seen);
    guesses->has_candidates = true;
}

/* An allocator rounds a size up by at most a quarter, and a header. */
static bool may_be_rounded(uint64_t asked, uint64_t size) {
    return asked <= size && size <= asked + asked / 4 + SPLINTER_BYTES;
}

static bool has_layout(const struct namer *namer, uint32_t block, uint32_t shape) {
    uint64_t size = shapes_at(namer->shapes, shape)->element->size, offset = 0;
    unsigned proofs = 0;
    GRAPH_EACH_EDGE (edge, namer->graph, block) {
        offset += (uint64_t)edge->gap * 8;
        if (offset >= size)
            break;
        if (!edge_has_block(edge))
            continue;
        uint64_t target_size = namer->graph->blocks.items[edge->to].size;
        struct link link = shapes_link(namer->shapes, shape, size, offset, target_size);
        const struct type *target = shapes_at(namer->shapes, link.shape)->element;
        if (link.is_to_code || link.kind == LINK_UNTYPED ||
            (target && target->size + edge->into > target_size))
            return false;
        proofs += target && target->kind == TYPE_STRUCT && !edge->into &&
                  may_be_rounded(target->size, target_size);
    }
    return proofs >= FEWEST_PROOFS;
}

static uint32_t find_only_match(const struct layout_guesses *guesses, uint32_t block) {
    const struct namer *namer = guesses->namer;
    uint32_t found = 0;
    VEC_EACH (type, guesses->candidates) {
        if (!may_be_rounded((*type)->size, namer->graph->blocks.items[block].size))
            continue;
        uint32_t shape = shapes_add(
            namer->shapes, (struct shape){.element = *type, .form = FORM_ONE, .is_guess = true});
        if (!has_layout(namer, block, shape))
            continue;
        /* Each module has its own copy of a type. */
        if (found && !text_same(shapes_at(namer->shapes, found)->element->name, (*type)->name))
            return 0;
        if (!found)
            found = shape;
    }
    return found;
}

uint32_t layout_guesses_find(struct layout_guesses *guesses, uint32_t label, uint32_t block) {
    const struct namer *namer = guesses->namer;
    const uint32_t *first_edges = namer->graph->first_edges;
    if (first_edges[block + 1] - first_edges[block] < FEWEST_PROOFS ||
        block_types_is_recorded(namer->types, block) || objects_shape_of(namer->objects, block))
        return 0;
    uint32_t size = (uint32_t)namer->graph->blocks.items[block].size;
    uint32_t *match = memo_at(&guesses->matches, label, size, 0);
    if (*match)
        return has_layout(namer, block, *match) ? *match : 0;
    uint32_t *misses = memo_at(&guesses->misses, label, size, 0);
    if (*misses == MISS_LIMIT)
        return 0;
    if (!guesses->has_candidates)
        list_candidates(guesses);
    *match = find_only_match(guesses, block);
    *misses += !*match;
    return *match;
}

void layout_guesses_release(struct layout_guesses *guesses) {
    VEC_FREE(guesses->candidates);
    memo_release(&guesses->matches);
    memo_release(&guesses->misses);
}

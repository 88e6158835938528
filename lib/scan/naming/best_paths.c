/* Dijkstra's algorithm, with a bucket for each cost. A path costs first by its flaws, then by
 * whether all its links own, then by its root's rank, and then more for each link the less it looks
 * like ownership. A link between blocks of one kind costs nothing, so a list or a tree is taken
 * whole. A block's shape is settled with its path, and gives its own links their meaning, so types
 * spread from the roots as the search does.
 *
 * It runs in phases, each on the blocks that are left:
 *
 *     1. from the roots, but by no weak or idle link     2. from each cycle that nothing else holds
 *     3. by the links that were passed over              4. from the other lost blocks
 *
 * Invariant: a block's path costs no more than any other in its phase. */
#include "scan/naming/best_paths.h"

#include "base/text.h"
#include "scan/graph/cycles.h"
#include "scan/graph/reach.h"
#include "scan/naming/cycle_names.h"
#include "scan/naming/flaws.h"
#include "scan/naming/layout_guesses.h"
#include "scan/naming/links.h"
#include "snapshot/holders.h"

#include <sys/param.h>

enum {
    RANK_COST = 512,
    PLAIN_COST = ROOT_RANKS * RANK_COST, /* of a path that has a link which need not own */
    FLAW_COST = 2 * PLAIN_COST,
    COST_LIMIT = FLAW_WEIGHT_LIMIT * FLAW_COST,
};
/* What one link adds to the cost of a path. */
enum {
    COST_SAME_KIND = 0,
    COST_INSIDE_LIBRARY = 0, /* an owning link that goes through none of the program's fields */
    COST_OWNING_FIELD = 1,
    COST_REFERENCE = 1,
    COST_UNSURE_SAME_KIND = 1,
    COST_RAW_POINTER = 3,
    COST_UNTYPED = 4,
    COST_LEADS_TO_STALE = 4,
    COST_FRAME = 8,
    COST_INTERIOR = 8, /* an owner nearly always keeps the block's start */
    COST_NO_NAME = 10, /* of a global: a far longer path from a named one is more likely stale */
    COST_UNSURE = 24,
};
enum phase { UNSETTLED, FROM_ROOTS, FROM_CYCLES, FROM_WEAK, FROM_LOST };

struct offer {
    uint32_t parent, to, label, shape;
    uint8_t flaws;
    bool is_to_kin;
};

struct search {
    const struct namer *namer;
    struct linker linker;
    struct layout_guesses guesses;
    struct best_paths paths;
    uint32_t settled;
    enum phase phase;
    uint8_t *phases; /* by block */
    uint16_t *costs; /* by block: of its best offer, plus 1 */
    VEC(uint32_t) buckets[COST_LIMIT];
    unsigned highest; /* no bucket above this one is in use */
    VEC(struct offer) passed_over;
};

/* A structure that only strays lead to goes whole to the first of them. */
static unsigned takes_ties(struct offer offer) {
    return offer.is_to_kin && offer.flaws & FLAW_STRAY;
}

static void make_offer(struct search *search, struct offer offer, unsigned cost) {
    uint32_t to = offer.to;
    if (search->phases[to])
        return;
    bool is_better = !search->costs[to] || cost + 1 < search->costs[to] + takes_ties(offer);
    if (offer.shape && (is_better || (!search->paths.shapes[to] && !offer.flaws)))
        search->paths.shapes[to] = offer.shape;
    if (!is_better)
        return;
    search->costs[to] = (uint16_t)(cost + 1);
    search->paths.parents[to] = offer.parent;
    search->paths.labels[to] = offer.label;
    search->paths.flaws[to] = search->phase == FROM_ROOTS ? offer.flaws : 0;
    VEC_PUSH(search->buckets[cost], to);
    search->highest = MAX(cost, search->highest);
}

static unsigned cost_of(struct link link, enum ownership ownership, uint64_t into,
                        bool is_of_same_kind) {
    if (ownership == OWNS_PERHAPS)
        return is_of_same_kind ? COST_UNSURE_SAME_KIND : COST_UNSURE;
    if (is_of_same_kind)
        return COST_SAME_KIND;
    if (link_is_owning(link)) {
        if (link.leads_to_stale)
            return COST_LEADS_TO_STALE;
        return link.label ? COST_OWNING_FIELD : COST_INSIDE_LIBRARY;
    }
    if (into)
        return COST_INTERIOR;
    if (link.kind == LINK_PLAIN)
        return COST_RAW_POINTER;
    return COST_UNTYPED;
}

/* The cost of a path with one more link, and then those flaws. A cost is four numbers in one:
 *
 *     flaws' weight * FLAW_COST + is plain * PLAIN_COST + root's rank * RANK_COST + links' costs
 *
 * The sum stops growing before it would spill into the rank. */
static unsigned extend_cost(unsigned cost, unsigned flaws, bool is_plain, unsigned link_cost) {
    cost %= FLAW_COST;
    if (is_plain && cost < PLAIN_COST)
        cost += PLAIN_COST;
    unsigned most = cost / RANK_COST * RANK_COST + RANK_COST - 1;
    return flaws_weight(flaws) * FLAW_COST + MIN(cost + link_cost, most);
}

/* An unrolled loop gives the nodes of one list several stacks. */
static bool are_made_alike(const struct search *search, uint32_t first, uint32_t second) {
    const struct graph_block *a = &search->namer->graph->blocks.items[first];
    const struct graph_block *b = &search->namer->graph->blocks.items[second];
    struct block_types *types = search->namer->types;
    /* Its stack is only a class of sizes. A large block has room for stale words to its like. */
    if (!block_types_maker(types, a->stack))
        return a->stack == b->stack && a->size == b->size && a->size <= LARGEST_STRUCT_BYTES;
    return a->stack == b->stack || (a->size == b->size && block_types_maker(types, a->stack) ==
                                                              block_types_maker(types, b->stack));
}

static uint32_t mark_as_weak(struct shapes *shapes, uint32_t label) {
    struct buffer text = {0};
    buffer_printf(&text, "%s%s(weak)", shapes_text(shapes, label), label ? " " : "");
    uint32_t marked = shapes_add_text(shapes, buffer_text(&text));
    VEC_FREE(text);
    return marked;
}

/* `offer` lacks only its shape, and the flaws that its target shows. `cost` is that of the path to
 * its parent. Returns the link's ownership, now that its target is known. */
static enum ownership follow(struct search *search, struct offer offer, struct link link,
                             enum ownership ownership, uint64_t into, unsigned cost) {
    const struct graph_block *blocks = search->namer->graph->blocks.items;
    struct shapes *shapes = search->namer->shapes;
    if (link.shape)
        offer.shape = shapes_fit(shapes, link, blocks[offer.to].size, into);
    else if (link.kind == LINK_PLAIN && !into && !offer.flaws)
        offer.shape = layout_guesses_find(&search->guesses, link.label, offer.to);
    if (ownership == OWNS_NOT) {
        if (link.kind == LINK_WEAK)
            offer.label = mark_as_weak(shapes, offer.label);
        VEC_PUSH(search->passed_over, offer);
        return ownership;
    }
    uint32_t from = offer.parent;
    if (link.kind == LINK_REFERENCE) {
        const struct object_shape *target = objects_shape_of(search->namer->objects, offer.to);
        unsigned link_cost = target && target->is_part ? 0 : COST_REFERENCE;
        make_offer(search, offer, MAX(extend_cost(cost, offer.flaws, false, link_cost), cost));
        return ownership;
    }
    bool is_of_same_kind =
        !(from & PARENT_IS_ROOT) &&
        ((offer.is_to_kin && !link.shape) || are_made_alike(search, from, offer.to) ||
         (offer.shape && offer.shape == search->paths.shapes[from]));
    bool is_contradicted =
        link.shape && !into && block_types_contradict(search->namer->types, offer.to, link.shape);
    if (is_contradicted) {
        offer.shape = 0;
        offer.flaws |= FLAW_DATA;
    }
    unsigned counted = offer.flaws;
    if (from & PARENT_IS_ROOT && !into) /* the block that libc itself points to is its own */
        counted &= ~FLAW_SYSTEM;
    bool is_plain = !link_is_owning(link) || ownership != OWNS_SURELY;
    unsigned extended =
        extend_cost(cost, counted, is_plain, cost_of(link, ownership, into, is_of_same_kind));
    /* Lost blocks keep no flaws, and a bucket below the current one would never be emptied. */
    make_offer(search, offer, MAX(extended, cost));
    return is_contradicted ? OWNS_PERHAPS : ownership;
}

static void settle(struct search *search, uint32_t block, unsigned cost) {
    uint32_t *shape = &search->paths.shapes[block];
    search->phases[block] = search->phase;
    search->paths.order[search->settled++] = block;
    GRAPH_EACH_EDGE (edge, search->namer->graph, block) {
        uint32_t to = edge_has_block(edge) ? edge->to : block;
        __builtin_prefetch(&search->costs[to]);
        if (edge->evidence != EVIDENCE_KIN) {
            __builtin_prefetch(&search->namer->graph->blocks.items[to]);
            __builtin_prefetch(&search->phases[to]);
        }
    }
    *shape = block_types_shape(search->namer->types, block, *shape);
    for (struct link_walk walk = links_of(&search->linker, block, *shape); links_next(&walk);) {
        struct edge *edge = walk.edge;
        unsigned flaws = flaws_of_link(walk.link, edge->evidence);
        if (flaws & FLAW_STRAY && edge->ownership == OWNS_SURELY)
            edge->ownership = OWNS_PERHAPS;
        struct offer offer = {.parent = block,
                              .to = edge->to,
                              .flaws = (uint8_t)(search->paths.flaws[block] | flaws),
                              .is_to_kin = edge->evidence == EVIDENCE_KIN};
        /* A second way from within a structure tells nothing, and a dense heap is little else. */
        if (offer.is_to_kin && search->phase == FROM_ROOTS && search->costs[edge->to] &&
            search->costs[edge->to] + takes_ties(offer) <= cost + 1) {
            edge->ownership = MAX(edge->ownership, OWNS_PERHAPS);
            continue;
        }
        /* An owner's other pointers to the same block, as a vector's end, would only fill the list.
         */
        bool is_repeat =
            edge->ownership == OWNS_NOT && walk.link.kind != LINK_WEAK && search->costs[edge->to];
        if (!search->phases[edge->to] && !is_repeat) {
            offer.label = links_label(&walk);
            edge->ownership = follow(search, offer, walk.link, edge->ownership, edge->into, cost);
        } else if (search->phases[edge->to] && search->phases[edge->to] != search->phase) {
            edge->ownership = OWNS_NOT;
        }
    }
}

static void spread(struct search *search) {
    for (unsigned cost = 0; cost <= search->highest; cost++) {
        while (search->buckets[cost].count) {
            uint32_t block = search->buckets[cost].items[--search->buckets[cost].count];
            if (!search->phases[block])
                settle(search, block, cost);
        }
        if (search->phase == FROM_ROOTS)
            VEC_FREE(search->buckets[cost]);
    }
    search->highest = 0;
}

/* Of roots that are as good, the first wins. An alias mostly has the longer name. */
static int shortest_name_first(const void *left, const void *right, void *lengths) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const uint8_t *length = lengths;
    return length[a] != length[b] ? ORDER(length[a], length[b]) : ORDER(a, b);
}

static uint32_t *order_roots(const struct namer *namer, const struct named_root *named) {
    size_t count = namer->graph->roots.count;
    uint32_t *order = must_calloc(count, sizeof *order);
    uint8_t *lengths = must_calloc(count, 1);
    for (uint32_t i = 0; i < count; i++) {
        order[i] = i;
        if (named[i].rank == RANK_GLOBAL)
            lengths[i] =
                (uint8_t)strnlen(holder_at(namer->images->names, named[i].holder)->name, UINT8_MAX);
    }
    qsort_r(order, count, sizeof *order, shortest_name_first, lengths);
    free(lengths);
    return order;
}

static unsigned cost_of_root(const struct named_root *named) {
    if (named->rank == RANK_UNNAMED_GLOBAL)
        return RANK_GLOBAL * RANK_COST + COST_NO_NAME;
    /* What an inner frame has no name for, it has mostly borrowed from an outer one. */
    if (named->rank == RANK_ANONYMOUS)
        return named->rank * RANK_COST + MIN(named->distance * COST_FRAME, RANK_COST / 2);
    return named->rank * RANK_COST + named->distance;
}

static void start_from_roots(struct search *search, const struct named_root *all_named) {
    const struct graph *graph = search->namer->graph;
    uint32_t *order = order_roots(search->namer, all_named);
    search->phase = FROM_ROOTS;
    for (size_t i = 0; i < graph->roots.count; i++) {
        const struct root *root = &graph->roots.items[order[i]];
        const struct named_root *named = &all_named[order[i]];
        if (order[i] + 1 < graph->roots.count && root[1].place == root->place + 8 &&
            root[1].to == root->to && named->rank != RANK_ANONYMOUS)
            links_note_pair(&search->linker, named->link, root->to, root->into, root[1].into);
        struct offer offer = {.parent = PARENT_IS_ROOT + named->holder,
                              .to = root->to,
                              .label = named->link.label,
                              .flaws = (uint8_t)flaws_of_root(root, named)};
        enum ownership ownership = links_ownership(named->link, root->into);
        if (named->link.kind == LINK_UNTYPED && !offer.flaws)
            ownership = OWNS_SURELY;
        follow(search, offer, named->link, ownership, root->into, cost_of_root(named));
    }
    free(order);
    spread(search);
}

/* Cycles are found by ownership, so the blocks that are left need their shapes beforehand. */
static void find_ownership_of_the_rest(struct search *search) {
    const struct graph *graph = search->namer->graph;
    uint32_t *shapes = search->paths.shapes;
    VEC(uint32_t) pending = {0};
    for (uint32_t first = 0; first < graph->blocks.count; first++) {
        if (!search->phases[first])
            VEC_PUSH(pending, first);
        while (pending.count) {
            uint32_t block = pending.items[--pending.count];
            shapes[block] = block_types_shape(search->namer->types, block, shapes[block]);
            for (struct link_walk walk = links_of(&search->linker, block, shapes[block]);
                 links_next(&walk);) {
                uint32_t to = walk.edge->to;
                if (search->phases[to] || shapes[to] || !walk.link.shape)
                    continue;
                shapes[to] = shapes_fit(search->namer->shapes, walk.link,
                                        graph->blocks.items[to].size, walk.edge->into);
                if (shapes[to])
                    VEC_PUSH(pending, to);
            }
        }
    }
    VEC_FREE(pending);
}

/* The first block from `first` on, in the order of settling, that points back to `leader`. */
static struct closing_link find_closing_link(struct search *search, uint32_t leader,
                                             uint32_t first) {
    for (uint32_t i = first; i < search->settled; i++) {
        uint32_t block = search->paths.order[i];
        for (struct link_walk walk = links_of(&search->linker, block, search->paths.shapes[block]);
             links_next(&walk);) {
            if (walk.edge->to == leader && walk.edge->ownership == OWNS_SURELY)
                return (struct closing_link){
                    .from = block, .leader = leader, .label = links_label(&walk)};
            if (search->phases[walk.edge->to] == FROM_ROOTS)
                walk.edge->ownership = OWNS_NOT;
        }
    }
    return (struct closing_link){.from = leader, .leader = leader};
}

static void start_from_cycles(struct search *search, const uint8_t *reaches) {
    const struct graph *graph = search->namer->graph;
    find_ownership_of_the_rest(search);
    struct cycles cycles = cycles_find(graph, search->phases);
    search->phase = FROM_CYCLES;
    size_t start = 0;
    VEC_EACH (end, cycles.ends) {
        uint32_t leader = cycle_choose_leader(search->namer, &search->paths,
                                              cycles.members.items + start, *end - start);
        uint32_t first = search->settled;
        start = *end;
        if (search->phases[leader]) /* another cycle perhaps owns it, and has taken it */
            continue;
        make_offer(search, (struct offer){PARENT_IS_ROOT, leader}, 0);
        spread(search);
        search->paths.parents[leader] =
            PARENT_IS_ROOT + cycle_add_holder(search->namer, &search->paths,
                                              find_closing_link(search, leader, first));
        for (uint32_t i = first; i < search->settled && reaches[leader] == REACH_ROOTED; i++)
            search->paths.weakly_held_bytes +=
                (int64_t)graph->blocks.items[search->paths.order[i]].size;
    }
    VEC_FREE(cycles.members);
    VEC_FREE(cycles.ends);
}

static void take_passed_over(struct search *search) {
    while (search->passed_over.count) {
        VEC_EACH (offer, search->passed_over)
            make_offer(search, *offer, 0);
        search->passed_over.count = 0;
        spread(search);
    }
}

static void start_from_lost(struct search *search, const uint8_t *reaches) {
    struct holder root = {.kind = ROOT_LOST, .name = "lost"};
    if (search->namer->process->lacks_memory)
        root = (struct holder){.kind = ROOT_MAPPING, .name = "not known"};
    uint32_t lost = PARENT_IS_ROOT + holder_add(search->namer->images->names, root);
    search->phase = FROM_LOST;
    for (uint32_t block = 0; block < search->namer->graph->blocks.count; block++)
        if (reaches[block] == REACH_LOST_DIRECTLY)
            make_offer(search, (struct offer){lost, block}, 0);
    spread(search);
    take_passed_over(search);
}

struct best_paths best_paths_find(const struct namer *namer, const struct named_root *roots,
                                  const uint8_t *reaches) {
    size_t count = namer->graph->blocks.count;
    struct search *search = must_calloc(1, sizeof *search);
    search->namer = namer;
    search->linker = (struct linker){.graph = namer->graph,
                                     .shapes = namer->shapes,
                                     .types = namer->types,
                                     .objects = namer->objects};
    search->guesses = (struct layout_guesses){.namer = namer, .roots = roots};
    search->phases = must_calloc(count, sizeof *search->phases);
    search->costs = must_calloc(count, sizeof *search->costs);
    struct best_paths *paths = &search->paths;
    paths->flaws = must_calloc(count, sizeof *paths->flaws);
    uint32_t **arrays[] = {&paths->parents, &paths->labels, &paths->shapes, &paths->order};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = must_calloc(count, sizeof(uint32_t));

    start_from_roots(search, roots);
    if (search->settled < count) {
        if (!namer->process->lacks_memory)
            start_from_cycles(search, reaches);
        search->phase = FROM_WEAK;
        take_passed_over(search);
        start_from_lost(search, reaches);
    }

    struct best_paths result = *paths;
    for (size_t cost = 0; cost < COST_LIMIT; cost++)
        VEC_FREE(search->buckets[cost]);
    VEC_FREE(search->passed_over);
    layout_guesses_release(&search->guesses);
    linker_release(&search->linker);
    free(search->phases);
    free(search->costs);
    free(search);
    return result;
}

void best_paths_release(struct best_paths *paths) {
    free(paths->parents);
    free(paths->labels);
    free(paths->shapes);
    free(paths->order);
    free(paths->flaws);
}

/* Dijkstra's algorithm, with a bucket for each cost. A path costs first by its worst link, then by
 * its root's rank, and then more for each link the less it looks like ownership. A link between
 * blocks of one kind costs nothing, so a list or a tree is taken whole. A block's shape is settled
 * with its path, and gives its own links their meaning, so types spread from the roots as the
 * search does.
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
#include "scan/naming/links.h"

/* What a path's worst link is. */
enum tier { TIER_OWNING, TIER_PLAIN, TIER_DOUBTFUL, TIERS };
enum {
    RANK_COST = 1024,
    TIER_COST = ROOT_RANKS * RANK_COST,
    COST_LIMIT = TIERS * TIER_COST,
    CYCLE_STEP_LIMIT = 6
};
enum phase { UNSETTLED, FROM_ROOTS, FROM_CYCLES, FROM_WEAK, FROM_LOST };

struct offer {
    uint32_t parent, to, label, shape;
};

struct search {
    const struct namer *namer;
    struct linker linker;
    struct best_paths paths;
    uint32_t settled;
    enum phase phase;
    uint8_t *phases; /* by block */
    uint16_t *costs; /* by block: of its best offer, plus 1 */
    VEC(uint32_t) buckets[COST_LIMIT];
    unsigned highest; /* bucket that is in use */
    VEC(struct offer) passed_over;
};

static void make_offer(struct search *search, struct offer offer, unsigned cost) {
    uint32_t to = offer.to;
    if (search->phases[to])
        return;
    bool is_better = !search->costs[to] || cost + 1 < search->costs[to];
    if (offer.shape && (is_better || !search->paths.shapes[to]))
        search->paths.shapes[to] = offer.shape;
    if (!is_better)
        return;
    search->costs[to] = (uint16_t)(cost + 1);
    search->paths.parents[to] = offer.parent;
    search->paths.labels[to] = offer.label;
    VEC_PUSH(search->buckets[cost], to);
    search->highest = cost > search->highest ? cost : search->highest;
}

static unsigned cost_of(struct link link, enum ownership ownership, uint64_t into,
                        bool is_of_same_kind) {
    if (ownership == OWNS_PERHAPS)
        return is_of_same_kind ? 1 : 24;
    if (is_of_same_kind)
        return 0;
    if (link.kind <= LINK_NODE)
        return link.leads_to_stale ? 4 : link.label != 0;
    return into ? 8 : link.kind == LINK_PLAIN ? 3 : 4;
}

/* An unrolled loop gives the nodes of one list several stacks. */
static bool are_made_alike(const struct search *search, uint32_t first, uint32_t second) {
    const struct graph_block *a = &search->namer->graph->blocks.items[first],
                             *b = &search->namer->graph->blocks.items[second];
    return a->stack == b->stack ||
           (a->size == b->size && block_types_maker(search->namer->types, a->stack) ==
                                      block_types_maker(search->namer->types, b->stack));
}

/* `offer` lacks only its shape. `cost` is that of the path to its parent. Returns the link's
 * ownership, now that its target is known. */
static enum ownership follow(struct search *search, struct offer offer, struct link link,
                             enum ownership ownership, uint64_t into, unsigned cost) {
    const struct graph_block *blocks = search->namer->graph->blocks.items;
    struct shapes *shapes = search->namer->shapes;
    offer.shape = link.shape ? shapes_fit(shapes, link, blocks[offer.to].size, into) : 0;
    if (ownership == OWNS_NOT) {
        if (link.kind == LINK_WEAK) {
            struct buffer label = {0};
            buffer_printf(&label, "%s%s(weak)", shapes_text(shapes, offer.label),
                          offer.label ? " " : "");
            offer.label = shapes_add_text(shapes, buffer_text(&label));
            VEC_FREE(label);
        }
        VEC_PUSH(search->passed_over, offer);
        return ownership;
    }
    uint32_t from = offer.parent;
    bool is_of_same_kind =
        !(from & PARENT_IS_ROOT) && (are_made_alike(search, from, offer.to) ||
                                     (offer.shape && offer.shape == search->paths.shapes[from]));
    bool is_contradicted =
        link.shape && !into && block_types_contradict(search->namer->types, offer.to, link.shape);
    offer.shape = is_contradicted ? 0 : offer.shape;
    enum tier tier = is_contradicted || link.kind == LINK_DATA || link.is_spare ? TIER_DOUBTFUL
                     : link.kind <= LINK_NODE && ownership == OWNS_SURELY       ? TIER_OWNING
                                                                                : TIER_PLAIN;
    cost += tier > cost / TIER_COST ? (tier - cost / TIER_COST) * TIER_COST : 0;
    unsigned most = cost / RANK_COST * RANK_COST + RANK_COST - 1;
    cost += cost_of(link, ownership, into, is_of_same_kind);
    make_offer(search, offer, cost < most ? cost : most);
    return is_contradicted ? OWNS_PERHAPS : ownership;
}

static void settle(struct search *search, uint32_t block, unsigned cost) {
    uint32_t *shape = &search->paths.shapes[block];
    search->phases[block] = search->phase;
    search->paths.order[search->settled++] = block;
    GRAPH_EACH_EDGE (edge, search->namer->graph, block) {
        uint32_t to = edge_has_block(edge) ? edge->to : block;
        __builtin_prefetch(&search->namer->graph->blocks.items[to]);
        __builtin_prefetch(&search->phases[to]);
        __builtin_prefetch(&search->costs[to]);
    }
    *shape = block_types_shape(search->namer->types, block, *shape);
    for (struct link_walk walk = links_of(&search->linker, block, *shape); links_next(&walk);) {
        struct edge *edge = walk.edge;
        /* An owner's other pointers to the same block, as a vector's end, would only fill the list.
         */
        bool is_repeat =
            edge->ownership == OWNS_NOT && walk.link.kind != LINK_WEAK && search->costs[edge->to];
        if (!search->phases[edge->to] && !is_repeat)
            edge->ownership = follow(search, (struct offer){block, edge->to, links_label(&walk)},
                                     walk.link, edge->ownership, edge->into, cost);
        else if (search->phases[edge->to] && search->phases[edge->to] != search->phase)
            edge->ownership = OWNS_NOT;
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

static void start_from_roots(struct search *search, const struct named_root *named) {
    const struct graph *graph = search->namer->graph;
    search->phase = FROM_ROOTS;
    VEC_EACH (root, graph->roots) {
        if (root + 1 < graph->roots.items + graph->roots.count &&
            root[1].place == root->place + 8 && root[1].to == root->to &&
            named->rank != RANK_ANONYMOUS)
            links_note_pair(&search->linker, named->link, root->to, root->into, root[1].into);
        follow(search, (struct offer){PARENT_IS_ROOT + named->holder, root->to, named->link.label},
               named->link, links_ownership(named->link, root->into), root->into,
               named->rank * RANK_COST + named->distance);
        named++;
    }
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
                if (!search->phases[to] && !shapes[to] && walk.link.shape &&
                    (shapes[to] = shapes_fit(search->namer->shapes, walk.link,
                                             graph->blocks.items[to].size, walk.edge->into)))
                    VEC_PUSH(pending, to);
            }
        }
    }
    VEC_FREE(pending);
}

static const char *step_of(const struct search *search, uint32_t block) {
    return shapes_text(
        search->namer->shapes,
        block_types_looks(search->namer->types, block, search->paths.shapes[block]).step);
}

/* All cycles of one kind must start at the same member, or they would not share a row. */
static uint32_t choose_leader(const struct search *search, const uint32_t *members, size_t count) {
    const struct graph_block *blocks = search->namer->graph->blocks.items;
    uint32_t best = members[0];
    for (size_t i = 1; i < count; i++) {
        const char *step = step_of(search, members[i]), *best_step = step_of(search, best);
        int order = ORDER(*step != 0, *best_step != 0);
        order =
            order ? order : ORDER((uint64_t)blocks[members[i]].size, (uint64_t)blocks[best].size);
        best = order > 0 || (!order && strcmp(step, best_step) < 0) ? members[i] : best;
    }
    return best;
}

/* The first block from `first` on, in the order of settling, that points back to `leader`. */
static struct offer find_closing_link(struct search *search, uint32_t leader, uint32_t first) {
    for (uint32_t i = first; i < search->settled; i++) {
        uint32_t block = search->paths.order[i];
        for (struct link_walk walk = links_of(&search->linker, block, search->paths.shapes[block]);
             links_next(&walk);) {
            if (walk.edge->to == leader && walk.edge->ownership == OWNS_SURELY)
                return (struct offer){block, leader, links_label(&walk)};
            if (search->phases[walk.edge->to] == FROM_ROOTS)
                walk.edge->ownership = OWNS_NOT;
        }
    }
    return (struct offer){leader, leader};
}

/* Such as "Session.conn -> Conn.owner -> Session". */
static uint32_t name_cycle(struct search *search, uint32_t leader, uint32_t first) {
    struct offer closing = find_closing_link(search, leader, first);
    struct {
        const char *step, *label;
    } steps[CYCLE_STEP_LIMIT];
    size_t count = 0;
    bool is_cut = false;
    for (uint32_t block = closing.parent, label = closing.label; !(block & PARENT_IS_ROOT);
         label = search->paths.labels[block], block = search->paths.parents[block]) {
        const char *step = step_of(search, block),
                   *field = shapes_text(search->namer->shapes, label);
        bool is_known = !*step;
        for (size_t i = 0; i < count; i++)
            is_known |= steps[i].step == step && (steps[i].label == field || !*field);
        is_cut |= !is_known && count == CYCLE_STEP_LIMIT;
        if (!is_known && count < CYCLE_STEP_LIMIT) {
            steps[count].step = step;
            steps[count++].label = field;
        }
    }
    struct buffer name = {0};
    buffer_add_text(&name, is_cut ? SKIPPED_STEPS " -> " : "");
    size_t start = 0; /* among steps of the leader's kind, the same one must always come first */
    for (size_t i = 1; i < count && !is_cut; i++)
        if (steps[count - 1 - i].step == steps[count - 1].step &&
            strcmp(steps[count - 1 - i].label, steps[count - 1 - start].label) < 0)
            start = i;
    for (size_t i = 0; i < count; i++) {
        size_t at = count - 1 - (start + i) % count;
        buffer_printf(&name, "%s%s -> ", steps[at].step, steps[at].label);
    }
    const char *last = step_of(search, leader);
    buffer_add_text(&name, *last ? last : "the library's blocks");
    uint32_t holder = holder_add(search->namer->images->names,
                                 (struct holder){.kind = ROOT_CYCLE, .name = buffer_text(&name)});
    VEC_FREE(name);
    return holder;
}

static void start_from_cycles(struct search *search, const uint8_t *reaches) {
    const struct graph *graph = search->namer->graph;
    find_ownership_of_the_rest(search);
    struct cycles cycles = cycles_find(graph, search->phases);
    search->phase = FROM_CYCLES;
    size_t start = 0;
    VEC_EACH (end, cycles.ends) {
        uint32_t leader = choose_leader(search, cycles.members.items + start, *end - start),
                 first = search->settled;
        start = *end;
        if (search->phases[leader]) /* by a faint link from another cycle */
            continue;
        make_offer(search, (struct offer){PARENT_IS_ROOT, leader}, 0);
        spread(search);
        search->paths.parents[leader] = PARENT_IS_ROOT + name_cycle(search, leader, first);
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
    struct holder root = search->namer->process->lacks_memory
                             ? (struct holder){.kind = ROOT_MAPPING, .name = "not known"}
                             : (struct holder){.kind = ROOT_LOST, .name = "lost"};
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
    search->linker = (struct linker){namer->graph, namer->shapes, namer->types};
    search->phases = must_calloc_huge(count, sizeof *search->phases);
    search->costs = must_calloc_huge(count, sizeof *search->costs);
    struct best_paths *paths = &search->paths;
    uint32_t **arrays[] = {&paths->parents, &paths->labels, &paths->shapes, &paths->order};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = must_calloc_huge(count, sizeof(uint32_t));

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
}

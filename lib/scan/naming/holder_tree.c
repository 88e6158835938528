/* A block hangs under its parent's holder, by the link's field and its own step. Three rules keep
 * the tree small, however long the paths are:
 *
 *  - A step that is on the path already leads back there, so a list or a tree is one step:
 *        head > Node > .next > Node > .name     becomes     head > Node > .name
 *  - A block that several hold, all far below its dominator, hangs under the dominator: which of
 *    many ways is the shortest says nothing. The only object of its type, if many lead to it, hangs
 * under the root.
 *  - Holders with the least under them give way to SKIPPED_STEPS.
 *
 * Invariant: every block is in exactly one holding. */
#include "scan/naming/holder_tree.h"

#include "base/text.h"
#include "scan/graph/dominators.h"
#include "scan/naming/flaws.h"
#include "scan/naming/links.h"
#include "scan/naming/memo.h"
#include "scan/naming/rivals.h"
#include "snapshot/function_names.h"
#include "snapshot/holders.h"
#include "snapshot/languages.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    PREFETCH_BLOCKS = 12,
    PREFETCH_EDGES = 48,
    FAR_STEPS = 6,
    DEPTH_LIMIT = HOLDER_DEPTH_LIMIT / 2,
    MADE_LIMIT = 1 << 20, /* of holders while the tree is built */
    KEPT_LIMIT = 1 << 14, /* of holders that are saved, roughly */
};

struct builder {
    const struct namer *namer;
    struct snapshot *names; /* has every holder that was made */
    const struct best_paths *paths;
    uint32_t *dominators;
    uint32_t *holders;          /* by block: the one that its children hang under */
    VEC(uint32_t) shape_counts; /* of blocks, by shape */
    struct memo steps, leaves, tallies;
    VEC(struct holding) holdings;
};

static uint32_t add_child(struct snapshot *snapshot, uint32_t parent, enum holder_kind kind,
                          const char *name) {
    const struct holder *above = holder_at(snapshot, parent);
    if (kind == STEP_FIELD && above->kind == STEP_FIELD && !strcmp(name, SKIPPED_STEPS) &&
        !strcmp(above->name, SKIPPED_STEPS))
        return parent;
    return holder_add(snapshot, (struct holder){.parent = parent, .kind = kind, .name = name});
}

/* Whether the step `at` was reached by that field from a holder like `base`. */
static bool has_same_way_in(const struct snapshot *names, uint32_t at, uint32_t base,
                            const char *field) {
    const struct holder *above = holder_at(names, holder_at(names, at)->parent);
    if (*field)
        return above->kind == STEP_FIELD && !strcmp(above->name, field) &&
               holder_at(names, above->parent)->name == holder_at(names, base)->name;
    return above->name == holder_at(names, base)->name;
}

/* An interpreter's few containers are used for everything, and so is a size. There the way in must
 * match too, unless a block leads straight to another of its size. */
static uint32_t find_earlier_step(const struct snapshot *names, uint32_t base, const char *field,
                                  struct holder step) {
    bool is_size = *step.name == '(';
    for (uint32_t at = base; *step.name && at; at = holder_at(names, at)->parent) {
        if (holder_at(names, at)->kind != STEP_BLOCK ||
            strcmp(holder_at(names, at)->name, step.name) != 0)
            continue;
        bool is_common_step = step.language || (is_size && at != base);
        if (!is_common_step || has_same_way_in(names, at, base, field))
            return at;
    }
    return 0;
}

static uint32_t make_step(struct builder *builder, uint32_t base, const char *field,
                          struct holder step) {
    struct snapshot *names = builder->names;
    uint32_t earlier = find_earlier_step(names, base, field, step);
    if (earlier)
        return earlier;
    if (holder_at(names, base)->depth >= DEPTH_LIMIT)
        base = add_child(names, holder_ancestor(names, base, DEPTH_LIMIT / 2), STEP_FIELD,
                         SKIPPED_STEPS);
    if (names->holders.count > MADE_LIMIT)
        return add_child(names, base, STEP_FIELD, SKIPPED_STEPS);
    if (*field)
        base = add_child(names, base, STEP_FIELD, field);
    step.parent = base;
    return *step.name ? holder_add(names, step) : base;
}

/* `field` and `step` are texts. */
static uint32_t step_in(struct builder *builder, enum language language, uint32_t base,
                        uint32_t field, uint32_t step) {
    const struct shapes *shapes = builder->namer->shapes;
    if (!field && !step)
        return base;
    uint32_t *known = memo_at(&builder->steps, base, field, step);
    if (!*known)
        *known = make_step(builder, base, shapes_text(shapes, field),
                           (struct holder){.kind = STEP_BLOCK,
                                           .name = shapes_text(shapes, step),
                                           .language = language});
    return *known;
}

static uint32_t step_from(struct builder *builder, uint32_t base, uint32_t field, uint32_t step) {
    return step_in(builder, LANGUAGE_NATIVE, base, field, step);
}

static void tally(struct builder *builder, uint32_t holder, uint32_t type,
                  const struct graph_block *block) {
    uint32_t *leaf = memo_at(&builder->leaves, holder, type, 0);
    if (!*leaf)
        *leaf =
            add_child(builder->names, holder, LEAF_TYPE, shapes_text(builder->namer->shapes, type));
    struct holding key = {
        .holder = *leaf, .stack = block->stack, .size_class = histogram_size_class(block->size)};
    uint32_t *number = memo_at(&builder->tallies, key.holder, key.stack, key.size_class);
    if (!*number) {
        VEC_PUSH(builder->holdings, key);
        *number = (uint32_t)builder->holdings.count;
    }
    builder->holdings.items[*number - 1].bytes += (int64_t)block->size;
    builder->holdings.items[*number - 1].blocks++;
}

static bool is_lone(const struct builder *builder, uint32_t block) {
    uint32_t shape = builder->paths->shapes[block];
    return shape && builder->shape_counts.items[shape] == 1;
}

/* Whether the path to `parent` starts in a library's variable, or passes through a typed block that
 * has its like. */
static bool is_one_of_many_ways(const struct builder *builder, uint32_t parent) {
    for (int left = DEPTH_LIMIT; left && !(parent & PARENT_IS_ROOT); left--) {
        if (builder->paths->shapes[parent] && !is_lone(builder, parent))
            return true;
        parent = builder->paths->parents[parent];
    }
    return !(parent & PARENT_IS_ROOT) ||
           name_is_of_library(holder_at(builder->names, parent - PARENT_IS_ROOT)->name);
}

static void count_shapes(struct builder *builder) {
    for (size_t block = 0; block < builder->namer->graph->blocks.count; block++) {
        uint32_t shape = builder->paths->shapes[block];
        while (builder->shape_counts.count <= shape)
            VEC_PUSH(builder->shape_counts, 0);
        builder->shape_counts.items[shape]++;
    }
}

static void prefetch_block(const struct builder *builder, uint32_t block) {
    __builtin_prefetch(&builder->paths->parents[block]);
    __builtin_prefetch(&builder->paths->shapes[block]);
    __builtin_prefetch(&builder->dominators[block]);
    __builtin_prefetch(&builder->holders[block]);
    __builtin_prefetch(&builder->namer->graph->blocks.items[block]);
}

static void hang_blocks(struct builder *builder) {
    const struct graph *graph = builder->namer->graph;
    const struct best_paths *paths = builder->paths;
    uint32_t skipped = shapes_add_text(builder->namer->shapes, SKIPPED_STEPS);
    for (size_t i = 0; i < graph->blocks.count; i++) {
        uint32_t block = paths->order[i];
        prefetch_block(builder, paths->order[MIN(i + PREFETCH_BLOCKS, graph->blocks.count - 1)]);
        uint32_t parent = paths->parents[block];
        uint32_t dominator = builder->dominators[block];
        struct looks looks = block_types_looks(builder->namer->types, block, paths->shapes[block]);
        uint32_t base =
            parent & PARENT_IS_ROOT ? parent - PARENT_IS_ROOT : builder->holders[parent];
        const struct objects *objects = builder->namer->objects;
        enum language language =
            objects_shape_of(objects, block) ? objects->language : LANGUAGE_NATIVE;
        uint32_t holder = step_in(builder, language, base, paths->labels[block], looks.step);
        if (language) /* its path is exact */
            dominator = parent;
        if (dominator != parent && dominator < ALL_ROOTS &&
            holder_at(builder->names, holder)->depth >
                holder_at(builder->names, builder->holders[dominator])->depth + FAR_STEPS)
            holder = step_from(builder, builder->holders[dominator], skipped, looks.step);
        else if (dominator != parent && looks.step && is_lone(builder, block) &&
                 is_one_of_many_ways(builder, parent))
            holder =
                step_from(builder, holder_ancestor(builder->names, holder, 1), skipped, looks.step);
        builder->holders[block] = holder; /* in place of its label */
        tally(builder, holder, looks.type, &graph->blocks.items[block]);
    }
}

static bool root_counts(const struct root *root, const struct named_root *named) {
    return !(flaws_of_root(root, named) & ~FLAW_CURSOR) &&
           links_ownership(named->link, root->into) == OWNS_SURELY;
}

/* The edges of the best paths count, whatever their ownership. */
static uint32_t *find_dominators(const struct namer *namer, const struct named_root *roots,
                                 const struct best_paths *paths) {
    const struct graph *graph = namer->graph;
    VEC(uint32_t) entries = {0};
    for (uint32_t block = 0; block < graph->blocks.count; block++) {
        if (paths->parents[block] & PARENT_IS_ROOT)
            VEC_PUSH(entries, block);
        GRAPH_EACH_EDGE (edge, graph, block) {
            __builtin_prefetch(&paths->parents[graph_block_ahead(graph, edge, PREFETCH_EDGES)]);
            if (edge->ownership != OWNS_SURELY && edge_has_block(edge) &&
                paths->parents[edge->to] == block)
                edge->ownership = OWNS_SURELY;
        }
    }
    for (size_t i = 0; i < graph->roots.count; i++)
        if (root_counts(&graph->roots.items[i], &roots[i]))
            VEC_PUSH(entries, graph->roots.items[i].to);
    uint32_t *dominators = dominators_find(graph, entries.items, entries.count);
    VEC_FREE(entries);
    return dominators;
}

static int largest_first(const void *left, const void *right) {
    return ORDER(*(const int64_t *)right, *(const int64_t *)left);
}

/* By holder: the bytes under it. At 0, the least that a holder needs to be kept. */
static int64_t *weigh(const struct builder *builder) {
    size_t count = builder->names->holders.count;
    int64_t *weights = must_calloc(count + 1, sizeof *weights);
    VEC_EACH (holding, builder->holdings)
        weights[holding->holder] += holding->bytes;
    for (size_t holder = count; holder; holder--)
        weights[holder_at(builder->names, (uint32_t)holder)->parent] += weights[holder];
    weights[0] = 0;
    if (count > KEPT_LIMIT) {
        int64_t *sorted =
            memcpy(must_calloc(count, sizeof *sorted), weights + 1, count * sizeof *sorted);
        sort(sorted, count, sizeof *sorted, largest_first);
        weights[0] = sorted[KEPT_LIMIT];
        free(sorted);
    }
    return weights;
}

/* A block in mid-realloc counts as live, but has no address that a scan could go by. */
static void add_moving_blocks(struct snapshot *snapshot) {
    struct holding *sums = must_calloc(snapshot->stacks.count, sizeof *sums);
    VEC_EACH (holding, snapshot->holdings) {
        sums[holding->stack].bytes += holding->bytes;
        sums[holding->stack].blocks += holding->blocks;
    }
    for (uint32_t stack = 0; stack < snapshot->stacks.count; stack++) {
        const int64_t *figures = snapshot->stacks.items[stack].figures;
        int64_t bytes = figures[LIVE_BYTES] - sums[stack].bytes;
        int64_t blocks = figures[LIVE_BLOCKS] - sums[stack].blocks;
        if (blocks <= 0)
            continue;
        uint32_t root =
            holder_add(snapshot, (struct holder){.kind = ROOT_STACK, .name = "a call of realloc"});
        VEC_PUSH(snapshot->holdings,
                 (struct holding){.holder = add_child(snapshot, root, LEAF_TYPE, ""),
                                  .stack = stack,
                                  .size_class = histogram_size_class((uint64_t)(bytes / blocks)),
                                  .bytes = bytes,
                                  .blocks = blocks});
    }
    free(sums);
}

/* Libraries have tens of thousands of variables, so their small ones share a root by package. 0 for
 * any other holder. */
static uint32_t add_shared_root(const struct snapshot *names, uint32_t holder,
                                const int64_t *weights, struct snapshot *snapshot) {
    enum { SMALL_BYTES = 16 << 10 };
    uint32_t number = holder_ancestor(names, holder, 1);
    const struct holder *root = holder_at(names, number);
    if (!root->language || root->kind != ROOT_GLOBAL || !root->module ||
        weights[number] >= SMALL_BYTES)
        return 0;
    char name[256];
    snprintf(name, sizeof name, LANGUAGE_REST_OF_MODULE, root->module);
    return holder_add(
        snapshot, (struct holder){.kind = ROOT_MAPPING, .name = name, .language = root->language});
}

static void save(struct builder *builder, const int64_t *weights, struct snapshot *snapshot) {
    const struct snapshot *names = builder->names;
    uint32_t *known = must_calloc(names->holders.count + 1, sizeof *known);
    struct memo saved = {0};
    VEC_EACH (holding, builder->holdings) {
        const struct holder *leaf = holder_at(names, holding->holder);
        uint32_t kept = leaf->parent;
        while (weights[kept] < weights[0] && holder_at(names, kept)->parent)
            kept = holder_at(names, kept)->parent;
        uint32_t parent = add_shared_root(names, kept, weights, snapshot);
        if (!parent) {
            parent = holder_import(snapshot, names, kept, known);
            if (kept != leaf->parent)
                parent = add_child(snapshot, parent, STEP_FIELD, SKIPPED_STEPS);
        }
        struct holding key = {.holder = add_child(snapshot, parent, LEAF_TYPE, leaf->name),
                              .stack = holding->stack,
                              .size_class = holding->size_class};
        uint32_t *number = memo_at(&saved, key.holder, key.stack, key.size_class);
        if (!*number) {
            VEC_PUSH(snapshot->holdings, key);
            *number = (uint32_t)snapshot->holdings.count;
        }
        snapshot->holdings.items[*number - 1].bytes += holding->bytes;
        snapshot->holdings.items[*number - 1].blocks += holding->blocks;
    }
    add_moving_blocks(snapshot);
    snapshot_set(snapshot, FACT_HOLDER_COUNT, (int64_t)snapshot->holders.count);
    memo_release(&saved);
    free(known);
}

void holder_tree_build(const struct namer *namer, const struct named_root *roots,
                       struct best_paths *paths, struct snapshot *snapshot) {
    struct builder builder = {.namer = namer,
                              .names = namer->images->names,
                              .paths = paths,
                              .dominators = find_dominators(namer, roots, paths),
                              .holders = paths->labels};
    count_shapes(&builder);
    hang_blocks(&builder);
    uint32_t *root_holders = must_calloc(namer->graph->roots.count, sizeof *root_holders);
    for (size_t i = 0; i < namer->graph->roots.count; i++)
        root_holders[i] = step_from(&builder, roots[i].holder, roots[i].link.label, 0);
    int64_t *weights = weigh(&builder);
    rivals_note(namer, roots,
                &(struct hung_blocks){.paths = paths,
                                      .holders = builder.holders,
                                      .dominators = builder.dominators,
                                      .root_holders = root_holders,
                                      .weights = weights});
    save(&builder, weights, snapshot);
    free(weights);
    free(root_holders);
    free(builder.dominators);
    struct memo *memos[] = {&builder.steps, &builder.leaves, &builder.tallies};
    for (size_t i = 0; i < COUNT_OF(memos); i++)
        memo_release(memos[i]);
    VEC_FREE(builder.holdings);
    VEC_FREE(builder.shape_counts);
}

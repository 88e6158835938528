/* A block hangs under its parent's holder, by the link's field and its own step. Three rules keep
 * the tree small, however long the paths are:
 *
 *  - A step that is on the path already leads back there, so a list or a tree is one step:
 *        head > Node > .next > Node > .name     becomes     head > Node > .name
 *  - A block that several hold, all far below its dominator, hangs under the dominator: which of
 *    many ways is the shortest says nothing.
 *  - Holders with the least under them give way to SKIPPED_STEPS.
 *
 * Invariant: every block is in exactly one holding. */
#include "scan/naming/holder_tree.h"

#include "base/text.h"
#include "scan/graph/dominators.h"
#include "scan/naming/links.h"
#include "snapshot/holders.h"

enum {
    FAR_STEPS = 6,
    DEPTH_LIMIT = HOLDER_DEPTH_LIMIT / 2,
    MADE_LIMIT = 1 << 18, /* of holders while the tree is built */
    KEPT_LIMIT = 1 << 14, /* of holders that are saved, roughly */
    SHOWN_OTHER_STEPS = 4,
};

/* Remembers a function of three numbers. */
struct memo {
    VEC(struct memo_entry { uint32_t key[3], value; }) entries;
    struct index index;
    uint32_t last; /* blocks of one kind come in runs */
};

struct builder {
    const struct namer *namer;
    struct snapshot *names; /* has every holder that was made */
    const struct best_paths *paths;
    uint32_t *dominators;
    uint32_t *holders; /* by block: the one that its children hang under */
    struct memo steps, leaves, pairs, tallies;
    VEC(struct holding) holdings;
};

/* The value is 0 at first. It may move with the next call. */
static uint32_t *memo_at(struct memo *memo, uint32_t a, uint32_t b, uint32_t c) {
    const uint32_t key[] = {a, b, c};
    if (memo->entries.count && !memcmp(memo->entries.items[memo->last].key, key, sizeof key))
        return &memo->entries.items[memo->last].value;
    uint64_t hash = hash_mix(hash_mix(a, b), c);
    INDEX_EACH (id, &memo->index, hash) {
        if (memo->entries.count && !memcmp(memo->entries.items[id].key, key, sizeof key)) {
            memo->last = id;
            return &memo->entries.items[id].value;
        }
    }
    memo->last = (uint32_t)memo->entries.count;
    index_add(&memo->index, hash, memo->last);
    VEC_PUSH(memo->entries, (struct memo_entry){{a, b, c}});
    return &memo->entries.items[memo->last].value;
}

static void memo_release(struct memo *memo) {
    VEC_FREE(memo->entries);
    index_release(&memo->index);
}

static uint32_t add_child(struct snapshot *snapshot, uint32_t parent, enum holder_kind kind,
                          const char *name) {
    const struct holder *above = holder_at(snapshot, parent);
    if (kind == STEP_FIELD && above->kind == STEP_FIELD && !strcmp(name, SKIPPED_STEPS) &&
        !strcmp(above->name, SKIPPED_STEPS))
        return parent;
    return holder_add(snapshot, (struct holder){.parent = parent, .kind = kind, .name = name});
}

static uint32_t ancestor_at(const struct snapshot *names, uint32_t holder, uint32_t depth) {
    while (holder_at(names, holder)->depth > depth)
        holder = holder_at(names, holder)->parent;
    return holder;
}

static bool is_within(const struct snapshot *names, uint32_t holder, uint32_t ancestor) {
    return ancestor_at(names, holder, holder_at(names, ancestor)->depth) == ancestor;
}

static uint32_t make_step(struct builder *builder, uint32_t base, const char *field,
                          const char *step) {
    struct snapshot *names = builder->names;
    for (uint32_t at = base; *step && at; at = holder_at(names, at)->parent)
        if (holder_at(names, at)->kind == STEP_BLOCK && !strcmp(holder_at(names, at)->name, step))
            return at;
    if (holder_at(names, base)->depth >= DEPTH_LIMIT)
        base =
            add_child(names, ancestor_at(names, base, DEPTH_LIMIT / 2), STEP_FIELD, SKIPPED_STEPS);
    if (names->holders.count > MADE_LIMIT)
        return add_child(names, base, STEP_FIELD, SKIPPED_STEPS);
    if (*field)
        base = add_child(names, base, STEP_FIELD, field);
    if (*step)
        base = add_child(names, base, STEP_BLOCK, step);
    return base;
}

/* `field` and `step` are texts. */
static uint32_t step_from(struct builder *builder, uint32_t base, uint32_t field, uint32_t step) {
    uint32_t *known = memo_at(&builder->steps, base, field, step);
    if (!*known)
        *known = make_step(builder, base, shapes_text(builder->namer->shapes, field),
                           shapes_text(builder->namer->shapes, step));
    return *known;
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

static void hang_blocks(struct builder *builder) {
    const struct graph *graph = builder->namer->graph;
    const struct best_paths *paths = builder->paths;
    uint32_t skipped = shapes_add_text(builder->namer->shapes, SKIPPED_STEPS);
    for (size_t i = 0; i < graph->blocks.count; i++) {
        uint32_t block = paths->order[i];
        uint32_t parent = paths->parents[block];
        uint32_t dominator = builder->dominators[block];
        struct looks looks = block_types_looks(builder->namer->types, block, paths->shapes[block]);
        uint32_t base =
            parent & PARENT_IS_ROOT ? parent - PARENT_IS_ROOT : builder->holders[parent];
        uint32_t holder = step_from(builder, base, paths->labels[block], looks.step);
        if (dominator != parent && dominator < ALL_ROOTS &&
            holder_at(builder->names, holder)->depth >
                holder_at(builder->names, builder->holders[dominator])->depth + FAR_STEPS)
            holder = step_from(builder, builder->holders[dominator], skipped, looks.step);
        builder->holders[block] = holder; /* in place of its label */
        tally(builder, holder, looks.type, &graph->blocks.items[block]);
    }
}

/* A stack's nameless slots are mostly stale, or copies. */
static bool root_counts(const struct root *root, const struct named_root *named) {
    return named->rank != RANK_ANONYMOUS && links_ownership(named->link, root->into) == OWNS_SURELY;
}

/* The edges of the best paths count, whatever their ownership. */
static uint32_t *find_dominators(const struct namer *namer, const struct named_root *roots,
                                 const struct best_paths *paths) {
    const struct graph *graph = namer->graph;
    VEC(uint32_t) entries = {0};
    for (uint32_t block = 0; block < graph->blocks.count; block++) {
        if (paths->parents[block] & PARENT_IS_ROOT)
            VEC_PUSH(entries, block);
        GRAPH_EACH_EDGE (edge, graph, block)
            if (edge->ownership != OWNS_SURELY && edge_has_block(edge) &&
                paths->parents[edge->to] == block)
                edge->ownership = OWNS_SURELY;
    }
    for (size_t i = 0; i < graph->roots.count; i++)
        if (root_counts(&graph->roots.items[i], &roots[i]))
            VEC_PUSH(entries, graph->roots.items[i].to);
    uint32_t *dominators = dominators_find(graph, entries.items, entries.count);
    VEC_FREE(entries);
    return dominators;
}

/* Another root is named; another way from the same root needs its last steps as well. */
static void add_other_name(struct buffer *out, const struct snapshot *names, uint32_t holder,
                           uint32_t other) {
    const struct holder *chain[HOLDER_DEPTH_LIMIT];
    size_t count = holder_chain(names, other, chain);
    bool is_of_other_root = ancestor_at(names, holder, 1) != ancestor_at(names, other, 1);
    if (is_of_other_root && count > 1 && holder_is_local(chain[0], chain[1]))
        buffer_printf(out, "%s in ", chain[1]->name);
    buffer_add_text(out, chain[0]->name);
    if (is_of_other_root)
        return;
    size_t first = 1;
    if (count > SHOWN_OTHER_STEPS) {
        first = count - SHOWN_OTHER_STEPS + 1;
        buffer_add_text(out, " > " SKIPPED_STEPS);
    }
    for (size_t i = first; i < count; i++) {
        bool is_field_of_root = i == 1 && strchr(".+", *chain[i]->name);
        buffer_printf(out, "%s%s", is_field_of_root ? "" : " > ", chain[i]->name);
    }
}

static void note_other(struct builder *builder, uint32_t holder, uint32_t other) {
    enum { PAIR_LIMIT = 1 << 20 };
    if (holder == other || builder->pairs.entries.count > PAIR_LIMIT)
        return;
    uint32_t *is_known = memo_at(&builder->pairs, holder, other, 0);
    if (*is_known)
        return;
    *is_known = true;
    if (is_within(builder->names, holder, other) || is_within(builder->names, other, holder))
        return;
    struct buffer name = {0};
    add_other_name(&name, builder->names, holder, other);
    struct holder same = *holder_at(builder->names, holder);
    same.others = buffer_text(&name);
    holder_add(builder->names, same);
    VEC_FREE(name);
}

/* A block is shared unless its parent dominates it. */
static void note_others(struct builder *builder, const struct named_root *roots) {
    const struct graph *graph = builder->namer->graph;
    const uint32_t *parents = builder->paths->parents;
    for (uint32_t block = 0; block < graph->blocks.count; block++)
        GRAPH_EACH_EDGE (edge, graph, block)
            if (edge_has_block(edge) && edge->ownership == OWNS_SURELY &&
                builder->holders[edge->to] != builder->holders[block] &&
                parents[edge->to] != block && builder->dominators[edge->to] != parents[edge->to])
                note_other(builder, builder->holders[edge->to], builder->holders[block]);
    for (size_t i = 0; i < graph->roots.count; i++)
        if (root_counts(&graph->roots.items[i], &roots[i]) &&
            /* Other offsets in the same variable, as in a FILE, tell nothing. */
            (parents[graph->roots.items[i].to] != PARENT_IS_ROOT + roots[i].holder ||
             *shapes_text(builder->namer->shapes, roots[i].link.label) != '+'))
            note_other(builder, builder->holders[graph->roots.items[i].to],
                       step_from(builder, roots[i].holder, roots[i].link.label, 0));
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

static void save(struct builder *builder, struct snapshot *snapshot) {
    const struct snapshot *names = builder->names;
    int64_t *weights = weigh(builder);
    uint32_t *known = must_calloc(names->holders.count + 1, sizeof *known);
    struct memo saved = {0};
    VEC_EACH (holding, builder->holdings) {
        const struct holder *leaf = holder_at(names, holding->holder);
        uint32_t kept = leaf->parent;
        while (weights[kept] < weights[0] && holder_at(names, kept)->parent)
            kept = holder_at(names, kept)->parent;
        uint32_t parent = holder_import(snapshot, names, kept, known);
        if (kept != leaf->parent)
            parent = add_child(snapshot, parent, STEP_FIELD, SKIPPED_STEPS);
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
    free(weights);
}

void holder_tree_build(const struct namer *namer, const struct named_root *roots,
                       struct best_paths *paths, struct snapshot *snapshot) {
    struct builder builder = {.namer = namer,
                              .names = namer->images->names,
                              .paths = paths,
                              .dominators = find_dominators(namer, roots, paths),
                              .holders = paths->labels};
    hang_blocks(&builder);
    note_others(&builder, roots);
    save(&builder, snapshot);
    free(builder.dominators);
    struct memo *memos[] = {&builder.steps, &builder.leaves, &builder.pairs, &builder.tallies};
    for (size_t i = 0; i < COUNT_OF(memos); i++)
        memo_release(memos[i]);
    VEC_FREE(builder.holdings);
}

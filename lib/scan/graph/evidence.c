/* A program's real pointers are regular: a field leads from most blocks of one kind to the same
 * offset in blocks of another. So the edges are counted by their pattern, which is the source's
 * kind, the place in it, the target's kind and the offset in that. An edge is regular if its
 * pattern is common among the blocks at either end.
 *
 * The one pointer by which a container is entered is rare too, just as a stale word is. But it
 * leads to an end of the structure: a block that no regular edge leads to, or that lacks a link
 * which its siblings have, as a tree's root lacks a parent. A stale word leads to any block:
 *
 *     head ---> A <==> B <==> C          A has no link backwards, so `head` is only rare;
 *                      ^                 B has all that its kind has, so this word is a stray
 *     buffer ----------'
 *
 * Blocks that were not recorded are sorted by size, and there stale words are regular too: a block
 * keeps what the one before it had in malloc's last word, and a string what that had past its end.
 * So a pointer in such a place is a stray if not all like blocks have one, and its target is
 * regularly held without it.
 *
 * Invariant: evidence only orders the ways to a block. It never makes a block lost. */
#include "scan/graph/evidence.h"

#include "base/index.h"

#include <string.h>
#include <sys/param.h>

enum {
    ANY_PLACE = STRUCT_WORDS,
    FAR_INSIDE = 511, /* stands for all offsets that are past a large block's header */
    HEADER_BYTES = 64,
    ANY_KIND = 2 * KIND_LIMIT,
    ANY_KIN,
    PATTERN_LIMIT = 1 << 22,
    PREFETCH_EDGES = 48,
};
/* A pattern is common if it has one edge for every so many blocks. */
enum { TARGETS_PER_EDGE = 8, SOURCES_PER_EDGE = 4, FEWEST_EDGES = 8, SOURCES_PER_ODD_EDGE = 100 };

/* The numbers of edges by their patterns, in open addressing. */
struct patterns {
    struct pattern {
        uint64_t key, count;
    } * slots;
    size_t capacity, count;
};

struct weigher {
    struct graph *graph;
    struct kinds kinds;
    struct patterns patterns;
    struct patterns spots; /* the places inside blocks that roots point to, with all that do */
    uint8_t *is_inside;    /* by block: an edge that is common for its kind leads there */
};

static uint64_t key_of(uint32_t from, uint64_t place, uint32_t to, uint64_t into) {
    if (into > FAR_INSIDE || (to & IS_LARGE && into > HEADER_BYTES))
        into = FAR_INSIDE;
    if (from & IS_LARGE && place >= HEADER_BYTES / 8)
        place = ANY_PLACE;
    return (uint64_t)(from & ~IS_LARGE) << 40 | (uint64_t)(to & ~IS_LARGE) << 16 | place << 9 |
           into;
}

static inline struct pattern *find(const struct patterns *patterns, uint64_t key) {
    size_t at = (key * 0x9e3779b97f4a7c15ULL >> 40) & (patterns->capacity - 1);
    while (patterns->slots[at].count && patterns->slots[at].key != key)
        at = (at + 1) & (patterns->capacity - 1);
    return &patterns->slots[at];
}

static void grow(struct patterns *patterns) {
    struct patterns old = *patterns;
    patterns->capacity = MAX(old.capacity * 2, 256);
    patterns->slots = must_calloc(patterns->capacity, sizeof *patterns->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].count)
            *find(patterns, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

static inline void add(struct patterns *patterns, uint64_t key, uint64_t count) {
    struct pattern *pattern = find(patterns, key);
    if (pattern->count) {
        pattern->count += count;
    } else if (patterns->count < PATTERN_LIMIT) {
        *pattern = (struct pattern){key, count};
        if (++patterns->count > patterns->capacity / 2)
            grow(patterns);
    }
}

static uint64_t count_of(const struct weigher *weigher, uint64_t key) {
    return find(&weigher->patterns, key)->count;
}

static struct kind *kind_at(const struct weigher *weigher, uint32_t kind) {
    return kinds_at(&weigher->kinds, kind);
}

/* Each variable is an array of a kind of its own. */
static uint64_t key_of_root(const struct weigher *weigher, const struct root *root,
                            uint32_t variable) {
    uint32_t kind = KIND_LIMIT + variable % KIND_LIMIT;
    return key_of(kind, ANY_PLACE, weigher->kinds.of_blocks[root->to], root->into);
}

/* Where edges are many, a sample of the small blocks shows the common patterns as well. */
static void count_patterns(struct weigher *weigher, const uint32_t *variables) {
    enum { SAMPLED_EDGES = 1 << 22, RUN_BLOCKS = 256 };
    const struct graph *graph = weigher->graph;
    uint64_t weight = graph->first_edges[graph->blocks.count] / SAMPLED_EDGES + 1;
    grow(&weigher->patterns);
    for (uint32_t block = 0; block < graph->blocks.count; block++) {
        uint32_t from = weigher->kinds.of_blocks[block];
        bool is_sampled =
            !(from & IS_LARGE) && kind_at(weigher, from)->blocks > weight * RUN_BLOCKS * 64;
        if (is_sampled && hash_mix(0, block / RUN_BLOCKS) % weight)
            continue;
        uint64_t place = 0;
        GRAPH_EACH_EDGE (edge, graph, block) {
            __builtin_prefetch(
                &weigher->kinds.of_blocks[graph_block_ahead(graph, edge, PREFETCH_EDGES)]);
            place += edge->gap;
            if (edge_has_block(edge))
                add(&weigher->patterns,
                    key_of(from, place, weigher->kinds.of_blocks[edge->to], edge->into),
                    is_sampled ? weight : 1);
        }
    }
    for (size_t i = 0; i < graph->roots.count; i++)
        add(&weigher->patterns, key_of_root(weigher, &graph->roots.items[i], variables[i]), 1);
}

/* Adds the sums over all targets of a place, and over all sources of an offset. */
static void sum_up_patterns(struct weigher *weigher) {
    struct patterns *patterns = &weigher->patterns;
    size_t capacity = patterns->capacity;
    struct pattern *all = must_calloc(capacity, sizeof *all);
    memcpy(all, patterns->slots, capacity * sizeof *all);
    for (const struct pattern *pattern = all; pattern < all + capacity; pattern++) {
        if (!pattern->count)
            continue;
        uint32_t from = (uint32_t)(pattern->key >> 40), to = pattern->key >> 16 & 0xffffff;
        uint64_t place = pattern->key >> 9 & 0x7f, into = pattern->key & FAR_INSIDE;
        add(patterns, key_of(from, place, ANY_KIND, 0), pattern->count);
        add(patterns, key_of(ANY_KIND, 0, to, into), pattern->count);
        if (place == ANY_PLACE || !kinds_are_kin(&weigher->kinds, from, to) ||
            (weigher->kinds.items[to].is_large && into))
            continue;
        add(patterns, key_of(from, place, ANY_KIN, 0), pattern->count);
        if (count_of(weigher, key_of(from, place, ANY_KIN, 0)) * 4 >=
            weigher->kinds.items[from].blocks * 3)
            weigher->kinds.items[from].usual_links |= 1ULL << place;
    }
    free(all);
}

static bool is_common_for_targets(const struct weigher *weigher, uint32_t to, uint64_t count) {
    return count * TARGETS_PER_EDGE >= kind_at(weigher, to)->blocks;
}

static void note_regular_way_in(struct weigher *weigher, uint32_t block, uint32_t kind) {
    if (kind_at(weigher, kind)->blocks >= POPULOUS_BLOCKS)
        weigher->is_inside[block / 8] |= 1 << block % 8;
}

static bool is_inside(const struct weigher *weigher, uint32_t block) {
    return weigher->is_inside[block / 8] >> block % 8 & 1;
}

static uint64_t spot_of(uint32_t block, uint64_t into) {
    return (uint64_t)block << 32 | into;
}

static bool points_to(const struct graph *graph, uint32_t block, uint32_t target) {
    uint64_t place = 0;
    GRAPH_EACH_EDGE (edge, graph, block) {
        place += edge->gap;
        if (place >= STRUCT_WORDS)
            break;
        if (edge->to == target)
            return true;
    }
    return false;
}

/* Whether the edge is from the header of a large block to another, as a pool's are: in a place
 * where most have one, or answered by one in the other's header. */
static bool links_pools(const struct weigher *weigher, uint32_t block, uint64_t place,
                        const struct edge *edge) {
    uint32_t from = weigher->kinds.of_blocks[block];
    if (!(from & weigher->kinds.of_blocks[edge->to] & IS_LARGE) || edge->into ||
        place >= HEADER_BYTES / 8)
        return false;
    return kind_at(weigher, from)->usual_links >> place & 1 ||
           points_to(weigher->graph, edge->to, block);
}

static bool may_be_padding(const struct weigher *weigher, uint32_t kind, uint64_t place) {
    const struct kind *known = kind_at(weigher, kind);
    if (!known->padded_words || kind & IS_LARGE)
        return false;
    if (place + 1 < known->padded_words && !known->may_be_text)
        return false;
    return count_of(weigher, key_of(kind, place, ANY_KIND, 0)) * 8 < known->blocks * 7;
}

/* Returns whether any edge of the block is not regular, or may be padding. */
static bool find_regular_edges(struct weigher *weigher, uint32_t block) {
    const struct graph *graph = weigher->graph;
    uint32_t from = weigher->kinds.of_blocks[block];
    uint64_t place = 0;
    bool has_others = false;
    GRAPH_EACH_EDGE (edge, graph, block) {
        __builtin_prefetch(
            &weigher->kinds.of_blocks[graph_block_ahead(graph, edge, PREFETCH_EDGES)]);
        place += edge->gap;
        if (!edge_has_block(edge))
            continue;
        uint32_t to = weigher->kinds.of_blocks[edge->to];
        uint64_t count = count_of(weigher, key_of(from, place, to, edge->into));
        bool is_common = is_common_for_targets(weigher, to, count);
        if (may_be_padding(weigher, from, place))
            has_others = true;
        else if (is_common && edge->to != block && !(to & IS_LARGE && edge->into > HEADER_BYTES))
            note_regular_way_in(weigher, edge->to, to);
        is_common |=
            !(from & IS_LARGE) && count * SOURCES_PER_EDGE >= kind_at(weigher, from)->blocks;
        if (links_pools(weigher, block, place, edge))
            edge->evidence = EVIDENCE_KIN;

        else if (count < FEWEST_EDGES || !is_common)
            edge->evidence = EVIDENCE_RARE;
        else
            edge->evidence = from / VARIETIES == to / VARIETIES && !(to & IS_LARGE)
                                 ? EVIDENCE_KIN
                                 : EVIDENCE_REGULAR;
        if (edge->into && edge->to != block) {
            struct pattern *spot = find(&weigher->spots, spot_of(edge->to, edge->into));
            spot->count += spot->count > 0;
        }
        has_others |= edge->evidence >= EVIDENCE_RARE;
    }
    return has_others;
}

/* Whether the block lacks a link that its siblings have; or points back to `source`, as few do or
 * as its neighbour does too. */
static bool is_an_end(const struct weigher *weigher, uint32_t block, uint32_t source) {
    uint32_t kind = weigher->kinds.of_blocks[block] & ~IS_LARGE;
    uint64_t place = 0, links = 0;
    bool points_back = source != NO_BLOCK && points_to(weigher->graph, block, source);
    GRAPH_EACH_EDGE (edge, weigher->graph, block) {
        place += edge->gap;
        if (place >= STRUCT_WORDS)
            break;
        if (!edge_has_block(edge))
            continue;
        if (edge->to == source && edge->evidence >= EVIDENCE_RARE)
            return true;
        if (!kinds_are_kin(&weigher->kinds, kind, weigher->kinds.of_blocks[edge->to]))
            continue;
        links |= 1ULL << place;
        if (points_back && edge->to != block && edge->to != source &&
            points_to(weigher->graph, edge->to, source))
            return true;
    }
    return weigher->kinds.items[kind].usual_links & ~links;
}

static bool is_usual_offset(const struct weigher *weigher, uint32_t block, uint64_t into) {
    uint32_t to = weigher->kinds.of_blocks[block];
    if (!into)
        return true;
    uint64_t count = count_of(weigher, key_of(ANY_KIND, 0, to, into));
    return count >= FEWEST_EDGES && is_common_for_targets(weigher, to, count);
}

/* Of a pointer that is not regular. `source` is NO_BLOCK for a root. */
static bool is_stray(const struct weigher *weigher, uint32_t source, uint32_t block,
                     uint64_t into) {
    return is_inside(weigher, block) &&
           (!is_usual_offset(weigher, block, into) || !is_an_end(weigher, block, source));
}

/* Only a block that is in a structure surely has siblings: any other may just share their size. */
static bool is_odd_place(const struct weigher *weigher, uint32_t block, uint64_t place) {
    uint32_t from = weigher->kinds.of_blocks[block];
    return !(from & IS_LARGE) && is_inside(weigher, block) &&
           count_of(weigher, key_of(from, place, ANY_KIND, 0)) * SOURCES_PER_ODD_EDGE <
               kind_at(weigher, from)->blocks;
}

static void weigh_rare_edges(struct weigher *weigher, uint32_t block) {
    uint64_t place = 0;
    GRAPH_EACH_EDGE (edge, weigher->graph, block) {
        place += edge->gap;
        if (edge_has_block(edge) &&
            may_be_padding(weigher, weigher->kinds.of_blocks[block], place) &&
            is_stray(weigher, block, edge->to, edge->into) &&
            !points_to(weigher->graph, edge->to, block))
            edge->evidence = EVIDENCE_STRAY;
        if (edge->evidence != EVIDENCE_RARE)
            continue;
        if (is_stray(weigher, block, edge->to, edge->into))
            edge->evidence = EVIDENCE_STRAY;
        else if (is_odd_place(weigher, block, place) ||
                 !is_usual_offset(weigher, edge->to, edge->into))
            edge->evidence = EVIDENCE_ODD_PLACE;
    }
}

/* An object in a pool is inside a block too, but a second pointer to that very spot shows that one
 * starts there. */
static bool may_dangle(const struct weigher *weigher, const struct root *root) {
    if (!root->into || find(&weigher->spots, spot_of(root->to, root->into))->count > 1)
        return false;
    return weigher->kinds.of_blocks[root->to] & IS_LARGE ||
           !is_usual_offset(weigher, root->to, root->into);
}

static void weigh_roots(struct weigher *weigher, const uint32_t *variables) {
    VEC_EACH (root, weigher->graph->roots) {
        uint32_t to = weigher->kinds.of_blocks[root->to];
        uint64_t key = key_of_root(weigher, root, variables[root - weigher->graph->roots.items]);
        uint64_t count = count_of(weigher, key);
        if (count >= FEWEST_EDGES && is_common_for_targets(weigher, to, count))
            root->evidence = EVIDENCE_REGULAR;
        else if (is_stray(weigher, NO_BLOCK, root->to, root->into))
            root->evidence = EVIDENCE_STRAY;
        else if (may_dangle(weigher, root))
            root->evidence = EVIDENCE_ODD_PLACE;
        else
            root->evidence = EVIDENCE_RARE;
    }
}

void evidence_weigh(struct graph *graph, struct stack_kinds kinds, const uint32_t *variables) {
    struct weigher weigher = {.graph = graph,

                              .is_inside = must_calloc(graph->blocks.count / 8 + 1, 1)};
    weigher.kinds = kinds_sort(graph, kinds);
    count_patterns(&weigher, variables);
    sum_up_patterns(&weigher);
    kinds_adopt_rounded_members(&weigher.kinds, graph);
    grow(&weigher.spots);
    VEC_EACH (root, graph->roots)
        if (root->into)
            add(&weigher.spots, spot_of(root->to, root->into), 1);
    VEC(uint32_t) irregular = {0};
    for (uint32_t block = 0; block < graph->blocks.count; block++)
        if (find_regular_edges(&weigher, block))
            VEC_PUSH(irregular, block);
    VEC_EACH (block, irregular)
        weigh_rare_edges(&weigher, *block);
    weigh_roots(&weigher, variables);
    VEC_FREE(irregular);
    free(weigher.patterns.slots);
    free(weigher.spots.slots);
    free(weigher.is_inside);
    kinds_release(&weigher.kinds);
}

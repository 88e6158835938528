/* Each edge that is on no best path is a claim by its source's holder on its target's, for the
 * bytes that hang under that target. A sound claim on a fair part makes another holder. If a
 * holder's own bytes mostly came by a flawed link, its owner is in doubt, and the claims are its
 * rivals. Without types, even a sound path is in doubt where a claim contests it: see contest_of.
 *
 * Invariant: no sound path leads to a block whose best path has a flaw. */
#include "scan/naming/rivals.h"

#include "base/text.h"
#include "scan/naming/flaws.h"
#include "scan/naming/links.h"
#include "scan/naming/memo.h"
#include "snapshot/holders.h"

#include <sys/param.h>

enum {
    CLAIM_LIMIT = 1 << 20,
    SHOWN_OTHER_STEPS = 4,
    FAIR_PARTS = 10, /* another holder has at least one part in this many */
    LARGE_FOR_LIBC_BYTES = 1 << 20,
    GRAVE_FLAWS = FLAW_SYSTEM | FLAW_STRAY | FLAW_DATA,
};

enum mark { IS_CLAIMED = 1, IS_SUBTRACTED = 2, MAY_BE_BORROWED = 4 };

struct claim {
    uint32_t holder, claimant;
    uint8_t flaws;  /* of its best edge, with the path to that */
    bool is_shared; /* an edge that surely owns bypasses the target's parent */
    bool is_alias;  /* each is a root that points where the owning root does */
    double bytes;
    double member_bytes; /* of the members of an untyped list that it points to, one by one */
    const char *contest; /* why it puts a sound path in doubt, or NULL */
};

/* What a holder got by the links at which paths gain a flaw. */
struct entry {
    double bytes;
    uint8_t flaws;
};

struct judge {
    const struct graph *graph;
    const struct hung_blocks *hung;
    const struct objects *objects; /* may be NULL */
    struct snapshot *names;
    float *bytes_under;    /* by block, along the best paths */
    uint8_t *marks;        /* by block */
    struct entry *entries; /* by holder */
    uint32_t *roots;       /* by holder */
    struct memo claim_numbers;
    VEC(struct claim) claims;
};

static void weigh_blocks(struct judge *judge) {
    enum { PREFETCH_BLOCKS = 16 };
    const struct best_paths *paths = judge->hung->paths;
    for (size_t i = judge->graph->blocks.count; i--;) {
        uint32_t soon = paths->order[i - MIN(i, PREFETCH_BLOCKS)];
        __builtin_prefetch(&paths->parents[soon]);
        __builtin_prefetch(&judge->bytes_under[soon]);
        __builtin_prefetch(&judge->graph->blocks.items[soon]);
        __builtin_prefetch(&paths->flaws[soon]);
        uint32_t block = paths->order[i], parent = paths->parents[block];
        judge->bytes_under[block] += (float)judge->graph->blocks.items[block].size;
        unsigned gained = paths->flaws[block] & ~FLAW_CURSOR;
        if (!(parent & PARENT_IS_ROOT)) {
            judge->bytes_under[parent] += judge->bytes_under[block];
            gained = gained ? gained & ~paths->flaws[parent] : 0;
        }
        if (gained) {
            struct entry *entry = &judge->entries[judge->hung->holders[block]];
            entry->bytes += judge->bytes_under[block];
            entry->flaws |= paths->flaws[block];
        }
    }
}

static void add_claim(struct judge *judge, uint32_t block, struct claim claim) {
    claim.holder = judge->hung->holders[block];
    if (judge->objects && judge->objects->blocks[block].references == NEVER_FREED)
        return;
    if (claim.holder == claim.claimant || judge->claims.count == CLAIM_LIMIT)
        return;
    uint32_t *number = memo_at(&judge->claim_numbers, claim.holder, claim.claimant, 0);
    if (!*number) {
        VEC_PUSH(judge->claims, claim);
        *number = (uint32_t)judge->claims.count;
    }
    struct claim *known = &judge->claims.items[*number - 1];
    if (flaws_weight(claim.flaws) < flaws_weight(known->flaws))
        known->flaws = claim.flaws;
    known->is_shared |= claim.is_shared;
    known->is_alias &= claim.is_alias;
    if (claim.contest)
        known->contest = claim.contest;
    known->bytes += judge->bytes_under[block];
    known->member_bytes += claim.member_bytes;
    if (known->member_bytes * 2 >= (double)judge->hung->weights[claim.holder] && !known->contest)
        known->contest =
            "by one pointer into a list or a pool, while another has pointers to most of it";
}

static bool are_alike(const struct graph *graph, uint32_t a, uint32_t b) {
    return graph_usual_size(graph, a) == graph_usual_size(graph, b);
}

/* What hangs under a member of a list, but for the rest of the list. */
static double bytes_of_member(const struct judge *judge, uint32_t block) {
    double bytes = judge->bytes_under[block];
    GRAPH_EACH_EDGE (edge, judge->graph, block) {
        if (!edge_has_block(edge) || judge->hung->paths->parents[edge->to] != block ||
            !are_alike(judge->graph, block, edge->to) || judge->marks[edge->to] & IS_SUBTRACTED)
            continue;
        bytes -= judge->bytes_under[edge->to];
        judge->marks[edge->to] |= IS_SUBTRACTED;
    }
    GRAPH_EACH_EDGE (edge, judge->graph, block)
        if (edge_has_block(edge))
            judge->marks[edge->to] &= ~IS_SUBTRACTED;
    return bytes;
}

/* What a regular edge from `source` claims of another root's untyped list or pool. Each member
 * counts once. */
static double claim_member(const struct judge *judge, uint32_t source, uint32_t block) {
    const struct hung_blocks *hung = judge->hung;
    uint32_t parent = hung->paths->parents[block], holder = hung->holders[block];
    if (judge->roots[hung->holders[source]] == judge->roots[holder] || parent & PARENT_IS_ROOT ||
        hung->paths->shapes[block] || judge->marks[block] & IS_CLAIMED ||
        hung->holders[parent] != holder || !are_alike(judge->graph, parent, block))
        return 0;
    judge->marks[block] |= IS_CLAIMED;
    return bytes_of_member(judge, block);
}

/* Whether the block is in a list or a tree, which `source` leads into and is not led back to. */
static bool is_node_after(const struct graph *graph, uint32_t block, uint32_t source) {
    bool is_node = are_alike(graph, block, source);
    GRAPH_EACH_EDGE (edge, graph, block) {
        if (edge->to == source)
            return false;
        is_node |= edge_has_block(edge) && edge->evidence == EVIDENCE_KIN;
    }
    return is_node;
}

/* Marks the small untyped blocks that a variable with no name points to: a cursor or a cache looks
 * just like the head of a list. Returns whether there are any that keep much. */
static bool mark_borrowed_nodes(struct judge *judge, const struct named_root *roots) {
    enum { NOTABLE_BYTES = 64 << 10 };
    const struct best_paths *paths = judge->hung->paths;
    bool has_any = false;
    for (size_t i = 0; i < judge->graph->roots.count; i++) {
        uint32_t block = judge->graph->roots.items[i].to;
        if (roots[i].rank != RANK_UNNAMED_GLOBAL || paths->shapes[block] ||
            paths->parents[block] != PARENT_IS_ROOT + roots[i].holder ||
            judge->bytes_under[block] < NOTABLE_BYTES ||
            judge->graph->blocks.items[block].size > LARGEST_STRUCT_BYTES)
            continue;
        judge->marks[block] |= MAY_BE_BORROWED;
        has_any = true;
    }
    return has_any;
}

/* Two untyped ways to a block win merely by being short: a word that is left over in a variable,
 * and a list of all blocks of a kind, such as a garbage collector keeps. */
static const char *contest_of(const struct judge *judge, uint32_t source, uint32_t block) {
    const struct hung_blocks *hung = judge->hung;
    double half = (double)hung->weights[hung->holders[block]] / 2;
    if (judge->bytes_under[block] < half || hung->paths->shapes[block])
        return NULL;
    uint32_t parent = hung->paths->parents[block];
    uint32_t other_root = holder_ancestor(judge->names, hung->holders[source], 1);
    if (judge->marks[block] & MAY_BE_BORROWED && is_node_after(judge->graph, block, source))
        return "by one word, to a node that another structure leads to as well";
    bool is_untyped = parent & PARENT_IS_ROOT || !hung->paths->shapes[parent];
    if (is_untyped && hung->weights[other_root] > hung->weights[judge->roots[hung->holders[block]]])
        return "by one untyped word, into a larger structure";
    if (parent & PARENT_IS_ROOT)
        return NULL;
    if (are_alike(judge->graph, parent, block) && !are_alike(judge->graph, source, block) &&
        bytes_of_member(judge, block) >= half)
        return "through a list of like blocks";
    return NULL;
}

static void list_claims_of_blocks(struct judge *judge, bool has_borrowed_nodes) {
    const struct hung_blocks *hung = judge->hung;
    const uint32_t *parents = hung->paths->parents;
    for (uint32_t block = 0; block < judge->graph->blocks.count; block++) {
        GRAPH_EACH_EDGE (edge, judge->graph, block) {
            if (!edge_has_block(edge) || edge->ownership == OWNS_NOT)
                continue;
            bool is_within_structure =
                edge->evidence == EVIDENCE_KIN && edge->ownership != OWNS_SURELY &&
                !(has_borrowed_nodes && judge->marks[edge->to] & MAY_BE_BORROWED);
            if (is_within_structure || parents[edge->to] == block)
                continue;
            struct claim claim = {.claimant = hung->holders[block],
                                  .flaws = hung->paths->flaws[block],
                                  .is_shared = edge->ownership == OWNS_SURELY &&
                                               hung->dominators[edge->to] != parents[edge->to]};
            if (edge->ownership != OWNS_SURELY)
                claim.flaws |= flaws_of_link((struct link){.kind = LINK_UNTYPED}, edge->evidence);
            if (!(claim.flaws & GRAVE_FLAWS))
                claim.contest = contest_of(judge, block, edge->to);
            if (edge->evidence == EVIDENCE_REGULAR && !(claim.flaws & GRAVE_FLAWS))
                claim.member_bytes = claim_member(judge, block, edge->to);
            add_claim(judge, edge->to, claim);
        }
    }
}

static void list_claims_of_roots(struct judge *judge, const struct namer *namer,
                                 const struct named_root *roots) {
    for (size_t i = 0; i < judge->graph->roots.count; i++) {
        const struct root *root = &judge->graph->roots.items[i];
        uint32_t parent = judge->hung->paths->parents[root->to];
        /* Other offsets in the same variable, as in a FILE, tell nothing. */
        if (parent == PARENT_IS_ROOT + roots[i].holder &&
            *shapes_text(namer->shapes, roots[i].link.label) == '+')
            continue;
        enum ownership ownership = links_ownership(roots[i].link, root->into);
        if (ownership != OWNS_NOT)
            add_claim(judge, root->to,
                      (struct claim){.claimant = judge->hung->root_holders[i],
                                     .flaws = (uint8_t)flaws_of_root(root, &roots[i]),
                                     .is_shared = ownership == OWNS_SURELY,
                                     .is_alias = parent & PARENT_IS_ROOT});
    }
}

/* Another root is named; another way from the same root needs its last steps as well. */
static void add_other_name(struct buffer *out, const struct snapshot *names, uint32_t holder,
                           uint32_t other) {
    const struct holder *chain[HOLDER_DEPTH_LIMIT];
    size_t count = holder_chain(names, other, chain);
    bool is_of_other_root = holder_ancestor(names, holder, 1) != holder_ancestor(names, other, 1);
    bool is_local = count > 1 && holder_is_local(chain[0], chain[1]);
    if (is_of_other_root && is_local)
        buffer_printf(out, "%s in ", chain[1]->name);
    size_t first = is_local && !is_of_other_root ? 2 : 1;
    buffer_add_text(out, chain[first - 1]->name);
    if (is_of_other_root)
        return;
    if (count > first + SHOWN_OTHER_STEPS) {
        first = count - SHOWN_OTHER_STEPS + 1;
        buffer_add_text(out, " > " SKIPPED_STEPS);
    }
    for (size_t i = first; i < count; i++) {
        bool is_field_of_root = i == 1 && strchr(".+", *chain[i]->name);
        buffer_printf(out, "%s%s", is_field_of_root ? "" : " > ", chain[i]->name);
    }
}

static bool is_within(const struct snapshot *names, uint32_t holder, uint32_t ancestor) {
    return holder_ancestor(names, holder, holder_at(names, ancestor)->depth) == ancestor;
}

static void note_other(struct judge *judge, const struct claim *claim) {
    struct snapshot *names = judge->names;
    bool is_sound = !(claim->flaws & ~(FLAW_CURSOR | judge->entries[claim->holder].flaws)) ||
                    (claim->flaws == FLAW_NAMELESS && holder_at(names, claim->claimant)->parent);
    if (!claim->is_shared || !is_sound || claim->flaws & FLAW_STRAY ||
        claim->bytes * FAIR_PARTS < (double)judge->hung->weights[claim->holder] ||
        is_within(names, claim->holder, claim->claimant) ||
        is_within(names, claim->claimant, claim->holder))
        return;
    struct buffer name = {0};
    add_other_name(&name, names, claim->holder, claim->claimant);
    struct holder same = *holder_at(names, claim->holder);
    same.others = buffer_text(&name);
    holder_add(names, same);
    VEC_FREE(name);
}

static const char *words_for(unsigned flaws) {
    if (flaws & FLAW_SYSTEM)
        return "from the C library's own data";
    if (flaws & FLAW_STRAY)
        return "by one stray pointer";
    if (flaws & FLAW_DATA)
        return "by a word that is data, by its type";
    if (flaws & FLAW_INTERIOR)
        return "by a pointer to the inside of a block";
    if (flaws & FLAW_ODD_PLACE)
        return "by a pointer in a place where similar blocks have none";
    return "by a slot with no name";
}

/* A flaw that any real owner might have puts it in doubt only beside a rival that is as good. */
static bool is_rival(const struct judge *judge, const struct claim *claim, unsigned flaws) {
    enum holder_kind kind =
        holder_at(judge->names, holder_ancestor(judge->names, claim->claimant, 1))->kind;
    if (kind == ROOT_LOST || kind == ROOT_CYCLE)
        return false;
    if (flaws & GRAVE_FLAWS || claim->contest)
        return true;
    if (!flaws)
        return false;
    return !claim->is_alias && flaws_weight(claim->flaws) <= flaws_weight(flaws) &&
           !(claim->flaws & ~flaws & FLAW_NAMELESS) &&
           claim->bytes * 2 >= (double)judge->hung->weights[claim->holder];
}

static void add_rival(struct doubt *doubt, const struct holder *root) {
    for (size_t i = 0; i < doubt->rival_count; i++)
        if (doubt->rivals[i].name == root->name)
            return;
    if (doubt->rival_count < RIVAL_LIMIT)
        doubt->rivals[doubt->rival_count++] = holder_root_of(root);
}

/* `first` is its first claim, or that of a later holder. */
static void note_doubt(struct judge *judge, uint32_t holder, const struct claim *first) {
    struct snapshot *names = judge->names;
    const struct entry *entry = &judge->entries[holder];
    int64_t weight = judge->hung->weights[holder];
    unsigned flaws = entry->bytes * 2 < (double)weight ? 0 : entry->flaws;
    struct doubt doubt = {.why = words_for(flaws)};
    const struct claim *end = judge->claims.items + judge->claims.count;
    for (const struct claim *claim = first; claim < end && claim->holder == holder; claim++) {
        uint32_t root = holder_ancestor(names, claim->claimant, 1);
        if (root == holder_ancestor(names, holder, 1) || !is_rival(judge, claim, flaws))
            continue;
        add_rival(&doubt, holder_at(names, root));
        if (!flaws)
            doubt.why = claim->contest;
    }
    if (flaws & FLAW_SYSTEM && weight < LARGE_FOR_LIBC_BYTES && !(flaws & (FLAW_STRAY | FLAW_DATA)))
        return;
    /* With no rival, the word is either the owner's, or hides a leak. */
    if (flaws & GRAVE_FLAWS)
        add_rival(&doubt, &(struct holder){.kind = ROOT_LOST, .name = "lost"});
    struct holder same = *holder_at(names, holder);
    same.doubt = &doubt;
    if (doubt.rival_count)
        holder_add(names, same);
}

static int by_holder_and_strength(const void *left, const void *right) {
    const struct claim *a = left, *b = right;
    if (a->holder != b->holder)
        return ORDER(a->holder, b->holder);
    if (flaws_weight(a->flaws) != flaws_weight(b->flaws))
        return ORDER(flaws_weight(a->flaws), flaws_weight(b->flaws));
    if (a->bytes != b->bytes)
        return ORDER(b->bytes, a->bytes);
    return ORDER(a->claimant, b->claimant);
}

void rivals_note(const struct namer *namer, const struct named_root *roots,
                 const struct hung_blocks *hung) {
    struct snapshot *names = namer->images->names;
    struct judge judge = {.graph = namer->graph,
                          .hung = hung,
                          .objects = namer->objects,
                          .names = names,
                          .bytes_under = must_calloc(namer->graph->blocks.count, sizeof(float)),
                          .entries = must_calloc(names->holders.count + 1, sizeof(struct entry))};
    judge.marks = must_calloc(namer->graph->blocks.count, 1);
    judge.roots = must_calloc(names->holders.count + 1, sizeof *judge.roots);
    for (uint32_t holder = 1; holder <= names->holders.count; holder++)
        judge.roots[holder] = holder_ancestor(names, holder, 1);
    weigh_blocks(&judge);
    list_claims_of_blocks(&judge, mark_borrowed_nodes(&judge, roots));
    list_claims_of_roots(&judge, namer, roots);
    VEC_SORT(judge.claims, by_holder_and_strength);
    VEC_EACH (claim, judge.claims)
        note_other(&judge, claim);
    size_t first = 0;
    for (uint32_t holder = 1; holder <= names->holders.count; holder++) {
        while (first < judge.claims.count && judge.claims.items[first].holder < holder)
            first++;
        note_doubt(&judge, holder, judge.claims.items + first);
    }
    memo_release(&judge.claim_numbers);
    VEC_FREE(judge.claims);
    free(judge.roots);
    free(judge.marks);
    free(judge.entries);
    free(judge.bytes_under);
}

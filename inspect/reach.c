/* Mark and sweep, with no sweep. Each word is first turned into the number of the block that it
 * points into. Whatever the roots lead to is then reached, and the rest is lost.
 *
 * A lost block is lost "indirectly" if another lost block leads to it, so that freeing the directly
 * lost ones properly would free them all. The lost blocks are taken in order of address:
 *
 *     A -> B -> C,  D -> A,  E <-> F      A is direct until D turns out to lead it;
 *                                         so D and E are direct, and A, B, C and F indirect
 *
 * Invariant: every indirectly lost block can be reached from a directly lost one. */
#include "inspect/reach.h"

#include "base/text.h"

enum state { UNREACHED, REACHED, LOST_DIRECTLY, LOST_INDIRECTLY };
#define NOWHERE UINT64_MAX

/* The blocks that start in one zone. A binary search over all blocks would miss the cache at every
 * step; the groups are few enough to stay in it. */
struct group {
    uint64_t address;
    size_t first;
};

struct marker {
    struct reach *reach;
    VEC(struct group) groups; /* and one past the end */
    VEC(uint64_t) pending;
    uint32_t
        *leaders; /* by block, if it is lost indirectly: the one that was leading when it was met */
};

const struct reach_block *reach_block_before(const struct reach *reach, uint64_t address) {
    const struct reach_block *block = reach->blocks.items;
    for (size_t left = reach->blocks.count; left > 1; left -= left / 2)
        block += block[left / 2].address <= address ? left / 2 : 0;
    return reach->blocks.count && block->address <= address ? block : NULL;
}

static void make_groups(struct marker *marker) {
    const struct reach *reach = marker->reach;
    for (size_t i = 0; i < reach->blocks.count; i++) {
        uint64_t address = reach->blocks.items[i].address;
        if (!i || address / ZONE_BYTES != reach->blocks.items[i - 1].address / ZONE_BYTES)
            VEC_PUSH(marker->groups, (struct group){address, i});
    }
    VEC_PUSH(marker->groups, (struct group){UINT64_MAX, reach->blocks.count});
}

/* Where the block would be if those of its group were evenly spread. */
static uint64_t guess(const struct marker *marker, uint64_t word) {
    const struct group *group = marker->groups.items;
    for (size_t left = marker->groups.count - 1; left > 1; left -= left / 2)
        group += group[left / 2].address <= word ? left / 2 : 0;
    uint64_t offset = word - group->address, count = group[1].first - group->first;
    return group->first + (offset < ZONE_BYTES ? offset * count / ZONE_BYTES : count - 1);
}

/* The block that `word` points into, or NOWHERE, by a galloping search from `near`. */
static uint64_t settle(const struct reach *reach, uint64_t word, uint64_t near) {
    const struct reach_block *blocks = reach->blocks.items;
    uint64_t low = near, high = near + 1, count = reach->blocks.count;
    for (uint64_t stride = 1; low && blocks[low].address > word; stride *= 2) {
        high = low;
        low -= stride < low ? stride : low;
    }
    for (uint64_t stride = 1; high < count && blocks[high].address <= word; stride *= 2) {
        low = high;
        high += stride < count - high ? stride : count - high;
    }
    for (uint64_t left = high - low; left > 1; left -= left / 2)
        low += blocks[low + left / 2].address <= word ? left / 2 : 0;
    return word == blocks[low].address || word - blocks[low].address < blocks[low].size ? low
                                                                                        : NOWHERE;
}

/* Turns words into the numbers of the blocks that they point into. */
static void resolve(const struct marker *marker, struct address_list *words) {
    enum { BATCH = 16 }; /* so that cache misses overlap */
    for (size_t first = 0; first < words->count; first += BATCH) {
        uint64_t near[BATCH], *batch = words->items + first;
        size_t count = words->count - first < BATCH ? words->count - first : BATCH;
        for (size_t i = 0; i < count; i++)
            __builtin_prefetch(&marker->reach->blocks.items[near[i] = guess(marker, batch[i])]);
        for (size_t i = 0; i < count; i++)
            batch[i] = settle(marker->reach, batch[i], near[i]);
    }
}

/* Gives `state` to all that the pending blocks lead to, but never to `leader`. */
static void spread(struct marker *marker, enum state state, uint64_t leader) {
    struct reach *reach = marker->reach;
    struct reach_block *blocks = reach->blocks.items;
    while (marker->pending.count) {
        uint64_t from = marker->pending.items[--marker->pending.count];
        uint64_t end =
            from + 1 < reach->blocks.count ? blocks[from + 1].first_word : reach->words.count;
        for (uint64_t at = blocks[from].first_word; at < end; at++) {
            uint64_t to = reach->words.items[at];
            if (to == NOWHERE || to == leader || blocks[to].state == REACHED)
                continue;
            if (blocks[to].state == LOST_INDIRECTLY)
                continue;
            if (blocks[to].state == UNREACHED)
                VEC_PUSH(marker->pending, to);
            if (state == LOST_INDIRECTLY)
                marker->leaders[to] = (uint32_t)leader;
            blocks[to].state = state;
        }
    }
}

static void mark(struct marker *marker) {
    struct reach *reach = marker->reach;
    make_groups(marker);
    resolve(marker, &reach->roots);
    resolve(marker, &reach->words);
    VEC_EACH (root, reach->roots) {
        if (*root != NOWHERE && reach->blocks.items[*root].state == UNREACHED) {
            reach->blocks.items[*root].state = REACHED;
            VEC_PUSH(marker->pending, *root);
        }
    }
    spread(marker, REACHED, NOWHERE);
    /* Each lost block leads what it points to, until another turns out to lead it. So of a lost
     * cycle, one block is lost directly. */
    for (uint64_t i = 0; i < reach->blocks.count; i++) {
        if (reach->blocks.items[i].state == UNREACHED) {
            reach->blocks.items[i].state = LOST_DIRECTLY;
            VEC_PUSH(marker->pending, i);
            spread(marker, LOST_INDIRECTLY, i);
        }
    }
}

/* A leader may have turned out to be led in its turn. Shortens the chain as it follows it. */
static const struct reach_block *direct_leader_of(struct marker *marker, size_t block) {
    const struct reach_block *blocks = marker->reach->blocks.items;
    uint32_t *leaders = marker->leaders, top = leaders[block];
    while (blocks[top].state == LOST_INDIRECTLY)
        top = leaders[top];
    for (size_t next; block != top; block = next) {
        next = leaders[block];
        leaders[block] = top;
    }
    return &blocks[top];
}

static void add_to_group(struct snapshot *snapshot, struct index *groups,
                         const struct reach_block *leader, const struct reach_block *block) {
    uint64_t hash = hash_mix(hash_mix(0, leader->stack), block->stack);
    INDEX_EACH (id, groups, hash) {
        struct lost_group *group = &snapshot->lost_groups.items[id];
        if (group->leader == leader->stack && group->stack == block->stack) {
            group->bytes += (int64_t)block->size;
            group->blocks++;
            return;
        }
    }
    index_add(groups, hash, (uint32_t)snapshot->lost_groups.count);
    VEC_PUSH(snapshot->lost_groups,
             (struct lost_group){leader->stack, block->stack, (int64_t)block->size, 1});
}

void reach_count(struct reach *reach, struct snapshot *snapshot) {
    struct marker marker = {.reach = reach,
                            .leaders = must_calloc(reach->blocks.count, sizeof(uint32_t))};
    struct index groups = {0};
    bool has_lost = false;
    if (reach->blocks.count)
        mark(&marker);
    VEC_EACH (block, reach->blocks) {
        if (block->state == REACHED)
            continue;
        int64_t *figures = snapshot->stacks.items[block->stack].figures;
        figures[UNREACHABLE_BYTES] += (int64_t)block->size;
        figures[UNREACHABLE_BLOCKS]++;
        figures[INDIRECT_BYTES] += block->state == LOST_INDIRECTLY ? (int64_t)block->size : 0;
        figures[INDIRECT_BLOCKS] += block->state == LOST_INDIRECTLY;
        if (block->state == LOST_INDIRECTLY)
            add_to_group(snapshot, &groups,
                         direct_leader_of(&marker, (size_t)(block - reach->blocks.items)), block);
        has_lost = true;
    }
    if (has_lost && reach->partly_read_bytes)
        snapshot_add_message(snapshot, NOTE_OTHER,
                             "of %s of shared memory only the resident pages were scanned; a block "
                             "whose only pointer is in the rest counts as lost",
                             text_bytes((int64_t)reach->partly_read_bytes, false).text);
    index_release(&groups);
    free(marker.leaders);
    snapshot->has_figures |= LEAK_FIGURES;
    VEC_FREE(marker.groups);
    VEC_FREE(marker.pending);
    reach_free(reach);
}

void reach_free(struct reach *reach) {
    VEC_FREE(reach->blocks);
    VEC_FREE(reach->words);
    VEC_FREE(reach->roots);
    free(reach);
}

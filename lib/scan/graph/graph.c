#include "scan/graph/graph.h"

#include "base/index.h"

#include <sys/param.h>

enum {
    GAP_LIMIT = (1 << 7) - 1,
    BATCH = 64,      /* of lookups, so that their cache misses overlap */
    GUESS_ERROR = 4, /* in blocks, as a rule */
};

void graph_reserve(struct graph *graph, size_t block_count) {
    graph->addresses.items = must_calloc(block_count, sizeof *graph->addresses.items);
    graph->blocks.items = must_calloc(block_count, sizeof *graph->blocks.items);
    graph->addresses.capacity = graph->blocks.capacity = block_count;
}

bool graph_add_block(struct graph *graph, struct placed_block block) {
    size_t count = graph->blocks.count;
    uint64_t last = count ? graph->addresses.items[count - 1] : 0;
    if (count == GRAPH_BLOCK_LIMIT || block.address <= last)
        return false;
    /* A binary search over all blocks would miss the cache at every step. The groups, of those that
     * start in one zone, are few enough to stay in it. */
    if (!count || block.address / ZONE_BYTES != last / ZONE_BYTES)
        VEC_PUSH(graph->groups, (struct block_group){block.address, count});
    VEC_PUSH(graph->addresses, block.address);
    VEC_PUSH(graph->blocks, (struct graph_block){block.size, block.origin});
    return true;
}

void graph_end_blocks(struct graph *graph) {
    VEC_PUSH(graph->groups, (struct block_group){UINT64_MAX, graph->blocks.count});
    graph->hint_mask = 1;
    while (graph->hint_mask < graph->groups.count * 2)
        graph->hint_mask = graph->hint_mask * 2 + 1;
    graph->group_hints = must_calloc(graph->hint_mask + 1, sizeof *graph->group_hints);
    for (uint32_t i = 0; i + 1 < graph->groups.count; i++)
        graph->group_hints[graph->groups.items[i].address / ZONE_BYTES & graph->hint_mask] = i;
}

/* Where the block would be if those of its group were evenly spread. */
static inline size_t guess(const struct graph *graph, uint64_t address) {
    const struct block_group *group =
        graph->groups.items + graph->group_hints[address / ZONE_BYTES & graph->hint_mask];
    if (address < group->address || address >= group[1].address) {
        group = graph->groups.items;
        for (size_t left = graph->groups.count - 1; left > 1; left -= left / 2)
            group += group[left / 2].address <= address ? left / 2 : 0;
    }
    uint64_t offset = address - group->address, count = group[1].first - group->first;
    if (offset >= ZONE_BYTES)
        return group->first + count - 1;
    return group->first + offset * count / ZONE_BYTES;
}

/* By a galloping search from `near`. */
static inline uint32_t settle(const struct graph *graph, uint64_t address, size_t near) {
    const uint64_t *addresses = graph->addresses.items;
    size_t low = near, high = near + 1, count = graph->addresses.count;
    if (near >= GUESS_ERROR && near + GUESS_ERROR < count &&
        addresses[near - GUESS_ERROR] <= address && address < addresses[near + GUESS_ERROR]) {
        low = near - GUESS_ERROR;
        for (size_t i = 1; i < 2 * (size_t)GUESS_ERROR; i++) /* with no branch to guess wrong */
            low += addresses[near - GUESS_ERROR + i] <= address;
        return (uint32_t)low;
    }
    for (size_t stride = 1; low && addresses[low] > address; stride *= 2) {
        high = low;
        low -= MIN(stride, low);
    }
    for (size_t stride = 1; high < count && addresses[high] <= address; stride *= 2) {
        low = high;
        high += MIN(stride, count - high);
    }
    for (size_t left = high - low; left > 1; left -= left / 2)
        low += addresses[low + left / 2] <= address ? left / 2 : 0;
    return addresses[low] <= address ? (uint32_t)low : NO_BLOCK;
}

uint32_t graph_block_before(const struct graph *graph, uint64_t address) {
    if (!graph->blocks.count)
        return NO_BLOCK;
    return settle(graph, address, guess(graph, address));
}

/* The offset of `value` in the block before it, or -1 if it is past its end. */
static inline int64_t offset_in(const struct graph *graph, uint32_t block, uint64_t value) {
    if (block == NO_BLOCK)
        return -1;
    uint64_t offset = value - graph->addresses.items[block];
    if (offset && offset >= graph->blocks.items[block].size)
        return -1;
    return (int64_t)MIN(offset, INTO_FAR);
}

void graph_add_root(struct graph *graph, uint64_t place, uint64_t value) {
    uint32_t block = graph_block_before(graph, value);
    int64_t into = offset_in(graph, block, value);
    if (into >= 0)
        VEC_PUSH(graph->roots, (struct root){.place = place, .to = block, .into = (uint32_t)into});
}

struct found_word {
    uint64_t value, position; /* in words, within its block */
    size_t near;
    uint32_t block;
};

struct edge_maker {
    struct graph *graph;
    const struct layout *layout;
    VEC(struct edge) edges;
    struct index table_index;
    size_t blocks_begun;
    uint64_t position; /* of the last edge */
};

static uint32_t table_number(struct edge_maker *maker, uint64_t address) {
    struct address_list *tables = &maker->graph->tables;
    INDEX_EACH (id, &maker->table_index, hash_mix(0, address))
        if (tables->items[id] == address)
            return id;
    index_add(&maker->table_index, hash_mix(0, address), (uint32_t)tables->count);
    VEC_PUSH(*tables, address);
    return (uint32_t)tables->count - 1;
}

static bool may_be_table(const struct edge_maker *maker, uint64_t value) {
    const struct area *area = layout_find(maker->layout, value);
    return !(value % 8) && area && area->use == USE_FILE && maker->graph->tables.count < INTO_FAR;
}

static void begin_blocks(struct edge_maker *maker, size_t last) {
    for (; maker->blocks_begun <= last; maker->position = 0)
        maker->graph->first_edges[maker->blocks_begun++] = (uint32_t)maker->edges.count;
}

static inline void add_edge(struct edge_maker *maker, const struct found_word *word) {
    uint32_t to = settle(maker->graph, word->value, word->near);
    int64_t into = offset_in(maker->graph, to, word->value);
    if (into < 0) {
        if (word->position || !may_be_table(maker, word->value))
            return;
        to = TO_MODULE;
        into = table_number(maker, word->value);
    }
    begin_blocks(maker, word->block);
    for (; word->position - maker->position > GAP_LIMIT; maker->position += GAP_LIMIT)
        VEC_PUSH(maker->edges, (struct edge){.to = NO_BLOCK, .gap = GAP_LIMIT});
    VEC_PUSH(
        maker->edges,
        (struct edge){.to = to, .into = (uint64_t)into, .gap = word->position - maker->position});
    maker->position = word->position;
}

/* Takes the next words that are inside blocks. `*block` moves on with them. */
static size_t find_batch(const struct graph *graph, const struct objects *objects,
                         struct pointer_cursor *cursor, uint32_t *block,
                         struct found_word batch[BATCH]) {
    const uint64_t *addresses = graph->addresses.items;
    size_t count = 0;
    while (count < BATCH && pointer_cursor_next(cursor)) {
        while (*block + 1 < graph->blocks.count && addresses[*block + 1] <= cursor->address)
            ++*block;
        uint64_t offset = cursor->address - addresses[*block];
        if (cursor->address < addresses[*block] || offset + 8 > graph->blocks.items[*block].size)
            continue;
        if (objects && (!cursor->value ||
                        objects_word(objects, *block, offset / 8).meaning == WORD_HOLDS_NOTHING))
            continue;
        size_t near = guess(graph, cursor->value);
        __builtin_prefetch(addresses + near - MIN(near, GUESS_ERROR));
        __builtin_prefetch(addresses + near + GUESS_ERROR);
        if (cursor->value % 16) /* else it is likely a block's start, which needs no size */
            __builtin_prefetch(&graph->blocks.items[near]);
        batch[count++] = (struct found_word){
            .value = cursor->value, .position = offset / 8, .near = near, .block = *block};
    }
    return count;
}

bool graph_add_edges(struct graph *graph, struct pointer_map *map, const struct layout *layout,
                     const struct objects *objects) {
    struct edge_maker maker = {.graph = graph, .layout = layout};
    graph->first_edges = must_calloc(graph->blocks.count + 1, sizeof *graph->first_edges);
    maker.edges.capacity = map->count + 1; /* what stays untouched costs nothing */
    maker.edges.items = must_calloc(maker.edges.capacity, sizeof *maker.edges.items);
    struct pointer_cursor cursor = pointer_map_seek(map, 0);
    struct window *done = map->windows.items;
    struct found_word batch[BATCH];
    uint32_t block = 0;
    while (graph->blocks.count) {
        size_t count = find_batch(graph, objects, &cursor, &block, batch);
        if (!count)
            break;
        for (size_t i = 0; i < count; i++)
            add_edge(&maker, &batch[i]);
        for (; done < cursor.window; done++)
            if (!done->is_of_file)
                pointer_map_drop(done);
    }
    begin_blocks(&maker, graph->blocks.count);
    graph->edges = maker.edges.items;
    index_release(&maker.table_index);
    return maker.edges.count < UINT32_MAX;
}

void graph_drop_addresses(struct graph *graph) {
    VEC_FREE(graph->addresses);
    VEC_FREE(graph->groups);
    free(graph->group_hints);
    graph->group_hints = NULL;
}

void graph_release(struct graph *graph) {
    graph_drop_addresses(graph);
    VEC_FREE(graph->blocks);
    VEC_FREE(graph->roots);
    VEC_FREE(graph->tables);
    free(graph->are_rounded);
    free(graph->first_edges);
    free(graph->edges);
    *graph = (struct graph){0};
}

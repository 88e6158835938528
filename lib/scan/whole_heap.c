/* The blocks that were not recorded get stacks with no frames, one for each size. To the rest of
 * the scan, blocks of one size are then of one kind, as those of one stack otherwise are. */
#include "scan/whole_heap.h"

#include "base/text.h"
#include "heaps/heaps.h"
#include "heaps/residency.h"
#include "scan/naming/shapes.h"
#include "scan/stop.h"
#include "scan/unread_heaps.h"
#include "snapshot/holders.h"
#include "snapshot/runtime_heaps.h"
#include "symbols/allocators.h"

#include <sys/param.h>

enum { EXACT_SIZES = LARGEST_STRUCT_BYTES / 8 + 1 };

struct merger {
    const struct graph *recorded;
    size_t next, matched; /* of the recorded blocks */
    struct graph graph;
    struct block_list waiting; /* the blocks of the smaller heaps, the lowest last */
    struct snapshot *snapshot;
    uint32_t stacks[EXACT_SIZES + SIZE_CLASSES]; /* by size, from 1 */
};

static uint32_t stack_for_size(struct merger *merger, uint64_t size) {
    size_t slot = size / 8;
    if (slot >= EXACT_SIZES)
        slot = EXACT_SIZES + histogram_size_class(size);
    uint32_t *number = &merger->stacks[slot];
    if (!*number) {
        snapshot_add_stack(merger->snapshot, NULL, 0);
        *number = (uint32_t)merger->snapshot->stacks.count;
    }
    return *number - 1;
}

/* Gives the block its recorded place, size and stack, if it has them. One that was aligned may lie
 * anywhere in the allocator's. Addresses must rise. */
static bool take_recorded(struct merger *merger, struct placed_block *block) {
    const struct graph *recorded = merger->recorded;
    while (merger->next < recorded->blocks.count &&
           recorded->addresses.items[merger->next] < block->address)
        merger->next++;
    if (merger->next == recorded->blocks.count)
        return false;
    uint64_t address = recorded->addresses.items[merger->next];
    struct graph_block known = recorded->blocks.items[merger->next];
    if (address - block->address + MAX((uint64_t)known.size, 1) > block->size)
        return false;
    *block = (struct placed_block){.address = address, .size = known.size, .origin = known.stack};
    return true;
}

static bool add_block(struct merger *merger, struct placed_block block) {
    bool is_recorded = take_recorded(merger, &block);
    if (!is_recorded)
        block.origin = stack_for_size(merger, block.size);
    if (block.size >> GRAPH_SIZE_BITS || !graph_add_block(&merger->graph, block))
        return false;
    if (is_recorded)
        merger->matched++;
    else
        merger->snapshot->facts[FACT_UNRECORDED_BYTES] += (int64_t)block.size;
    int64_t *figures = merger->snapshot->stacks.items[block.origin].figures;
    figures[LIVE_BYTES] += (int64_t)block.size;
    figures[LIVE_BLOCKS]++;
    return true;
}

static void add_waiting_blocks(struct merger *merger, uint64_t end) {
    struct block_list *waiting = &merger->waiting;
    while (waiting->count && waiting->items[waiting->count - 1].address < end)
        add_block(merger, waiting->items[--waiting->count]);
}

static bool add_in_turn(void *merger, struct placed_block block) {
    add_waiting_blocks(merger, block.address);
    return add_block(merger, block);
}

static bool keep_waiting(void *merger, struct placed_block block) {
    VEC_PUSH(((struct merger *)merger)->waiting, block);
    return true;
}

static int highest_first(const void *left, const void *right) {
    return ORDER(((const struct placed_block *)right)->address,
                 ((const struct placed_block *)left)->address);
}

static struct walks walks_among(struct opened_heap *const heaps[READER_COUNT]) {
    struct walks walks = {0};
    for (size_t i = 0; i < READER_COUNT; i++) {
        if (!heaps[i] || !heap_readers[i]->name)
            continue;
        struct walk walk = {heap_readers[i], heaps[i]};
        walks.items[walks.count++] = walk;
        walks.block_count += walk.heap->block_count;
        if (walk.heap->is_found && !walk.reader->find_objects &&
            (!walks.largest.heap || walk.heap->bytes > walks.largest.heap->bytes))
            walks.largest = walk;
    }
    return walks;
}

static bool has_unrecorded_blocks(const struct scan *scan, const struct walk *walk) {
    return scan->process.is_partly_recorded || walk->reader->find_objects;
}

/* Where all of malloc's blocks were recorded, they stand in for its heap. */
static bool merge_blocks(struct merger *merger, const struct scan *scan, const struct walks *walks,
                         struct error *err) {
    const struct walk *end = walks->items + walks->count, *longest = NULL;
    for (const struct walk *walk = walks->items; walk < end; walk++)
        if (has_unrecorded_blocks(scan, walk) &&
            (!longest || walk->heap->block_count > longest->heap->block_count))
            longest = walk;
    bool ok = true;
    for (const struct walk *walk = walks->items; walk < end; walk++)
        if (walk != longest && has_unrecorded_blocks(scan, walk))
            ok &= walk->reader->list(walk->heap, keep_waiting, merger, err);
    for (size_t i = 0; !scan->process.is_partly_recorded && i < scan->graph.blocks.count; i++)
        keep_waiting(merger, (struct placed_block){
                                 .address = scan->graph.addresses.items[i],
                                 .size = MAX((uint64_t)scan->graph.blocks.items[i].size, 1)});
    VEC_SORT(merger->waiting, highest_first);
    if (longest)
        ok &= longest->reader->list(longest->heap, add_in_turn, merger, err);
    add_waiting_blocks(merger, UINT64_MAX);
    VEC_FREE(merger->waiting);
    return ok;
}

static void forget_the_record(struct snapshot *snapshot) {
    static const enum message_kind cured[] = {WARNING_SAMPLED, WARNING_LATE_START, WARNING_PAUSED,
                                              WARNING_DESTROYED_HEAP, WARNING_HIDDEN_OBJECTS};
    static const enum fact partial[] = {FACT_PEAK_BYTES, FACT_UNKNOWN_FREES, FACT_SAMPLE_BYTES,
                                        FACT_PAUSED_MS};
    if (message_find(&snapshot->warnings, WARNING_SAMPLED))
        snapshot_add_message(snapshot, NOTE_PARTLY_RECORDED,
                             "it is sampled, so a call path has only its few recorded blocks; the "
                             "rest of its bytes are among those with no path");
    else if (message_find(&snapshot->warnings, WARNING_PAUSED))
        snapshot_add_message(snapshot, NOTE_PARTLY_RECORDED,
                             "what was allocated during a pause has no call path; `mtracer resume` "
                             "ends a pause");
    for (size_t i = 0; i < COUNT_OF(cured); i++)
        message_remove(&snapshot->warnings, cured[i]);
    for (size_t i = 0; i < COUNT_OF(partial); i++)
        snapshot_forget(snapshot, partial[i]);
    for (enum fact fact = FACT_ARENAS; fact < FACT_COUNT; fact++)
        snapshot_forget(snapshot, fact);
    VEC_EACH (stack, snapshot->stacks)
        *stack = (struct stack){
            .frames = stack->frames, .depth = stack->depth, .allocator = stack->allocator};
    snapshot->has_figures = LIVE_FIGURES;
    snapshot->has_cohorts = false;
    snapshot->timeline.count = 0;
}

static bool take_blocks(struct scan *scan, const struct walks *walks, struct snapshot *snapshot,
                        struct error *err) {
    struct merger merger = {.recorded = &scan->graph, .snapshot = snapshot};
    forget_the_record(snapshot);
    snapshot_set(snapshot, FACT_UNRECORDED_BYTES, 0);
    graph_reserve(&merger.graph, walks->block_count + scan->graph.blocks.count + 1);
    bool ok = merge_blocks(&merger, scan, walks, err);
    graph_end_blocks(&merger.graph);
    snapshot_sum(snapshot);
    if (merger.matched < scan->graph.blocks.count)
        snapshot_add_message(
            snapshot, NOTE_OTHER,
            "%s recorded blocks are left out, as malloc does not have them in use",
            text_count((int64_t)(scan->graph.blocks.count - merger.matched), false).text);
    if (snapshot->facts[FACT_UNRECORDED_BYTES])
        snapshot_add_message(
            snapshot, NOTE_OTHER,
            "blocks that were not recorded have no call paths, and count with their usable sizes");
    graph_release(&scan->graph);
    scan->graph = merger.graph;
    return ok;
}

static size_t first_block_from(const struct graph *graph, uint64_t address) {
    if (!address)
        return 0;
    uint32_t before = graph_block_before(graph, address - 1);
    return before == NO_BLOCK ? 0 : before + 1;
}

static void list_zone(const void *scan, uint64_t zone_start, struct block_list *blocks) {
    const struct graph *graph = &((const struct scan *)scan)->graph;
    blocks->count = 0;
    for (size_t i = first_block_from(graph, zone_start);
         i < graph->blocks.count && graph->addresses.items[i] - zone_start < ZONE_BYTES; i++)
        VEC_PUSH(*blocks, (struct placed_block){.address = graph->addresses.items[i],
                                                .size = graph->blocks.items[i].size,
                                                .origin = graph->blocks.items[i].stack});
}

static void list_mappings(const void *scan, const struct thread_stacks *stacks,
                          struct block_list *ranges) {
    (void)stacks;
    VEC_EACH (mapping, ((const struct scan *)scan)->mappings)
        VEC_PUSH(*ranges, (struct placed_block){.address = mapping->address,
                                                .size = mapping->size,
                                                .origin = mapping->origin});
}

static bool add_page_figures(void *context, uint32_t stack, const int64_t figures[FIGURE_COUNT]) {
    struct snapshot *snapshot = context;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        snapshot->stacks.items[stack].figures[figure] += figures[figure];
    return true;
}

/* `reader` is that of the largest heap, or NULL. */
static void divide_rss(const struct scan *scan, const struct heap_reader *reader,
                       struct snapshot *snapshot) {
    struct layout layout = {0};
    bool is_malloc_recorded = !scan->process.is_partly_recorded;
    if (reader ? reader == heaps_malloc_of(&scan->process.layout) : is_malloc_recorded)
        layout.malloc_reader = scan->process.layout.malloc_reader;
    VEC_EACH (area, scan->process.layout)
        VEC_PUSH(layout, *area);
    struct block_source source = {.list = list_zone, .list_ranges = list_mappings, .context = scan};
    struct residency *residency = residency_begin(scan->remote, layout, &scan->view, source);
    while (!residency_step(residency, INT32_MAX))
        continue;
    residency_fill(residency, reader || is_malloc_recorded ? COVERS_ALL : COVERS_PART, snapshot,
                   (struct stack_sink){add_page_figures, snapshot});
    residency_free(residency);
    snapshot_sum(snapshot);
    runtime_heaps_measure(snapshot);
}

/* Where there are slabs, the blocks of one size pin them. */
static int64_t pinned_by(const struct snapshot *snapshot, const struct stack *stack) {
    const int64_t *figures = stack->figures;
    if (stack->depth)
        return 0;
    if (!snapshot_knows(snapshot, FACT_PINNING_SIZE))
        return figures[PINNED_BYTES];
    bool is_of_size =
        figures[LIVE_BYTES] == figures[LIVE_BLOCKS] * snapshot->facts[FACT_PINNING_SIZE];
    return is_of_size ? snapshot->facts[FACT_FREE_OF_THAT_SIZE_BYTES] : 0;
}

/* A stack with no frames names nobody, but the holder of most of its blocks does. */
static void name_pinning_blocks(struct snapshot *snapshot) {
    const struct holding *best = NULL;
    int64_t most = snapshot->facts[FACT_RSS_BYTES] / 10;
    VEC_EACH (holding, snapshot->holdings) {
        const struct stack *stack = &snapshot->stacks.items[holding->stack];
        int64_t pinned = pinned_by(snapshot, stack);
        if (pinned > most ||
            (best && holding->stack == best->stack && holding->blocks > best->blocks)) {
            best = holding;
            most = pinned;
        }
    }
    const struct holder *chain[HOLDER_DEPTH_LIMIT];
    bool would_trim_do =
        snapshot->facts[FACT_TRIMMABLE_BYTES] * 2 >= snapshot->facts[FACT_FREE_RESIDENT_BYTES];
    if (best && !would_trim_do && holder_chain(snapshot, best->holder, chain))
        snapshot_add_message(
            snapshot, NOTE_PINNED,
            "%s of slack is pinned by blocks of about %s, most of which are held by %s",
            text_bytes(most, false).text, text_bytes(best->bytes / best->blocks, false).text,
            chain[0]->name);
}

static void forget_leaks(struct snapshot *snapshot) {
    snapshot->has_figures &= ~LEAK_FIGURES;
    snapshot->lost_groups.count = 0;
    VEC_EACH (stack, snapshot->stacks)
        for (enum figure figure = UNREACHABLE_BYTES; figure <= INDIRECT_BLOCKS; figure++)
            stack->figures[figure] = 0;
    snapshot_sum(snapshot);
}

static void describe(const struct scan *scan, struct walk walk, struct snapshot *snapshot) {
    snapshot_set_text(snapshot, TEXT_ALLOCATOR, walk.reader->name);
    const struct image *image = images_find(scan->images, walk.heap->module);
    if (image) {
        Elf *elf = elf_file_parse(&image->file);
        struct short_text prefix = allocators_find_prefix(elf);
        elf_end(elf);
        snapshot_set_text(snapshot, TEXT_ALLOCATOR_PREFIX, *prefix.text ? prefix.text : NULL);
    }
    walk.reader->describe(walk.heap, scan->remote, snapshot);
}

void whole_heap_explain_slack(const struct scan *scan,
                              struct opened_heap *const heaps[READER_COUNT],
                              struct snapshot *snapshot) {
    struct walk walk = walks_among(heaps).largest;
    if (walk.heap && !walk.heap->flaws &&
        (int64_t)walk.heap->bytes * 2 > snapshot->totals[LIVE_BYTES])
        describe(scan, walk, snapshot);
}

bool whole_heap_take(struct scan *scan, struct opened_heap *const heaps[READER_COUNT],
                     struct snapshot *snapshot, struct error *err) {
    struct walks walks = walks_among(heaps);
    if (!stop_find_room(walks.block_count, &(uint64_t){0}, err) ||
        !take_blocks(scan, &walks, snapshot, err))
        return false;
    const struct heap_reader *reader = walks.largest.reader;
    divide_rss(scan, reader, snapshot);
    if (reader)
        describe(scan, walks.largest, snapshot);
    unread_heaps_tell(scan, &walks, snapshot);
    return true;
}

void whole_heap_finish(const struct scan *scan, struct snapshot *snapshot) {
    if (scan->process.lacks_memory)
        forget_leaks(snapshot);
    name_pinning_blocks(snapshot);
}

/* The blocks that were not recorded get stacks with no frames, one for each size. To the rest of
 * the scan, blocks of one size are then of one kind, as those of one stack otherwise are. */
#include "scan/whole_heap.h"

#include "base/text.h"
#include "heaps/heaps.h"
#include "heaps/residency.h"
#include "scan/naming/shapes.h"
#include "scan/stop.h"
#include "scan/unread_counts.h"
#include "snapshot/holders.h"
#include "snapshot/runtime_heaps.h"
#include "symbols/allocators.h"

enum { EXACT_SIZES = LARGEST_STRUCT_BYTES / 8 + 1, NOTABLE_BYTES = 1 << 20 };

struct merger {
    const struct graph *recorded;
    size_t next, matched; /* of the recorded blocks */
    struct graph graph;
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

/* The recorded block that starts at `address`, or NULL. Addresses must rise. */
static const struct graph_block *find_recorded(struct merger *merger, uint64_t address) {
    const struct graph *recorded = merger->recorded;
    while (merger->next < recorded->blocks.count &&
           recorded->addresses.items[merger->next] < address)
        merger->next++;
    if (merger->next == recorded->blocks.count ||
        recorded->addresses.items[merger->next] != address)
        return NULL;
    return &recorded->blocks.items[merger->next];
}

static bool add_block(void *context, struct placed_block block) {
    struct merger *merger = context;
    const struct graph_block *known = find_recorded(merger, block.address);
    bool is_recorded = known && known->size <= block.size;
    if (is_recorded) {
        block.size = known->size;
        block.origin = known->stack;
    } else {
        block.origin = stack_for_size(merger, block.size);
    }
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

static void forget_the_record(struct snapshot *snapshot) {
    static const enum message_kind cured[] = {WARNING_SAMPLED, WARNING_LATE_START, WARNING_PAUSED};
    static const enum fact partial[] = {FACT_PEAK_BYTES, FACT_UNKNOWN_FREES, FACT_SAMPLE_BYTES,
                                        FACT_PAUSED_MS};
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

static bool take_blocks(struct scan *scan, const struct heap_reader *reader,
                        struct opened_heap *heap, struct snapshot *snapshot, struct error *err) {
    struct merger merger = {.recorded = &scan->graph, .snapshot = snapshot};
    forget_the_record(snapshot);
    snapshot_set(snapshot, FACT_UNRECORDED_BYTES, 0);
    graph_reserve(&merger.graph, heap->block_count + 1);
    bool ok = reader->list(heap, add_block, &merger, err);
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

static void divide_rss(const struct scan *scan, const struct opened_heap *heap,
                       struct snapshot *snapshot) {
    struct layout layout = {0};
    if (heap->is_found)
        layout.malloc_reader = scan->process.layout.malloc_reader;
    VEC_EACH (area, scan->process.layout)
        VEC_PUSH(layout, *area);
    struct block_source source = {.list = list_zone, .list_ranges = list_mappings, .context = scan};
    struct residency *residency = residency_begin(scan->remote, layout, &scan->view, source);
    while (!residency_step(residency, INT32_MAX))
        continue;
    residency_fill(residency, heap->is_found ? COVERS_ALL : COVERS_PART, snapshot,
                   (struct stack_sink){add_page_figures, snapshot});
    residency_free(residency);
    snapshot_sum(snapshot);
    runtime_heaps_measure(snapshot);
}

static bool warn_of_other_allocator(const struct images *images, struct snapshot *snapshot) {
    VEC_EACH (image, images->list) {
        Elf *elf = elf_file_parse(&image->file);
        const char *name = allocators_find_built_in(elf);
        elf_end(elf);
        if (name) {
            const char *advice = "tracing it from its start shows them";
            if (text_same(name, ALLOCATORS_GOOGLE_TCMALLOC))
                advice = "Google's tcmalloc cannot be traced either";
            snapshot_add_message(snapshot, WARNING_UNREAD_HEAP,
                                 "incomplete: the blocks of the %s in %s cannot be read, only "
                                 "those of %s malloc; %s",
                                 name, text_basename(image->module.path),
                                 heaps_readable_mallocs().text, advice);
            return true;
        }
    }
    return false;
}

/* Returns whether much of its memory is left unexplained. */
static bool say_what_is_unread(const struct scan *scan, const struct opened_heap *heap,
                               struct snapshot *snapshot) {
    int64_t other_bytes =
        snapshot->facts[FACT_OTHER_BYTES] + snapshot->facts[FACT_MAPPED_RESIDENT_BYTES];
    if (heap->flaws)
        snapshot_add_message(
            snapshot, WARNING_UNREAD_HEAP,
            "incomplete: part of the heap cannot be read, as it is corrupt, was caught in "
            "mid-change, is missing from a core, or is laid out in an unusual way: %s",
            heap->flaws);
    bool has_other = false;
    if (!heap->is_found || other_bytes >= NOTABLE_BYTES)
        has_other = warn_of_other_allocator(scan->images, snapshot);
    if (!has_other && !heap->is_found && !scan->process.lacks_memory)
        snapshot_add_message(snapshot, WARNING_UNREAD_HEAP,
                             "incomplete: no heap of %s malloc was found: the program has "
                             "another allocator, or has no block from malloc",
                             heaps_readable_mallocs().text);
    return has_other || heap->flaws || !heap->is_found ||
           (other_bytes >= NOTABLE_BYTES && other_bytes >= snapshot->facts[FACT_RSS_BYTES] / 4);
}

/* A stack with no frames names nobody, but the holder of most of its blocks does. */
static void name_pinning_blocks(struct snapshot *snapshot) {
    const struct holding *best = NULL;
    int64_t most = snapshot->facts[FACT_RSS_BYTES] / 10;
    VEC_EACH (holding, snapshot->holdings) {
        const struct stack *stack = &snapshot->stacks.items[holding->stack];
        int64_t pinned = stack->depth ? 0 : stack->figures[PINNED_BYTES];
        if (pinned > most ||
            (best && holding->stack == best->stack && holding->blocks > best->blocks)) {
            best = holding;
            most = pinned;
        }
    }
    const struct holder *chain[HOLDER_DEPTH_LIMIT];
    if (best && holder_chain(snapshot, best->holder, chain))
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

bool whole_heap_take(struct scan *scan, const struct heap_reader *reader, struct opened_heap *heap,
                     struct snapshot *snapshot, struct error *err) {
    if (!stop_find_room(heap->block_count, &(uint64_t){0}, err) ||
        !take_blocks(scan, reader, heap, snapshot, err))
        return false;
    divide_rss(scan, heap, snapshot);
    if (heap->is_found)
        reader->describe(heap, snapshot);
    if (say_what_is_unread(scan, heap, snapshot))
        unread_counts_add(scan, snapshot);
    return true;
}

void whole_heap_finish(const struct scan *scan, struct snapshot *snapshot) {
    if (scan->process.lacks_memory)
        forget_leaks(snapshot);
    name_pinning_blocks(snapshot);
}

/* The heap reader for mallocng, in a program that is linked statically or not. */
#include "heaps/reader.h"

#include "heaps/musl/areas.h"
#include "heaps/musl/groups.h"

#include <string.h>

enum { BLOCK_HEADER_BYTES = 4, NESTING_LIMIT = 16 };

static bool detects(const struct remote *remote, const struct layout_knowledge *knowledge,
                    const struct layout *layout) {
    if (layout->has_glibc || !knowledge->is_untraced)
        return layout->has_musl;
    VEC_EACH (area, *layout)
        if (musl_area_has_records(remote, area))
            return true;
    return false;
}

/* A block need not start where its slot does. The word before the slot then ends with this mark,
 * and the distance in units. */
static bool is_offset_word(uint64_t word) {
    return (word >> 40 & 0xff) == 0xe0;
}

static uint64_t keep_offsets(const struct mapped_addresses *mapped, uint64_t address,
                             const uint64_t *words) {
    (void)mapped, (void)address;
    uint64_t bits = 0;
    for (size_t i = 1; i < 64; i += 2)
        bits |= (uint64_t)is_offset_word(words[i]) << i;
    return bits;
}

/* The loader gives malloc the spare ends of modules' pages. */
static word_filter *filter_for(const struct remote *remote, const struct area *area) {
    if (musl_area_has_records(remote, area))
        return pointer_map_keep_all;
    return area->is_writable && area->use != USE_STACK ? keep_offsets : NULL;
}

struct walked_heap {
    struct opened_heap heap;
    VEC(struct musl_group) groups; /* in order of address */
    const struct pointer_map *memory;
};

static bool is_needed(const struct heap_input *input) {
    return input->process->is_partly_recorded;
}

static bool read_page(const struct pointer_map *memory, uint64_t address,
                      uint64_t page[MUSL_PAGE_WORDS]) {
    memset(page, 0, MUSL_PAGE_BYTES);
    for (struct pointer_cursor at = pointer_map_seek(memory, address);
         pointer_cursor_next(&at) && at.address < address + MUSL_PAGE_BYTES;)
        page[(at.address - address) / 8] = at.value;
    return musl_is_page_of_records(page);
}

static void add_group(struct walked_heap *own, struct musl_group group) {
    if (!group.slot_bytes || pointer_map_read(own->memory, group.address) != group.record) {
        own->heap.flaws = "a group of blocks that does not agree with its record";
        return;
    }
    VEC_PUSH(own->groups, group);
    own->heap.block_count += group.slot_count;
    own->heap.bytes += group.mapped_bytes;
}

static int by_address(const void *left, const void *right) {
    return ORDER(((const struct musl_group *)left)->address,
                 ((const struct musl_group *)right)->address);
}

static struct opened_heap *open_heap(const struct heap_input *input) {
    struct walked_heap *own = must_calloc(1, sizeof *own);
    own->memory = &input->process->pointers;
    uint64_t page[MUSL_PAGE_WORDS];
    VEC_EACH (area, input->process->layout) {
        for (uint64_t at = area->start;
             area->use == USE_ALLOCATOR && at < area->end && read_page(own->memory, at, page);
             at += MUSL_PAGE_BYTES) {
            own->heap.is_found = true;
            for (size_t i = 0; i < MUSL_RECORDS; i++) {
                struct musl_group group = musl_group_in(page, at, i);
                if (group.address)
                    add_group(own, group);
            }
        }
    }
    VEC_SORT(own->groups, by_address);
    return &own->heap;
}

struct lister {
    struct walked_heap *own;
    size_t next; /* of the groups */
    block_visitor *visit;
    void *context;
};

static void list_slot(struct lister *lister, uint64_t start, uint64_t slot_bytes) {
    uint64_t word = pointer_map_read(lister->own->memory, start - 8);
    uint64_t offset = is_offset_word(word) ? (word >> 48) * MUSL_UNIT : 0;
    struct placed_block block = {.address = start + offset,
                                 .size = slot_bytes - BLOCK_HEADER_BYTES - offset,
                                 .origin = ORIGIN_NOT_RECORDED};
    if (offset >= slot_bytes || !lister->visit(lister->context, block))
        lister->own->heap.flaws = "blocks that overlap";
}

/* Lists the next group, with those that lie in its slots. */
static void list_group(struct lister *lister, unsigned depth) {
    const struct walked_heap *own = lister->own;
    const struct musl_group *group = &own->groups.items[lister->next++];
    for (uint32_t slot = 0; slot < group->slot_count; slot++) {
        uint64_t start = group->address + MUSL_UNIT + slot * group->slot_bytes;
        bool holds_group = lister->next < own->groups.count &&
                           own->groups.items[lister->next].address - start < group->slot_bytes;
        if (holds_group && depth < NESTING_LIMIT)
            list_group(lister, depth + 1);
        else if (!(group->free_slots >> slot & 1))
            list_slot(lister, start, group->slot_bytes);
    }
}

static bool list(struct opened_heap *heap, block_visitor *visit, void *context, struct error *err) {
    (void)err;
    struct lister lister = {.own = (struct walked_heap *)heap, .visit = visit, .context = context};
    while (lister.next < lister.own->groups.count)
        list_group(&lister, 0);
    return true;
}

static void describe(const struct opened_heap *heap, const struct remote *remote,
                     struct snapshot *snapshot) {
    (void)remote;
    uint64_t free_bytes = 0;
    VEC_EACH (group, ((const struct walked_heap *)heap)->groups)
        free_bytes += group->slot_bytes * (uint64_t)__builtin_popcount(group->free_slots);
    snapshot_set(snapshot, FACT_FREE_BYTES, (int64_t)free_bytes);
}

static void close_heap(struct opened_heap *heap) {
    VEC_FREE(((struct walked_heap *)heap)->groups);
    free(heap);
}

const struct heap_reader musl_reader = {
    .is_needed = is_needed,
    .open = open_heap,
    .list = list,
    .describe = describe,
    .close = close_heap,
    .name = "musl",
    .detects = detects,
    .mark_areas = musl_mark_areas,
    .filter_for = filter_for,
};

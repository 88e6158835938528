#include "collector/model/named_heaps.h"
#include "snapshot/snapshot.h"

#include <string.h>

enum { HEAP_LIMIT = 1000 };

static bool has_room_for(const struct names *names, const char *name) {
    if (names->list.count < HEAP_LIMIT)
        return true;
    for (size_t i = 0; i < HEAP_LIMIT; i++)
        if (!strncmp(names->list.items[i], name, HEAP_NAME_BYTES - 1))
            return true;
    return false;
}

static uint16_t number_of(struct named_heaps *named, const char *name) {
    if (!has_room_for(&named->names, name))
        name = "(further heaps)";
    size_t length = strnlen(name, HEAP_NAME_BYTES - 1);
    return (uint16_t)(names_add(&named->names, &named->arena, name, length) + 1);
}

static void count(struct named_heaps *named, struct heap *heap, enum event_kind kind,
                  uint64_t address, struct block block) {
    named->live_bytes += (event_is_release(kind) ? -1 : 1) * (int64_t)block.size;
    heap_count_non_malloc(heap, kind, address, block.size, block.site);
}

bool named_heaps_alloc(struct named_heaps *named, struct heap *heap, const char *name,
                       uint64_t address, uint64_t size, uint32_t path) {
    if (size >= (uint64_t)(FIGURE_LIMIT - named->live_bytes))
        return false;
    uint16_t number = number_of(named, name);
    struct block block = {.size = size, .site = heap_stack_at(heap, path, ENTRY_NONE, number)};
    struct block replaced;
    if (live_table_add(&named->table, number, address, block, &replaced))
        count(named, heap, EVENT_NAMED_FREE, address, replaced);
    count(named, heap, EVENT_NAMED_ALLOC, address, block);
    return true;
}

void named_heaps_free(struct named_heaps *named, struct heap *heap, const char *name,
                      uint64_t address) {
    struct block block;
    if (live_table_remove(&named->table, number_of(named, name), address, &block))
        count(named, heap, EVENT_NAMED_FREE, address, block);
    else
        heap->unknown_frees++;
}

const char *named_heaps_name(const struct named_heaps *named, uint16_t number) {
    return number ? names_text(&named->names, number - 1U) : NULL;
}

void named_heaps_release(struct named_heaps *named) {
    names_release(&named->names);
    arena_release(&named->arena);
    live_table_release(&named->table);
}

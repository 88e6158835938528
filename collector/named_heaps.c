#include "collector/named_heaps.h"

#include "base/names.h"
#include "collector/events.h"
#include "collector/heap.h"
#include "collector/process.h"
#include "snapshot/snapshot.h"

#include <string.h>

enum { HEAP_LIMIT = 1000 };

static struct names names;
static struct arena arena;
static struct live_table table; /* a block's site is its stack */
static int64_t live_bytes;

static uint16_t number_of(const char *name) {
    size_t length = strnlen(name, HEAP_NAME_BYTES - 1);
    for (size_t i = 0; names.list.count >= HEAP_LIMIT; i++) {
        if (i == HEAP_LIMIT)
            return (uint16_t)(names_id(&names, &arena, "(further heaps)") + 1);
        if (!strncmp(names.list.items[i], name, HEAP_NAME_BYTES - 1))
            break;
    }
    return (uint16_t)(names_add(&names, &arena, name, length) + 1);
}

static void count(enum event_kind kind, uint64_t address, struct block block) {
    int64_t sign = kind == EVENT_NAMED_ALLOC ? 1 : -1;
    live_bytes += sign * (int64_t)block.size;
    heap_count_apart(block.site, sign * (int64_t)block.size, sign);
    events_add_plain(kind, address, block.size, block.site);
}

void named_heaps_alloc(const void *name, uint64_t address, uint64_t size, uint32_t path) {
    if (size >= (uint64_t)(FIGURE_LIMIT - live_bytes)) {
        process_note_corruption("an impossible allocation");
        return;
    }
    uint16_t number = number_of(name);
    struct block block = {size, 0, heap_stack_at(path, number)}, replaced;
    if (live_table_add(&table, number, address, block, &replaced))
        count(EVENT_NAMED_FREE, address, replaced);
    count(EVENT_NAMED_ALLOC, address, block);
}

void named_heaps_free(const void *name, uint64_t address) {
    struct block block;
    if (live_table_remove(&table, number_of(name), address, &block))
        count(EVENT_NAMED_FREE, address, block);
    else
        heap.unknown_frees++;
}

const char *named_heaps_name(uint16_t number) {
    return number ? names.list.items[number - 1] : NULL;
}

/* The heap reader for CPython 3.9 to 3.15. Its own blocks are pymalloc's, or those of its private
 * copy of mimalloc. Its objects are in those, and in malloc's. */
#include "heaps/mimalloc/tables.h"
#include "heaps/python/objects.h"
#include "heaps/python/pools.h"
#include "symbols/symbol_table.h"

static bool is_in(Elf *module) {
    return symbol_table_look_up(module, "PyType_Type");
}

/* A large dict's header is far from any pointer. It has one reference, and then two logarithms. */
static bool may_start_keys(const uint64_t *words) {
    enum { SMALLEST_LOG = 6, WIDEST_INDEX_LOG = 3 };
    uint8_t size_log = (uint8_t)words[1], bytes_log = (uint8_t)(words[1] >> 8);
    return words[0] == 1 && size_log >= SMALLEST_LOG &&
           (uint8_t)(bytes_log - size_log) <= WIDEST_INDEX_LOG;
}

/* Counts, lengths and names stand beside pointers, while bulk data has none. */
static uint64_t keep_objects(const struct mapped_addresses *mapped, uint64_t address,
                             const uint64_t *words) {
    (void)address;
    for (size_t i = 0; i < 64; i++)
        if (words[i] - mapped->lowest < mapped->range && granule_is_mapped(mapped, words[i]))
            return UINT64_MAX;
    for (size_t i = 0; i < 64; i += 2)
        if (may_start_keys(words + i))
            return UINT64_MAX;
    return 0;
}

static struct opened_heap *capture(const struct heap_input *input) {
    input->process->pointers.common_filter = keep_objects;
    struct heap_input one_module = *input;
    one_module.modules = &(struct known_ranges){.items = input->modules->items, .count = 1};
    return slabs_capture(&one_module, mimalloc_read_segments);
}

static struct opened_heap *open_heap(const struct heap_input *input) {
    pymalloc_find_pools((struct slab_heap *)input->captured, input->process);
    return slabs_open(input);
}

const struct heap_reader python_reader = {
    .name = "Python",
    .is_in = is_in,
    .capture = capture,
    .open = open_heap,
    .list = slabs_list,
    .close = slabs_close,
    .find_objects = python_find_objects,
};

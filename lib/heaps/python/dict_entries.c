#include "heaps/python/dict_entries.h"

#include <string.h>
#include <sys/param.h>

enum { LARGEST_LOG = 40, SEARCHED_ENTRIES = 4096 };

/* Before 3.11: references, size, a function, and two counts. */
static struct dict_entries read_old_header(struct interpreter *python, uint64_t keys) {
    enum { HEADER_BYTES = 40 };
    uint64_t size = python_number(python, keys + 8, 8);
    if (size & (size - 1) || size >> LARGEST_LOG)
        return (struct dict_entries){0};
    uint64_t index_bytes = 1;
    while (size >> index_bytes * 8 && index_bytes < 8)
        index_bytes *= 2;
    return (struct dict_entries){.keys = keys,
                                 .first = keys + HEADER_BYTES + size * index_bytes,
                                 .count = size * 2 / 3,
                                 .words = 3};
}

/* References; a byte each for the logarithms of the size and of the indices' bytes, and for the
 * kind; and two counts. */
static struct dict_entries read_header(struct interpreter *python, uint64_t keys) {
    enum { HEADER_BYTES = 32, KIND_WITH_HASHES = 0 };
    uint64_t word = python_number(python, keys + 8, 8);
    uint8_t size_log = (uint8_t)word, bytes_log = (uint8_t)(word >> 8),
            kind = (uint8_t)(word >> 16);
    if (size_log > bytes_log || bytes_log > LARGEST_LOG)
        return (struct dict_entries){0};
    return (struct dict_entries){.keys = keys,
                                 .first = keys + HEADER_BYTES + (1ULL << bytes_log),
                                 .count = (2ULL << size_log) / 3,
                                 .words = kind == KIND_WITH_HASHES ? 3 : 2};
}

struct dict_entries python_entries_of_keys(struct interpreter *python, uint64_t keys) {
    const struct object_source *source = python->source;
    uint32_t block = keys ? source->block_at(source->context, keys) : NOT_A_BLOCK;
    if (block == NOT_A_BLOCK)
        return (struct dict_entries){0};
    struct dict_entries entries =
        python->layout.minor < 11 ? read_old_header(python, keys) : read_header(python, keys);
    uint64_t end = source->addresses[block] + source->block_size(source->context, block);
    if (!entries.count || entries.first % 8 ||
        entries.first + entries.count * entries.words * 8 > end)
        return (struct dict_entries){0};
    return entries;
}

uint64_t python_first_value(const struct interpreter *python, uint64_t values) {
    return python->layout.minor >= 13 ? values + 8 : values;
}

struct dict_entries python_entries_of_dict(struct interpreter *python, uint64_t dict) {
    uint64_t fields = dict + python->header_bytes;
    struct dict_entries entries = python_entries_of_keys(
        python, dict ? python_pointer(python, fields + PYTHON_DICT_KEYS) : 0);
    uint64_t values = entries.count ? python_pointer(python, fields + PYTHON_DICT_VALUES) : 0;
    if (values)
        entries.values = python_first_value(python, values);
    return entries;
}

uint64_t python_look_up(struct interpreter *python, uint64_t dict, const char *name) {
    struct dict_entries entries = python_entries_of_dict(python, dict);
    size_t length = strlen(name);
    for (uint64_t i = 0; i < MIN(entries.count, SEARCHED_ENTRIES); i++) {
        uint64_t key = python_pointer(python, entry_key_place(&entries, i));
        if (key && python_length(python, key) == length &&
            !strcmp(python_text(python, python_name(python, key)), name))
            return python_pointer(python, entry_value_place(&entries, i));
    }
    return 0;
}

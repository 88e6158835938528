#include "remote/copy_reader.h"

#include <sys/param.h>

struct copy_reader copy_reader_open(const struct pointer_map *map) {
    struct copy_reader reader = {.map = map,
                                 .starts = must_calloc(map->windows.count, sizeof *reader.starts)};
    for (size_t i = 0; i < map->windows.count; i++) {
        const struct window *window = &map->windows.items[i];
        size_t groups = howmany(window->end - window->start, COPY_GROUP_BYTES);
        reader.starts[i] = must_calloc(groups, sizeof **reader.starts);
        size_t start = groups;
        for (size_t group = 0; group < groups; group++) {
            reader.starts[i][group] = (uint32_t)start;
            start += (size_t)__builtin_popcountll(window->bits[group]);
        }
    }
    return reader;
}

void copy_reader_close(struct copy_reader *reader) {
    for (size_t i = 0; reader->starts && i < reader->map->windows.count; i++)
        free(reader->starts[i]);
    free(reader->starts);
    reader->starts = NULL;
}

static bool holds(const struct window *window, uint64_t address) {
    return address - window->start < window->end - window->start;
}

const uint64_t *copy_reader_find(struct copy_reader *reader, uint64_t address) {
    const struct window *first = reader->map->windows.items;
    if (!reader->map->windows.count)
        return NULL;
    const struct window *window = first + reader->latest;
    if (!holds(window, address)) {
        window = first;
        for (size_t left = reader->map->windows.count; left > 1; left -= left / 2)
            window += window[left / 2].start <= address ? left / 2 : 0;
        if (!holds(window, address))
            return NULL;
        reader->latest = (size_t)(window - first);
    }
    size_t word = (address - window->start) / 8, group = word / COPY_GROUP_WORDS;
    if (window->bits[group] != UINT64_MAX)
        return NULL;
    return window->bits + reader->starts[reader->latest][group] + word % COPY_GROUP_WORDS;
}

/* python_lines.h: the lines of Python that the process has named, by their keys. Empty when
 * zeroed. */
#pragma once
#include "base/names.h"
#include "collector/model/paths.h"

struct python_lines {
    struct arena arena; /* what locations point to never moves */
    struct names texts;
    VEC(struct keyed_line {
        uint64_t key;
        uint32_t location;
    })
    list;
    struct index by_key;
};

void python_lines_add(struct python_lines *lines, struct paths *paths, uint64_t key,
                      struct source_line line);
/* False for a key that was never added. */
bool python_lines_find(const struct python_lines *lines, uint64_t key, uint32_t *location);
void python_lines_release(struct python_lines *lines);

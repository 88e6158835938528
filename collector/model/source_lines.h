/* source_lines.h: the lines of interpreted code that the process has named, by their keys. Empty
 * when zeroed. */
#pragma once
#include "base/names.h"
#include "collector/model/paths.h"

struct source_lines {
    struct arena arena; /* what locations point to never moves */
    struct names texts;
    VEC(struct keyed_line {
        uint64_t key;
        uint32_t location;
    })
    list;
    struct index by_key;
};

/* Once there are too many, all new ones are one line, whose function is `further_lines`. */
void source_lines_add(struct source_lines *lines, struct paths *paths, uint64_t key,
                      struct source_line line, const char *further_lines);
/* False for a key that was never added. */
bool source_lines_find(const struct source_lines *lines, uint64_t key, uint32_t *location);
void source_lines_release(struct source_lines *lines);

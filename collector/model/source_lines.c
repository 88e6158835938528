#include "collector/model/source_lines.h"

/* A program may make code under new names without end. Past the limit, all share one location. */
enum { LINE_LIMIT = 1 << 19 };

bool source_lines_find(const struct source_lines *lines, uint64_t key, uint32_t *location) {
    INDEX_EACH (id, &lines->by_key, hash_mix(0, key)) {
        if (lines->list.items[id].key == key) {
            *location = lines->list.items[id].location;
            return true;
        }
    }
    if (lines->list.count < LINE_LIMIT)
        return false;
    *location = lines->list.items[LINE_LIMIT - 1].location;
    return true;
}

static const char *keep(struct source_lines *lines, const char *text) {
    return names_intern(&lines->texts, &lines->arena, text);
}

void source_lines_add(struct source_lines *lines, struct paths *paths, uint64_t key,
                      struct source_line line, const char *further_lines) {
    if (source_lines_find(lines, key, &(uint32_t){0}))
        return;
    struct source_line *kept = ARENA_NEW(&lines->arena, struct source_line, 1);
    if (lines->list.count + 1 == LINE_LIMIT) {
        *kept = (struct source_line){.function = further_lines, .language = line.language};
    } else {
        *kept = line;
        kept->function = keep(lines, line.function);
        kept->file = keep(lines, line.file);
    }
    index_add(&lines->by_key, hash_mix(0, key), (uint32_t)lines->list.count);
    VEC_PUSH(lines->list, (struct keyed_line){key, paths_add_line(paths, kept)});
}

void source_lines_release(struct source_lines *lines) {
    VEC_FREE(lines->list);
    index_release(&lines->by_key);
    names_release(&lines->texts);
    arena_release(&lines->arena);
}

#include "heaps/heaps.h"

#include "remote/layout_reader.h"

#include <stdio.h>

extern const struct heap_reader recorded_reader, glibc_reader;
const struct heap_reader *const heap_readers[] = {&recorded_reader, &glibc_reader, NULL};

enum { READER_COUNT = COUNT_OF(heap_readers) - 1 };
_Static_assert((int)READER_COUNT <= WORD_FILTER_LIMIT, "each may have a filter");

static void mark_heaps(const struct remote *remote, const struct layout_knowledge *knowledge,
                       struct layout *layout) {
    for (unsigned i = 0; i < READER_COUNT && !layout->malloc_reader; i++) {
        const struct heap_reader *reader = heap_readers[i];
        if (reader->detects && reader->detects(knowledge)) {
            layout->malloc_reader = i + 1;
            reader->mark_areas(remote, layout);
        }
    }
}

struct layout heaps_read_layout(const struct remote *remote,
                                const struct layout_knowledge *knowledge) {
    return layout_read(remote, knowledge, mark_heaps);
}

/* The number may come from another process. */
const struct heap_reader *heaps_malloc_of(const struct layout *layout) {
    if (!layout->malloc_reader || layout->malloc_reader > READER_COUNT)
        return NULL;
    const struct heap_reader *reader = heap_readers[layout->malloc_reader - 1];
    return reader->detects ? reader : NULL;
}

struct word_filters heaps_choose_filters(const struct remote *remote, const struct area *area) {
    struct word_filters filters = {0};
    for (size_t i = 0; i < READER_COUNT; i++) {
        if (!heap_readers[i]->filter_for)
            continue;
        word_filter *filter = heap_readers[i]->filter_for(remote, area);
        if (filter)
            filters.items[filters.count++] = filter;
    }
    return filters;
}

struct code_range heaps_find_busy_code(const char *path, Elf *module) {
    struct code_range code = {0};
    for (size_t i = 0; i < READER_COUNT && !code.end; i++)
        if (heap_readers[i]->find_busy_code)
            code = heap_readers[i]->find_busy_code(path, module);
    return code;
}

struct short_text heaps_readable_mallocs(void) {
    struct short_text names = {0};
    for (size_t i = 0; i < READER_COUNT; i++) {
        size_t used = strlen(names.text);
        if (heap_readers[i]->detects)
            snprintf(names.text + used, sizeof names.text - used, "%s%s", used ? " or " : "",
                     heap_readers[i]->whose);
    }
    return names;
}

const struct heap_adviser *heaps_adviser_for(const struct snapshot *snapshot) {
    for (size_t i = 0; i < READER_COUNT; i++) {
        const struct heap_adviser *adviser = heap_readers[i]->adviser;
        if (adviser && adviser->applies(snapshot))
            return adviser;
    }
    return NULL;
}

#include "heaps/heaps.h"

#include "remote/layout_reader.h"

extern const struct heap_reader recorded_reader, glibc_reader, jemalloc_reader, tcmalloc_reader,
    mimalloc_reader, python_reader, musl_reader;
/* glibc's comes last, as it looks for its large blocks in all memory that no other has taken. */
const struct heap_reader *const heap_readers[READER_COUNT] = {
    &recorded_reader, &jemalloc_reader, &tcmalloc_reader, &mimalloc_reader,
    &python_reader,   &musl_reader,     &glibc_reader};

static void mark_heaps(const struct remote *remote, const struct layout_knowledge *knowledge,
                       struct layout *layout) {
    for (unsigned i = 0; i < READER_COUNT && !layout->malloc_reader; i++) {
        const struct heap_reader *reader = heap_readers[i];
        if (reader->detects && reader->detects(remote, knowledge, layout)) {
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

/* Where no reader claims its malloc, the last libc's is still tried: another allocator may turn to
 * it.
 */
bool heaps_is_of_other_libc(const struct heap_reader *reader, const struct layout *layout) {
    const struct heap_reader *own = heaps_malloc_of(layout);
    return reader->detects && reader != (own ? own : heap_readers[READER_COUNT - 1]);
}

struct word_filters heaps_choose_filters(const struct remote *remote, const struct layout *layout,
                                         const struct area *area) {
    struct word_filters filters = {0};
    for (size_t i = 0; i < READER_COUNT; i++) {
        if (!heap_readers[i]->filter_for || heaps_is_of_other_libc(heap_readers[i], layout))
            continue;
        word_filter *filter = heap_readers[i]->filter_for(remote, area);
        if (filter && filters.count < WORD_FILTER_LIMIT)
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

bool heaps_is_library(const char *path) {
    for (size_t i = 0; i < READER_COUNT; i++) {
        const char *const globs[] = {heap_readers[i]->library, NULL};
        if (text_matches_any(text_basename(path), globs))
            return true;
    }
    return false;
}

/* Only a walk names the allocator. Without one, the facts are of libc's malloc. */
const struct heap_adviser *heaps_adviser_for(const struct snapshot *snapshot) {
    const char *name = snapshot->texts[TEXT_ALLOCATOR];
    for (size_t i = 0; i < READER_COUNT && snapshot_knows(snapshot, FACT_TRIMMABLE_BYTES); i++)
        if (name ? text_same(name, heap_readers[i]->name) : heap_readers[i]->free_pages != NULL)
            return heap_readers[i]->adviser;
    return NULL;
}

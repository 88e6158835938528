/* A page map in the module's data leads from the first page of each span to its record, which names
 * that page and so proves both. Entries for other pages may be stale. A free block is on the list
 * of its span, of a thread, or in a batch between the two.
 *
 *     root[page >> 18] -> leaf[page & 0x3ffff] -> span { page, pages, links, list, bits } */
#include "heaps/tcmalloc/tables.h"

#include <sys/param.h>

enum {
    PAGE_BITS = 13,
    LEAF_BITS = 18,
    LEAF_BYTES = 8 << LEAF_BITS,
    ROOT_BYTES = 8 << (48 - PAGE_BITS - LEAF_BITS),
    CLASS_LIMIT = 128,
    LARGEST_CLASS_BYTES = 256 << 10,
};
enum { SPAN_PAGES = 8, SPAN_LIST = 32, SPAN_USED = 40, SPAN_CLASS = 42, SPAN_FLAGS = 43 };
enum { SPAN_BYTES = 48, SPAN_IS_FREE = 3 };
/* Each class has one of these in the module's data. */
enum { CENTRAL_CLASS = 8, CENTRAL_LINK = 32, CENTRAL_BATCHES = 128, CENTRAL_BATCH_COUNT = 1152 };
enum { CENTRAL_BYTES = 1216, BATCH_LIMIT = 64 };
/* A thread's cache starts with one of these for each class. Its links to others come after. */
enum { LIST_LENGTH = 8, LIST_BLOCK_BYTES = 24, LIST_BYTES = 32 };
enum { CACHE_BYTES = CLASS_LIMIT * LIST_BYTES + 128 };

struct reader {
    struct slab_heap *heap;
    struct peek *peek;
    struct known_range module;
    uint32_t sizes[CLASS_LIMIT];
    unsigned class_count;
};

/* A leaf may begin in the middle of a span, and its first entries may be stale. */
static bool is_leaf(struct peek *peek, const void *unused, uint64_t leaf, uint64_t *place) {
    enum { ENTRIES_TRIED = 64 };
    (void)unused;
    uint64_t end = leaf + LEAF_BYTES, at = peek_next(peek, leaf, end);
    for (int left = ENTRIES_TRIED; left && at < end; left--, at = peek_next(peek, at + 8, end)) {
        uint64_t span = peek_word(peek, at);
        if (!peek_may_be_heap(peek, span))
            return false;
        uint64_t first = peek_word(peek, span), count = peek_word(peek, span + SPAN_PAGES);
        *place = (first + count - 1) >> LEAF_BITS;
        uint64_t page = *place << LEAF_BITS | (at - leaf) / 8;
        if (page - first < count && *place < ROOT_BYTES / 8 &&
            layout_find(peek->layout, first << PAGE_BITS))
            return true;
    }
    return false;
}

/* They rise from 0, 8 and 16 to the largest. */
static bool read_sizes_at(struct reader *reader, uint64_t table) {
    for (uint64_t class = 0; class < CLASS_LIMIT; class ++) {
        uint32_t size = (uint32_t)peek_field(reader->peek, table + class * 4, 4);
        if (class < 3 ? size != class * 8 : size <= reader->sizes[class - 1])
            return false;
        reader->sizes[class] = size;
        reader->class_count = (unsigned)class + 1;
        if (size == LARGEST_CLASS_BYTES)
            return true;
    }
    return false;
}

static bool find_sizes(struct reader *reader) {
    PEEK_EACH(at, reader->peek, reader->module.start, reader->module.end)
    if (read_sizes_at(reader, at) || read_sizes_at(reader, at - 4))
        return true;
    return false;
}

static void add_span(struct reader *reader, uint64_t span, struct known_range pages) {
    struct peek *peek = reader->peek;
    uint64_t bytes = pages.end - pages.start;
    slabs_add_pages(&reader->heap->data, pages.start, bytes);
    slabs_add_pages(&reader->heap->tables, span, SPAN_BYTES);
    if (peek_field(peek, span + SPAN_FLAGS, 1) & SPAN_IS_FREE)
        return;
    struct slab slab = {.pages = pages, .start = pages.start, .block_bytes = bytes, .capacity = 1};
    uint64_t class = peek_field(peek, span + SPAN_CLASS, 1);
    if (class >= reader->class_count) {
        slabs_add_flaw(reader->heap, "a span of no known class", pages.start);
        return;
    }
    if (class) {
        slab.block_bytes = reader->sizes[class];
        slab.capacity = (uint32_t)(bytes / slab.block_bytes);
        slab.free_count = slab.capacity - (uint32_t)peek_field(peek, span + SPAN_USED, 2);
    }
    if (slabs_add(reader->heap, peek->layout, slab) && class)
        slabs_add_list(reader->heap, (struct free_list){.head = peek_word(peek, span + SPAN_LIST)});
}

/* `*next_page` is the first page that no span has taken yet. */
static void read_leaf(struct reader *reader, uint64_t leaf, uint64_t first_page,
                      uint64_t *next_page) {
    struct peek *peek = reader->peek;
    slabs_add_pages(&reader->heap->tables, leaf, LEAF_BYTES);
    for (*next_page = MAX(*next_page, first_page); *next_page - first_page < 1 << LEAF_BITS;) {
        uint64_t at = peek_next(peek, leaf + (*next_page - first_page) * 8, leaf + LEAF_BYTES);
        if (at >= leaf + LEAF_BYTES)
            return;
        uint64_t page = first_page + (at - leaf) / 8, span = peek_word(peek, at);
        uint64_t count = peek_word(peek, span + SPAN_PAGES);
        if (peek_word(peek, span) == page && count - 1 < LARGEST_AREA_BYTES >> PAGE_BITS) {
            add_span(reader, span,
                     (struct known_range){page << PAGE_BITS, (page + count) << PAGE_BITS});
        } else {
            slabs_add_flaw(reader->heap, "a page in no span", page << PAGE_BITS);
            count = 1;
        }
        *next_page = page + count;
    }
}

static bool is_central_table(const struct reader *reader, uint64_t table) {
    for (uint64_t class = 1; class < reader->class_count; class ++) {
        uint64_t central = table + class * CENTRAL_BYTES;
        if (peek_word(reader->peek, central + CENTRAL_CLASS) != class ||
            !peek_word(reader->peek, central + CENTRAL_LINK) ||
            peek_field(reader->peek, central + CENTRAL_BATCH_COUNT, 4) > BATCH_LIMIT)
            return false;
    }
    return true;
}

static bool read_batches(struct reader *reader) {
    struct peek *peek = reader->peek;
    PEEK_EACH(at, peek, reader->module.start, reader->module.end) {
        uint64_t table = at - CENTRAL_CLASS - CENTRAL_BYTES;
        if (!is_central_table(reader, table))
            continue;
        uint64_t end = table + (uint64_t)reader->class_count * CENTRAL_BYTES;
        for (uint64_t central = table + CENTRAL_BYTES; central < end; central += CENTRAL_BYTES)
            for (uint64_t i = peek_field(peek, central + CENTRAL_BATCH_COUNT, 4); i--;)
                slabs_add_list(
                    reader->heap,
                    (struct free_list){.head = peek_word(peek, central + CENTRAL_BATCHES + i * 16),
                                       .is_cache = true});
        VEC_PUSH(reader->heap->stale_words, (struct known_range){table, end});
        return true;
    }
    return false;
}

static bool is_cache(const struct reader *reader, uint64_t cache) {
    if (!peek_may_be_heap(reader->peek, cache) || slabs_find(reader->heap, cache))
        return false;
    for (uint64_t class = 1; class < reader->class_count; class ++)
        if (peek_field(reader->peek, cache + class * LIST_BYTES + LIST_BLOCK_BYTES, 4) !=
            reader->sizes[class])
            return false;
    return true;
}

/* Adds the caches that any word in the range points to. */
static void find_caches(struct reader *reader, struct known_range range,
                        struct address_list *caches) {
    PEEK_EACH(at, reader->peek, range.start, range.end) {
        uint64_t cache = peek_word(reader->peek, at);
        bool is_new = is_cache(reader, cache);
        for (size_t i = caches->count; is_new && i--; reader->peek->steps_left -= i % 8 == 0)
            is_new = caches->items[i] != cache;
        if (is_new)
            VEC_PUSH(*caches, cache);
    }
}

static void read_caches(struct reader *reader) {
    struct address_list caches = {0};
    uint64_t lists_bytes = (uint64_t)reader->class_count * LIST_BYTES;
    find_caches(reader, reader->module, &caches);
    for (size_t i = 0; i < caches.count; i++) {
        uint64_t cache = caches.items[i];
        for (uint64_t list = cache + LIST_BYTES; list < cache + lists_bytes; list += LIST_BYTES)
            slabs_add_list(reader->heap,
                           (struct free_list){
                               .head = peek_word(reader->peek, list),
                               .length = (uint32_t)peek_field(reader->peek, list + LIST_LENGTH, 4),
                               .is_cache = true});
        slabs_add_pages(&reader->heap->tables, cache, lists_bytes);
        find_caches(reader, (struct known_range){cache + lists_bytes, cache + CACHE_BYTES},
                    &caches);
    }
    if (!caches.count)
        slabs_add_flaw(reader->heap, "threads' caches of an unknown version", 0);
    VEC_FREE(caches);
}

void tcmalloc_read_tables(struct slab_heap *heap, struct peek *peek, struct known_range module) {
    struct reader reader = {.heap = heap, .peek = peek, .module = module};
    uint64_t root = peek_find_root(peek, module, is_leaf, NULL);
    if (!root || !find_sizes(&reader))
        return;
    uint64_t next_page = 0;
    PEEK_EACH(at, peek, root, root + ROOT_BYTES)
    read_leaf(&reader, peek_word(peek, at), (at - root) / 8 << LEAF_BITS, &next_page);
    slabs_sort(heap);
    if (!read_batches(&reader))
        slabs_add_flaw(heap, "central caches of an unknown version", 0);
    read_caches(&reader);
}

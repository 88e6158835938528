/* A radix tree in the module's data leads from each page to the record of its extent, and the
 * record names its first page, which proves both. Full slabs are on no list, so the tree is the
 * only way to them.
 *
 *     root[address >> 30] -> leaf[address >> 12 & 0x3ffff] -> extent { bits, address, size, … }
 *
 * That is for pages of 4 KiB; a build for larger ones has fewer bits at each level, and one for
 * addresses of 57 bits has three levels. The records and leaves lie in "bases", each of which
 * starts with its own size. */
#include "heaps/jemalloc/tables.h"

#include <sys/param.h>

enum {
    BASE_ALIGNMENT = 2 << 20,
    BASE_UNUSED_ADDRESS = 24, /* the offsets in a base of where its unused end is */
    BASE_UNUSED_BYTES = 32,
    EXTENT_ADDRESS = 8,
    EXTENT_SIZE = 16,
    EXTENT_BITMAP = 64, /* a set bit is a free block */
    SMALLEST_BLOCK_BYTES = 8,
    SLAB_BIT = 12,
    CLASS_BITS = 8,
};

/* Where the state lies in an extent's first word. The class and the free count follow it. */
static const struct version {
    unsigned state_shift, state_bits;
} versions[] = {{17, 3} /* 5.3 */, {16, 2} /* 5.2 */};

struct tree {
    unsigned page_bits, levels, level_bits;
    uint64_t entry_bytes; /* in a leaf */
};
static const struct tree trees[] = {
    {12, 2, 18, 8}, {16, 2, 16, 8}, {14, 2, 17, 8}, {12, 3, 15, 16}};

struct extent {
    uint64_t record, bits, address, bytes, page_bytes;
};

struct extents {
    struct extent *items;
    size_t count, capacity;
};

static uint64_t first_page(const struct extent *extent) {
    return extent->address & -extent->page_bytes;
}

/* Above the record's address an entry may have the class, and below it flags. */
static struct extent extent_of(struct peek *peek, const struct tree *tree, uint64_t entry) {
    enum { ADDRESS_BITS = 48, FLAG_BITS = 6 };
    uint64_t record = entry & ((1ULL << ADDRESS_BITS) - (1 << FLAG_BITS));
    if (!peek_may_be_heap(peek, record))
        return (struct extent){0};
    uint64_t page_bytes = 1ULL << tree->page_bits;
    return (struct extent){.page_bytes = page_bytes,
                           .record = record,
                           .bits = peek_word(peek, record),
                           .address = peek_word(peek, record + EXTENT_ADDRESS),
                           .bytes = peek_word(peek, record + EXTENT_SIZE) & -page_bytes};
}

/* The first page of an extent that the leaf has in its proper place, or 0. */
static uint64_t proven_page(struct peek *peek, const struct tree *tree, uint64_t leaf) {
    enum { TRIED_ENTRIES = 4 }; /* the first may be the end of an extent of the leaf before */
    unsigned tries = 0;
    PEEK_EACH(at, peek, leaf, leaf + (tree->entry_bytes << tree->level_bits)) {
        uint64_t entry = peek_word(peek, at);
        bool is_cleared = !(entry << 16); /* it still has a class */
        if ((at - leaf) % tree->entry_bytes || is_cleared)
            continue;
        struct extent extent = extent_of(peek, tree, entry);
        uint64_t page = extent.address >> tree->page_bits;
        if (extent.bytes && layout_find(peek->layout, extent.address) &&
            page % (1 << tree->level_bits) == (at - leaf) / tree->entry_bytes)
            return page;
        if (!extent.record || ++tries == TRIED_ENTRIES)
            break;
    }
    return 0;
}

static bool is_under_root(struct peek *peek, const void *context, uint64_t node, uint64_t *place) {
    const struct tree *tree = context;
    unsigned bits = tree->level_bits;
    if (tree->levels == 2) {
        uint64_t page = proven_page(peek, tree, node);
        *place = page >> bits;
        return page;
    }
    uint64_t at = peek_next(peek, node, node + (8 << bits));
    uint64_t leaf = peek_word(peek, at);
    uint64_t page = peek_may_be_heap(peek, leaf) ? proven_page(peek, tree, leaf) : 0;
    *place = page >> 2 * bits;
    return page && (page >> bits) % (1 << bits) == (at - node) / 8;
}

/* `number` is the high bits of all the pages under it. */
static void read_leaf(struct peek *peek, const struct tree *tree, uint64_t leaf, uint64_t number,
                      struct extents *extents) {
    uint64_t end = leaf + (tree->entry_bytes << tree->level_bits);
    for (uint64_t at = leaf; (at = peek_next(peek, at, end)) < end;) {
        uint64_t place = (at - leaf) / tree->entry_bytes;
        struct extent extent =
            extent_of(peek, tree, peek_word(peek, leaf + place * tree->entry_bytes));
        uint64_t pages = 1;
        if (extent.bytes &&
            extent.address >> tree->page_bits == (number << tree->level_bits) + place) {
            VEC_PUSH(*extents, extent);
            pages = MIN(extent.bytes / extent.page_bytes, 1U << tree->level_bits);
        }
        at = leaf + (place + pages) * tree->entry_bytes;
    }
}

static void read_node(struct peek *peek, const struct tree *tree, unsigned level, uint64_t node,
                      uint64_t number, struct extents *extents) {
    if (level == tree->levels) {
        read_leaf(peek, tree, node, number, extents);
        return;
    }
    PEEK_EACH(at, peek, node, node + (8 << tree->level_bits))
    read_node(peek, tree, level + 1, peek_word(peek, at),
              (number << tree->level_bits) + (at - node) / 8, extents);
}

/* There are four classes for each doubling, but none that is no multiple of the quantum, save 8. */
static uint64_t size_of_class(unsigned class, unsigned quantum) {
    enum { LARGEST_SHIFT = 48 };
    if (quantum > 8 && !class --)
        return 8;
    if (class < 4)
        return (uint64_t)(class + 1) * quantum;
    return (uint64_t)quantum * (5 + class % 4) << MIN(class / 4 - 1, LARGEST_SHIFT);
}

/* What a build may vary. */
struct build {
    const struct version *version;
    unsigned quantum;
};

static uint64_t bits_at(const struct extent *extent, unsigned shift, unsigned count) {
    return extent->bits >> shift & ((1ULL << count) - 1);
}

static bool is_in_use(const struct extent *extent, struct build build) {
    return !bits_at(extent, build.version->state_shift, build.version->state_bits);
}

static unsigned class_shift(struct build build) {
    return build.version->state_shift + build.version->state_bits;
}

static uint64_t block_bytes_of(const struct extent *extent, struct build build) {
    return size_of_class((unsigned)bits_at(extent, class_shift(build), CLASS_BITS), build.quantum);
}

/* A slab is the fewest pages that its blocks fill exactly. */
static bool fits(const struct extent *extent, struct build build) {
    uint64_t size = block_bytes_of(extent, build);
    if (!bits_at(extent, SLAB_BIT, 1))
        return size >= 4 * extent->page_bytes && size / 2 < extent->bytes &&
               extent->bytes <= size + extent->page_bytes;
    return extent->bytes / extent->page_bytes == size / MIN(size & -size, extent->page_bytes) &&
           extent->bytes / size <= extent->page_bytes / SMALLEST_BLOCK_BYTES;
}

static struct build choose_build(const struct extents *extents) {
    struct build best = {versions, 16};
    size_t most = 0;
    for (size_t i = 0; i < COUNT_OF(versions) * 2; i++) {
        struct build build = {&versions[i / 2], i % 2 ? 8 : 16};
        size_t count = 0;
        VEC_EACH (extent, *extents)
            count += is_in_use(extent, build) && fits(extent, build);
        if (count > most) {
            best = build;
            most = count;
        }
    }
    return best;
}

static void add_extent(struct slab_heap *heap, struct peek *peek, const struct extent *extent,
                       struct build build) {
    struct slab slab = {.pages = {first_page(extent), first_page(extent) + extent->bytes},
                        .start = extent->address,
                        .block_bytes = block_bytes_of(extent, build),
                        .capacity = 1};
    if (!bits_at(extent, SLAB_BIT, 1)) {
        /* A large block starts anywhere in an extra page, and from 5.3.1 need not fill its class.
         */
        slab.block_bytes =
            MIN(slab.block_bytes, (slab.pages.end - slab.start) & -extent->page_bytes);
        slabs_add(heap, peek->layout, slab);
        return;
    }
    slab.capacity = (uint32_t)(extent->bytes / slab.block_bytes);
    unsigned count_bits = (unsigned)__builtin_ctzll(extent->page_bytes / SMALLEST_BLOCK_BYTES) + 1;
    slab.free_count = (uint32_t)bits_at(extent, class_shift(build) + CLASS_BITS, count_bits);
    uint64_t *bits = slabs_add(heap, peek->layout, slab);
    for (uint64_t first = 0; bits && first < slab.capacity; first += 64)
        bits[first / 64] = peek_word(peek, extent->record + EXTENT_BITMAP + first / 8) &
                           UINT64_MAX >> (64 - MIN(slab.capacity - first, 64));
}

static void add_bases(struct slab_heap *heap, struct peek *peek) {
    for (uint64_t at = 0; (at = peek_next_boundary(peek, at + 1, BASE_ALIGNMENT));) {
        uint64_t bytes = peek_lone_word(peek, at);
        if (!bytes || bytes % BASE_ALIGNMENT)
            continue;
        uint64_t unused = peek_word(peek, at + BASE_UNUSED_ADDRESS);
        if (unused > at && unused + peek_word(peek, at + BASE_UNUSED_BYTES) == at + bytes)
            slabs_add_pages(&heap->tables, at, bytes);
    }
}

void jemalloc_read_tables(struct slab_heap *heap, struct peek *peek, struct known_range module) {
    const struct tree *tree = NULL;
    uint64_t root = 0;
    for (size_t i = 0; !root && i < COUNT_OF(trees); i++) {
        tree = &trees[i];
        root = peek_find_root(peek, module, is_under_root, tree);
    }
    if (!root)
        return;
    struct extents extents = {0};
    read_node(peek, tree, 1, root, 0, &extents);
    struct build build = choose_build(&extents);
    VEC_EACH (extent, extents) {
        slabs_add_pages(&heap->data, first_page(extent), extent->bytes);
        if (!is_in_use(extent, build))
            continue;
        if (fits(extent, build))
            add_extent(heap, peek, extent, build);
        else
            slabs_add_flaw(heap, "an extent of no known kind", extent->address);
    }
    VEC_FREE(extents);
    add_bases(heap, peek);
    slabs_sort(heap);
    jemalloc_read_caches(heap, peek);
}

/* pointer_map.h: every aligned word of a process that may be a pointer, and where it was found. It
 * is all that a scan takes while the process is stopped. Empty when zeroed. */
#pragma once
#include "base/alloc.h"
#include "base/error.h"
#include "remote/layout.h"

/* A stretch of memory that has such words. */
struct window {
    uint64_t start, end;
    const uint64_t *bits; /* one for each word; the values of those that are set follow */
    struct store *store;  /* that they are in */
    bool is_of_file;
};

enum { GRANULE_BITS = 22, GRANULES = 1 << 15, WORD_FILTER_LIMIT = 5 };

/* A quick test of whether a word is an address that the process has mapped. It errs towards yes. */
struct mapped_addresses {
    uint64_t lowest, range;
    bool granules[GRANULES]; /* by the middle bits of an address */
};

static inline bool granule_is_mapped(const struct mapped_addresses *mapped, uint64_t word) {
    return mapped->granules[(word >> GRANULE_BITS) % GRANULES];
}

/* Gives a bit for each of the 64 words at `address` that is to be kept, though it may be no
 * pointer. It runs on several threads while the process is stopped, so it must be quick. */
typedef uint64_t word_filter(const struct mapped_addresses *mapped, uint64_t address,
                             const uint64_t *words);
struct word_filters {
    word_filter *items[WORD_FILTER_LIMIT];
    size_t count;
};
/* The filter for memory that is needed whole. */
word_filter pointer_map_keep_all;

struct pointer_map {
    VEC(struct window) windows; /* in order */
    VEC(struct store *) spare_stores;
    /* The caller may set this, to have more than pointers kept of each area. */
    struct word_filters (*choose_filters)(const struct remote *remote, const struct layout *layout,
                                          const struct area *area);
    word_filter *common_filter; /* and this, for all areas */
    uint64_t count;
    uint64_t partly_read_bytes; /* of shared memory, of which only the resident pages were read */
};

/* Has the kernel bring in memory for about so many pointers now, rather than during the pause. */
void pointer_map_prepare(struct pointer_map *map, uint64_t count);
/* Reads a stopped process on every core. `tid` is any of its threads. It fails rather than take
 * more than `budget_bytes`. Release the map even after a failure. */
bool pointer_map_copy(struct pointer_map *map, const struct remote *remote, int tid,
                      const struct layout *layout, uint64_t budget_bytes, struct error *err);
/* How long that may take for a process with this much resident memory. */
int64_t pointer_map_expected_ms(int64_t rss_bytes);
/* For tests: adds memory that lies above all that is there. Every word but 0 counts. */
void pointer_map_add(struct pointer_map *map, uint64_t start, const uint64_t *words, size_t count);
/* Frees a window that will not be read again. */
void pointer_map_drop(struct window *window);
void pointer_map_release(struct pointer_map *map);

struct pointer_cursor {
    uint64_t address, value; /* of the latest pointer */
    const struct window *window, *end;
    size_t group;         /* of 64 words in the window */
    uint64_t left;        /* its bits that are still to come */
    const uint64_t *next; /* their values */
};

/* Gives the pointers from `address` on. */
struct pointer_cursor pointer_map_seek(const struct pointer_map *map, uint64_t address);
bool pointer_cursor_refill(struct pointer_cursor *cursor);

static inline bool pointer_cursor_next(struct pointer_cursor *cursor) {
    if (!cursor->left && !pointer_cursor_refill(cursor))
        return false;
    /* NOLINTBEGIN(clang-analyzer-core.NullDereference): bits are left only in a window */
    cursor->address =
        cursor->window->start + (cursor->group * 64 + (size_t)__builtin_ctzll(cursor->left)) * 8;
    cursor->value = *cursor->next++;
    /* NOLINTEND(clang-analyzer-core.NullDereference) */
    cursor->left &= cursor->left - 1;
    return true;
}

/* The word at `address`; 0 if it is no pointer. */
uint64_t pointer_map_read(const struct pointer_map *map, uint64_t address);

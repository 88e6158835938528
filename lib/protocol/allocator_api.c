#include "protocol/allocator_api.h"

#include <stdbool.h>
#include <string.h>

/* The numbers in a row say which argument that is, from 1. */
#define ALLOC(entry, ...)                                                                          \
    { .kind = API_ALLOC, .entry_point = entry, __VA_ARGS__ }
#define NEW(entry, ...)                                                                            \
    { .kind = API_NEW, .entry_point = entry, __VA_ARGS__ }
#define RESIZE(entry, ...)                                                                         \
    { .kind = API_RESIZE, .entry_point = entry, .block = 1, __VA_ARGS__ }

/* Names are separated by blanks, and one that ends in * stands for all that start so. The first row
 * that has a name counts. */
static const struct {
    const char *names;
    struct api api;
} rows[] = {
    {"malloc malloc_small malloc_aligned* malloc_skip_new_handler malloc_with_usize umalloc* "
     "_aligned_malloc",
     ALLOC(ENTRY_MALLOC, .size = 1)},
    {"zalloc* uzalloc*", ALLOC(ENTRY_CALLOC, .size = 1)},
    {"mallocn", ALLOC(ENTRY_MALLOC, .count = 1, .size = 2)},
    {"calloc calloc_aligned* calloc_with_usize ucalloc",
     ALLOC(ENTRY_CALLOC, .count = 1, .size = 2)},
    {"aligned_alloc", ALLOC(ENTRY_ALIGNED_ALLOC, .size = 2)},
    {"memalign", ALLOC(ENTRY_MEMALIGN, .size = 2)},
    {"valloc", ALLOC(ENTRY_VALLOC, .size = 1)},
    {"pvalloc", ALLOC(ENTRY_PVALLOC, .size = 1)},
    {"mallocx", ALLOC(ENTRY_MALLOCX, .size = 1)},
    {"posix_memalign __posix_memalign",
     {.kind = API_ALLOC_OUT, .entry_point = ENTRY_POSIX_MEMALIGN, .block = 1, .size = 3}},
    {"new_n alloc_new_n", NEW(ENTRY_NEW, .count = 1, .size = 2)},
    {"new new_nothrow new_aligned* alloc_new alloc_new_nothrow", NEW(ENTRY_NEW, .size = 1)},
    {"newarray*", NEW(ENTRY_NEW_ARRAY, .size = 1)},
    {"strdup strndup mbsdup", {.kind = API_TEXT, .entry_point = ENTRY_MALLOC}},
    {"realpath", {.kind = API_TEXT, .entry_point = ENTRY_MALLOC, .block = 2}},
    {"wcsdup", {.kind = API_WIDE_TEXT, .entry_point = ENTRY_MALLOC}},
    {"dupenv_s", {.kind = API_TEXT_OUT, .entry_point = ENTRY_MALLOC, .block = 1}},
    {"free cfree vfree ufree free_size* free_aligned* free_small* free_with_usize dallocx sdallocx "
     "sdallocx_noflags delete_* deletearray* delete _ZdlPv* _ZdaPv*",
     {.kind = API_FREE, .block = 1}},
    {"realloc realloc_aligned* realloc_with_usize rezalloc* urealloc new_realloc expand _expand",
     RESIZE(ENTRY_REALLOC, .size = 2)},
    {"reallocarray reallocn new_reallocn recalloc* aligned_recalloc aligned_offset_recalloc",
     RESIZE(ENTRY_REALLOCARRAY, .count = 2, .size = 3)},
    {"rallocx", RESIZE(ENTRY_RALLOCX, .size = 2)},
    {"reallocf", {.kind = API_RESIZE_OR_FREE, .entry_point = ENTRY_REALLOC, .block = 1, .size = 2}},
    {"reallocarr",
     {.kind = API_RESIZE_OUT,
      .entry_point = ENTRY_REALLOCARRAY,
      .block = 1,
      .count = 2,
      .size = 3}},
    {"xallocx", {.kind = API_XALLOCX, .entry_point = ENTRY_XALLOCX, .block = 1, .size = 2}},
};

static bool lists(const char *names, const char *name) {
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        bool is_open = names[length - 1] == '*';
        if (!strncmp(names, name, length - is_open) && (is_open || !name[length]))
            return true;
    }
    return false;
}

static bool skip(const char **name, const char *prefix) {
    if (strncmp(*name, prefix, strlen(prefix)) != 0)
        return false;
    *name += strlen(prefix);
    return true;
}

/* With a heap as the first argument, each of the others comes one later. */
static struct api after_heap_argument(struct api api) {
    if (api.block)
        api.block++;
    if (api.count)
        api.count++;
    if (api.size)
        api.size++;
    return api;
}

struct api api_of(const char *name) {
    for (unsigned entry = ENTRY_NEW; entry < ENTRY_POINTS; entry++)
        if (!strcmp(name, entry_point_symbol(entry)))
            return (struct api){.kind = API_NEW, .entry_point = (uint8_t)entry, .size = 1};
    if (lists("mi_heap_destroy mi_subproc_destroy", name))
        return (struct api){API_DESTROY};
    if (lists("mallctl mallctlnametomib", name))
        return (struct api){API_CONTROL};
    bool takes_heap = skip(&name, "mi_heap_") || skip(&name, "mi_theap_");
    if (takes_heap && lists("new* delete", name)) /* these are about the heap itself */
        return (struct api){API_NONE};
    if (!takes_heap && !skip(&name, "mi_") && !skip(&name, "tc_"))
        skip(&name, "__libc_");
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        if (!lists(rows[i].names, name))
            continue;
        if (takes_heap)
            return after_heap_argument(rows[i].api);
        return rows[i].api;
    }
    return (struct api){API_NONE};
}

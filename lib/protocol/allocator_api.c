#include "protocol/allocator_api.h"

#include <stdbool.h>
#include <string.h>

#define ALLOC(entry, count, size)                                                                  \
    { API_ALLOC, entry, 0, count, size }
#define RESIZE(entry, count, size)                                                                 \
    { API_RESIZE, entry, 1, count, size }

/* Names are separated by blanks, and one that ends in * stands for all that start so. The first row
 * that has a name counts. */
static const struct {
    const char *names;
    struct api api;
} rows[] = {
    {"malloc malloc_small malloc_aligned* malloc_skip_new_handler malloc_with_usize umalloc* "
     "_aligned_malloc",
     ALLOC(ENTRY_MALLOC, 0, 1)},
    {"zalloc* uzalloc*", ALLOC(ENTRY_CALLOC, 0, 1)},
    {"mallocn", ALLOC(ENTRY_MALLOC, 1, 2)},
    {"calloc calloc_aligned* calloc_with_usize ucalloc", ALLOC(ENTRY_CALLOC, 1, 2)},
    {"aligned_alloc", ALLOC(ENTRY_ALIGNED_ALLOC, 0, 2)},
    {"memalign", ALLOC(ENTRY_MEMALIGN, 0, 2)},
    {"valloc", ALLOC(ENTRY_VALLOC, 0, 1)},
    {"pvalloc", ALLOC(ENTRY_PVALLOC, 0, 1)},
    {"mallocx", ALLOC(ENTRY_MALLOCX, 0, 1)},
    {"posix_memalign __posix_memalign", {API_ALLOC_OUT, ENTRY_POSIX_MEMALIGN, 1, 0, 3}},
    {"new_n alloc_new_n", {API_NEW, ENTRY_NEW, 0, 1, 2}},
    {"new new_nothrow new_aligned* alloc_new alloc_new_nothrow", {API_NEW, ENTRY_NEW, 0, 0, 1}},
    {"newarray*", {API_NEW, ENTRY_NEW_ARRAY, 0, 0, 1}},
    {"strdup strndup mbsdup", {API_TEXT, ENTRY_MALLOC}},
    {"realpath", {API_TEXT, ENTRY_MALLOC, 2}},
    {"wcsdup", {API_WIDE_TEXT, ENTRY_MALLOC}},
    {"dupenv_s", {API_TEXT_OUT, ENTRY_MALLOC, 1}},
    {"free cfree vfree ufree free_size* free_aligned* free_small* free_with_usize dallocx sdallocx "
     "sdallocx_noflags delete_* deletearray* delete _ZdlPv* _ZdaPv*",
     {API_FREE, ENTRY_NONE, 1}},
    {"realloc realloc_aligned* realloc_with_usize rezalloc* urealloc new_realloc expand _expand",
     RESIZE(ENTRY_REALLOC, 0, 2)},
    {"reallocarray reallocn new_reallocn recalloc* aligned_recalloc aligned_offset_recalloc",
     RESIZE(ENTRY_REALLOCARRAY, 2, 3)},
    {"rallocx", RESIZE(ENTRY_RALLOCX, 0, 2)},
    {"reallocf", {API_RESIZE_OR_FREE, ENTRY_REALLOC, 1, 0, 2}},
    {"reallocarr", {API_RESIZE_OUT, ENTRY_REALLOCARRAY, 1, 2, 3}},
    {"xallocx", {API_XALLOCX, ENTRY_XALLOCX, 1, 0, 2}},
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
    bool has_it = !strncmp(*name, prefix, strlen(prefix));
    *name += has_it ? strlen(prefix) : 0;
    return has_it;
}

struct api api_of(const char *name) {
    for (unsigned entry = ENTRY_NEW; entry < ENTRY_POINTS; entry++)
        if (!strcmp(name, entry_point_symbol(entry)))
            return (struct api){API_NEW, (uint8_t)entry, .size = 1};
    if (lists("mi_heap_destroy mi_subproc_destroy", name))
        return (struct api){API_DESTROY};
    bool takes_heap = skip(&name, "mi_heap_") || skip(&name, "mi_theap_");
    if (takes_heap && lists("new* delete", name)) /* these are about the heap itself */
        return (struct api){API_NONE};
    if (!takes_heap && !skip(&name, "mi_") && !skip(&name, "tc_"))
        skip(&name, "__libc_");
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        if (!lists(rows[i].names, name))
            continue;
        struct api api = rows[i].api;
        api.block += takes_heap && api.block;
        api.count += takes_heap && api.count;
        api.size += takes_heap && api.size;
        return api;
    }
    return (struct api){API_NONE};
}

/* dl_iterate_phdr takes a lock, which a hook must not. So this walks the loader's list itself. The
 * fields that it needs are private, and their place differs between versions; they are found once,
 * in the shim's own entry, whose values are known.
 *
 * Invariant: no entry is freed under a reader. The loader unlinks an entry and then frees it, and
 * that call of free passes through the shim, which waits until there are no readers. */
#include "preload/libc/glibc/link_maps.h"

#include "protocol/futex.h"

#pragma weak _r_debug
/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

/* The private fields from l_phdr on, which are the same from 2.17 to 2.34. */
struct headers {
    const ElfW(Phdr) * segments;
    uintptr_t entry;
    uint16_t segment_count;
    char others[98];
    uint32_t kind : 2, is_relocated : 1;
};

/* In words from an entry's start. Relaxed: every thread finds the same. */
static _Atomic size_t headers_at, range_at;
static _Atomic uint32_t readers;

static const struct headers *headers_of(const struct link_map *map) {
    return (const struct headers *)((const uintptr_t *)map + headers_at);
}

static bool find_fields(const struct link_map *own) {
    enum { ENTRY_WORDS = 128 };
    const uintptr_t *words = (const uintptr_t *)own;
    const uintptr_t start = (uintptr_t)&__ehdr_start;
    size_t at = sizeof *own / sizeof *words;
    while (at < ENTRY_WORDS && words[at] != start + __ehdr_start.e_phoff)
        at++;
    headers_at = at;
    for (at += sizeof(struct headers) / sizeof *words; at < ENTRY_WORDS && words[at] != start;)
        at++;
    if (at >= ENTRY_WORDS || words[at + 1] <= (uintptr_t)&readers ||
        headers_of(own)->segment_count != __ehdr_start.e_phnum || !headers_of(own)->is_relocated)
        return false;
    range_at = at;
    return true;
}

bool glibc_link_maps_are_readable(void) {
    if (!&_r_debug || range_at)
        return range_at;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (map->l_ld == _DYNAMIC)
            return find_fields(map);
    return range_at;
}

/* A module's own memory is read only once the address is in its range: it is then in use. */
static bool describe(struct link_map *map, uintptr_t address, struct loaded_object *object) {
    const uintptr_t *range = (const uintptr_t *)map + range_at;
    const struct headers *headers = headers_of(map);
    if (address < range[0] || address >= range[1] || !headers->is_relocated)
        return false;
    *object = (struct loaded_object){.start = range[0], .end = range[1], .map = map};
    bool is_inside = false; /* another module may lie between a program's segments */
    for (const ElfW(Phdr) *segment = headers->segments;
         segment < headers->segments + headers->segment_count; segment++) {
        uintptr_t start = map->l_addr + segment->p_vaddr;
        is_inside |= segment->p_type == PT_LOAD && address - start < segment->p_memsz;
        if (segment->p_type == PT_GNU_EH_FRAME)
            object->tables.index = (const uint8_t *)start;
    }
    return is_inside;
}

bool glibc_link_maps_find(const void *address, struct loaded_object *object) {
    if (!glibc_link_maps_are_readable())
        return false;
    readers++; /* seq_cst, with the load below: else we might find an entry that it thinks unseen */
    struct link_map *map = _r_debug.r_map;
    while (map && !describe(map, (uintptr_t)address, object))
        map = map->l_next;
    for (uint32_t count = readers;
         count && !atomic_compare_exchange_weak(&readers, &count, count - 1);)
        continue;
    return map;
}

void glibc_link_maps_await_readers(void) {
    enum { NAP_US = 200, NAPS = 5000 };
    int saved = errno;
    int naps = 0;
    atomic_thread_fence(memory_order_seq_cst); /* after the loader's unlinking */
    for (uint32_t count; (count = readers);) {
        if (naps++ == NAPS) /* that reader was a thread of the process that we were forked from */
            readers = 0;
        futex_wait(&readers, count, NAP_US);
    }
    errno = saved;
}

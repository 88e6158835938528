/* musl never unloads a module, but it frees one whose load has failed. So the loader's list is read
 * only through dl_iterate_phdr, which waits for a load to end, and only when the list has grown.
 *
 * Invariant: the first `count` entries are whole, and never change. Threads that add the same one
 * at once write the same values. */
#include "preload/libc/libc.h"

#include "protocol/compiler.h"

#include <stdatomic.h>

enum { MODULE_LIMIT = 4096 };

/* NOLINTNEXTLINE(bugprone-reserved-identifier): musl's name */
extern struct r_debug *_dl_debug_addr __attribute__((weak));

static struct loaded_object modules[MODULE_LIMIT];
static _Atomic size_t count;

bool libc_is_supported(void) {
    return &_dl_debug_addr;
}

/* A function's address might be that of a stub in the program. */
const void *libc_address(void) {
    return libc_is_supported() ? _dl_debug_addr : NULL;
}

bool libc_is_changing_modules(void) {
    return _dl_debug_addr->r_state != RT_CONSISTENT;
}

/* Debian's musl-gcc gives a module no index of its unwind tables. They are in its last read-only
 * segment. */
static struct cfi_tables find_tables(const struct dl_phdr_info *info) {
    for (const ElfW(Phdr) *segment = info->dlpi_phdr + info->dlpi_phnum;
         segment-- != info->dlpi_phdr;)
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R)
            return cfi_find_entries((const uint8_t *)info->dlpi_addr + segment->p_vaddr,
                                    segment->p_filesz);
    return (struct cfi_tables){0};
}

static struct loaded_object describe(const struct dl_phdr_info *info, struct link_map *map) {
    struct loaded_object object = {.start = UINTPTR_MAX, .map = map};
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            object.tables.index = (const uint8_t *)start;
        if (segment->p_type != PT_LOAD)
            continue;
        if (object.start == UINTPTR_MAX) /* they are in order */
            object.start = start - segment->p_offset;
        object.end = start + segment->p_memsz;
    }
    if (!object.tables.index)
        object.tables = find_tables(info);
    return object;
}

static int add_if_new(struct dl_phdr_info *info, size_t size, void *seen) {
    (void)size;
    size_t number = (*(size_t *)seen)++;
    if (number == MODULE_LIMIT)
        return 1;
    if (number < count)
        return 0;
    modules[number] =
        describe(info, number ? modules[number - 1].map->l_next : _dl_debug_addr->r_map);
    /* Seq_cst, with every load of `count`: publishes the entry. */
    atomic_compare_exchange_strong(&count, &number, number + 1);
    return 0;
}

static bool find_among(size_t known, uintptr_t address, struct loaded_object *object) {
    for (const struct loaded_object *module = modules; module < modules + known; module++) {
        if (address >= module->start && address < module->end) {
            *object = *module;
            return true;
        }
    }
    return false;
}

bool libc_find_object(const void *address, struct loaded_object *object) {
    size_t known = count;
    if (LIKELY(find_among(known, (uintptr_t)address, object)))
        return true;
    if (!libc_is_supported() || (known && !modules[known - 1].map->l_next))
        return false;
    dl_iterate_phdr(add_if_new, &(size_t){0});
    return find_among(count, (uintptr_t)address, object);
}

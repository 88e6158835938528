/* What gcc's C++ runtime, as Debian builds it, needs of glibc and does not find in musl. */
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's names */
char __libc_single_threaded;

int __cxa_thread_atexit_impl(void) {
    abort();
}

struct found_object {
    unsigned long long flags;
    const char *start, *end, *map, *unwind_index;
};

static int look_in(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct found_object *found = argument;
    bool holds_it = false;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        const char *start = (const char *)info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            found->unwind_index = start;
        holds_it |= segment->p_type == PT_LOAD && (size_t)(found->start - start) < segment->p_memsz;
    }
    return holds_it;
}

int find_object(const char *address, struct found_object *found) __asm__("_dl_find_object");
int find_object(const char *address, struct found_object *found) {
    found->start = address;
    return dl_iterate_phdr(look_in, found) ? 0 : -1;
}
/* NOLINTEND(bugprone-reserved-identifier) */

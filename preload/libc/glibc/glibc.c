/* Every symbol that depends on a version is weak, so that the shim loads under any libc. */
#include "preload/libc/libc.h"

#include "preload/libc/glibc/link_maps.h"
#include "preload/loader/dynamic.h"

#include <gnu/libc-version.h>
#include <malloc.h>

#if !__GLIBC_PREREQ(2, 35)
struct dl_find_object {
    unsigned long long dlfo_flags;
    void *dlfo_map_start, *dlfo_map_end;
    struct link_map *dlfo_link_map;
    void *dlfo_eh_frame;
    unsigned long long reserved[7];
};
int _dl_find_object(void *address, struct dl_find_object *result);
#endif
#if !__GLIBC_PREREQ(2, 32)
const char *strerrordesc_np(int error);
#endif

#pragma weak _dl_find_object
#pragma weak strerrordesc_np
#pragma weak _r_debug
#pragma weak dladdr1
#pragma weak gnu_get_libc_version

/* NOLINTNEXTLINE(bugprone-reserved-identifier): glibc's name */
extern void *__libc_stack_end __attribute__((weak)); /* points at argc */

const struct libc_facts libc_facts = {
    .mismatch = "this program does not use glibc 2.17 or later; if it is built on musl, preload "
                "libmtrace-musl.so",
    .loader_export = "__tls_get_addr",
    .descriptor_words = 288};

bool libc_is_supported(void) {
    return _dl_find_object || (gnu_get_libc_version && glibc_link_maps_are_readable());
}

bool libc_find_object(const void *address, struct loaded_object *object) {
    struct dl_find_object found;
    if (!_dl_find_object)
        return glibc_link_maps_find(address, object);
    if (_dl_find_object((void *)address, &found))
        return false;
    *object = (struct loaded_object){.start = (uintptr_t)found.dlfo_map_start,
                                     .end = (uintptr_t)found.dlfo_map_end,
                                     .map = found.dlfo_link_map,
                                     .tables.index = found.dlfo_eh_frame};
    return true;
}

void libc_note_loader_free(void) {
    if (!_dl_find_object)
        glibc_link_maps_await_readers();
}

bool libc_is_changing_modules(void) {
    return &_r_debug && _r_debug.r_state != RT_CONSISTENT;
}

bool libc_has_second_namespace(void) {
    return &_r_debug && _r_debug.r_version >= 2; /* since 2.35; it then heads a list of them */
}

const void *libc_address(void) {
    if (!gnu_get_libc_version)
        return NULL;
    return gnu_get_libc_version();
}

const char *libc_definer_of(void *address) {
    Dl_info info;
    ElfW(Sym) *symbol = NULL;
    if (!dladdr1)
        return NULL;
    /* Not the program's: MemorySanitizer's crashes if it is called before that is set up. */
    __typeof__(dladdr1) *describe = dlsym(RTLD_NEXT, "dladdr1");
    if (!describe || !describe(address, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return NULL;
    return symbol->st_shndx == SHN_UNDEF ? NULL : info.dli_fname;
}

const char *libc_error_text(int error) {
    if (strerrordesc_np)
        return strerrordesc_np(error);
    return strerror(error);
}

char **libc_initial_arguments(void) {
    return (char **)__libc_stack_end + 1;
}

char **libc_initial_environment(void) {
    return libc_initial_arguments() + *(long *)__libc_stack_end + 1;
}

uintptr_t libc_first_stack_top(void) {
    return &__libc_stack_end ? (uintptr_t)__libc_stack_end : 0;
}

bool libc_heap_may_be_in_use(void) {
    struct dynamic_tables library;
    struct mallinfo (*measure)(void) = NULL;
    if (dynamic_tables_at(libc_address(), &library))
        measure = dynamic_function(&library, "mallinfo");
    if (!measure)
        return true;
    struct mallinfo heap = measure();
    return heap.arena || heap.hblkhd;
}

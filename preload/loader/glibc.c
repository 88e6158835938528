#include "preload/loader/glibc.h"

#include "preload/loader/glibc_link_maps.h"

#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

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

bool glibc_is_supported(void) {
    return _dl_find_object || (gnu_get_libc_version && glibc_link_maps_are_readable());
}

bool glibc_find_object(const void *address, struct loaded_object *object) {
    struct dl_find_object found;
    if (!_dl_find_object)
        return glibc_link_maps_find(address, object);
    if (_dl_find_object((void *)address, &found))
        return false;
    *object = (struct loaded_object){.start = (uintptr_t)found.dlfo_map_start,
                                     .end = (uintptr_t)found.dlfo_map_end,
                                     .map = found.dlfo_link_map,
                                     .eh_frame_hdr = found.dlfo_eh_frame};
    return true;
}

void glibc_note_loader_free(void) {
    if (!_dl_find_object)
        glibc_link_maps_await_readers();
}

bool glibc_is_changing_modules(void) {
    return &_r_debug && _r_debug.r_state != RT_CONSISTENT;
}

bool glibc_has_second_namespace(void) {
    return &_r_debug && _r_debug.r_version >= 2; /* since 2.35; it then heads a list of them */
}

const void *glibc_address(void) {
    if (!gnu_get_libc_version)
        return NULL;
    return gnu_get_libc_version();
}

const char *glibc_definer_of(void *address) {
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

const char *glibc_error_text(int error) {
    if (strerrordesc_np)
        return strerrordesc_np(error);
    return strerror(error);
}

int glibc_getpid(void) {
    return (int)syscall(SYS_getpid);
}

char **glibc_initial_arguments(void) {
    return (char **)__libc_stack_end + 1;
}

char **glibc_initial_environment(void) {
    return glibc_initial_arguments() + *(long *)__libc_stack_end + 1;
}

static uintptr_t first_thread; /* its descriptor; 0 if another thread loaded us */

__attribute__((constructor)) static void note_first_thread(void) {
    if (&__libc_stack_end && glibc_is_in_first_stack((uintptr_t)__builtin_frame_address(0)))
        first_thread = pthread_self();
}

bool glibc_is_in_first_stack(uintptr_t address) {
    enum { ROOM = 64 << 20 }; /* the kernel maps nothing else so near to the first thread's stack */
    return (uintptr_t)__libc_stack_end - address < ROOM;
}

/* pthread_getattr_np would allocate and lock. A thread's descriptor lies at the top of its stack,
 * and has that stack's start and size side by side. */
uintptr_t glibc_stack_top(uintptr_t address) {
    enum { DESCRIPTOR_WORDS = 288, ABOVE_DESCRIPTOR = 16 << 10 };
    static _Atomic size_t known_field; /* relaxed: every thread finds the same */
    if (glibc_is_in_first_stack(address))
        return (uintptr_t)__libc_stack_end;
    const uintptr_t self = pthread_self();
    const uintptr_t *words = (const uintptr_t *)self;
    if (self == first_thread) /* its descriptor has no such pair, and the search is long */
        return 0;
    for (size_t at = atomic_load_explicit(&known_field, memory_order_relaxed);
         address < self && at + 1 < DESCRIPTOR_WORDS; at++) {
        uintptr_t start = words[at], size = words[at + 1];
        if (start && start < address && size && size < self &&
            start + size - self - 1 < ABOVE_DESCRIPTOR) {
            if (!known_field)
                known_field = at;
            return self;
        }
        if (known_field)
            break;
    }
    return 0;
}

bool glibc_heap_is_in_use(void *measure) {
    struct mallinfo heap = ((struct mallinfo(*)(void))measure)();
    return heap.arena || heap.hblkhd;
}

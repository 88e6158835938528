/* mmap and its kin. glibc's malloc never comes through these; another allocator's calls become
 * owned ranges, so that its memory is not counted twice. */
#include "preload/hooks/allocators.h"
#include "preload/hooks/any_api.h"
#include "preload/hooks/track.h"
#include "preload/record/owned_ranges.h"

#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

static struct {
    __typeof__(mmap) *mmap;
    __typeof__(munmap) *munmap;
    __typeof__(mremap) *mremap;
    __typeof__(sbrk) *sbrk;
    __typeof__(brk) *brk;
} next;

void hooks_mappings_resolve(void) {
    next.munmap = real_lookup("munmap");
    next.mremap = real_lookup("mremap");
    next.sbrk = real_lookup("sbrk");
    next.brk = real_lookup("brk");
    next.mmap = real_lookup("mmap");
}

void *hooks_mappings_function(const char *name) {
    if (!strcmp(name, "mmap") || !strcmp(name, "mmap64"))
        return next.mmap;
    if (!strcmp(name, "munmap"))
        return next.munmap;
    if (!strcmp(name, "mremap"))
        return next.mremap;
    if (!strcmp(name, "sbrk"))
        return next.sbrk;
    if (!strcmp(name, "brk"))
        return next.brk;
    return NULL;
}

/* Starting the shim allocates, which an allocator that is setting itself up could not bear. */
static bool is_allocators_call(const void *caller) {
    if (UNLIKELY(!next.mmap)) {
        int saved = errno;
        real_locate_allocator();
        hooks_mappings_resolve();
        errno = saved;
    }
    if (!real_facts.allocator_is_libc && code_range_holds(real_facts.allocator, caller))
        return true;
    if (hooks_are_in_allocator() || allocators_hold(caller))
        return true;
    if (!real_facts.overriding_module)
        shim_start();
    else if (shim.phase != SHIM_TRACING) /* the program's own malloc may start before we do */
        return code_range_holds(real_range_of(real_facts.overriding_malloc), caller);
    return false;
}

static size_t in_whole_pages(size_t bytes) {
    size_t page = (size_t)getpagesize();
    return (bytes + page - 1) & -page;
}

static void send(const uint64_t *words, const uintptr_t *hook_frame) {
    if (shim.phase == SHIM_NEW || track_pause() == PAUSE_FROM_START)
        return;
    struct recorder *recorder = recorder_enter();
    if (!recorder)
        return;
    uint64_t record[RECORD_MAX_WORDS] = {words[0], words[1]};
    if (hook_frame)
        record[2] = unwind_stack_of_mapping(recorder, hook_frame);
    recorder_send(recorder, record, record_words(record_kind(words[0])));
    recorder_leave(recorder);
}

static void note_unmap(bool by_allocator, void *start, size_t bytes) {
    if (by_allocator)
        owned_ranges_remove(RANGE_OF_ALLOCATOR, (uintptr_t)start, bytes);
    else
        send((uint64_t[]){record_head(RECORD_UNMAP, (uintptr_t)start), bytes}, NULL);
}

static void note_failed_unmap(bool by_allocator, void *start, size_t bytes) {
    if (by_allocator)
        owned_ranges_add(RANGE_OF_ALLOCATOR, (uintptr_t)start, bytes);
    else
        send((uint64_t[]){record_head(RECORD_UNMAP_FAILED, 0), 0}, NULL);
}

static void note_map(bool by_allocator, void *start, size_t bytes, const uintptr_t *hook_frame) {
    if (by_allocator)
        owned_ranges_add(RANGE_OF_ALLOCATOR, (uintptr_t)start, bytes);
    else if (track_pause() == PAUSE_NONE)
        send((uint64_t[]){record_head(RECORD_MAP, (uintptr_t)start), bytes}, hook_frame);
    else
        note_unmap(false, start, bytes);       /* it may have replaced a known one */
    atomic_signal_fence(memory_order_seq_cst); /* no tail call: the frame is in use */
}

EXPORT void *mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t offset) {
    bool by_allocator = is_allocators_call(__builtin_return_address(0));
    if (!by_allocator && flags & MAP_ANONYMOUS)
        allocators_note_mapping(__builtin_return_address(0));
    void *start = next.mmap(at, bytes, protection, flags, fd, offset);
    if (start != MAP_FAILED)
        note_map(by_allocator, start, in_whole_pages(bytes), HOOK_FRAME);
    return start;
}
EXPORT __typeof__(mmap) mmap64 __THROW __attribute__((alias("mmap")));

EXPORT int munmap(void *start, size_t bytes) {
    bool by_allocator = is_allocators_call(__builtin_return_address(0));
    note_unmap(by_allocator, start, in_whole_pages(bytes));
    int failure = next.munmap(start, bytes);
    if (failure)
        note_failed_unmap(by_allocator, start, in_whole_pages(bytes));
    return failure;
}

EXPORT void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *at = NULL;
    if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
        at = va_arg(rest, void *);
    va_end(rest);
    bool by_allocator = is_allocators_call(__builtin_return_address(0));
    size_t leaving = flags & MREMAP_DONTUNMAP ? 0 : in_whole_pages(old_bytes);
    note_unmap(by_allocator, old, leaving);
    void *start = next.mremap(old, old_bytes, bytes, flags, at);
    if (start == MAP_FAILED)
        note_failed_unmap(by_allocator, old, leaving);
    else
        note_map(by_allocator, start, in_whole_pages(bytes), HOOK_FRAME);
    return start;
}

static void note_break(bool by_allocator, char *old, char *now, const uintptr_t *hook_frame) {
    if (now > old)
        note_map(by_allocator, old, (size_t)(now - old), hook_frame);
    else if (now < old)
        note_unmap(by_allocator, now, (size_t)(old - now));
}

EXPORT void *sbrk(intptr_t change) {
    bool by_allocator = is_allocators_call(__builtin_return_address(0));
    char *old = next.sbrk(change);
    if (old != (void *)-1)
        note_break(by_allocator, old, old + change, HOOK_FRAME);
    return old;
}

EXPORT int brk(void *end) {
    bool by_allocator = is_allocators_call(__builtin_return_address(0));
    char *old = next.sbrk(0);
    int failure = next.brk(end);
    if (!failure)
        note_break(by_allocator, old, next.sbrk(0), HOOK_FRAME);
    return failure;
}

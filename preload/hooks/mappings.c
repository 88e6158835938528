/* mmap and its kin. glibc's malloc never comes through these; another allocator's calls become
 * owned ranges, so that its memory is not counted twice. */
#include "preload/hooks/allocators.h"
#include "preload/hooks/any_api.h"
#include "preload/hooks/syscall_entry.h"
#include "preload/hooks/track.h"
#include "preload/record/owned_ranges.h"

#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

static struct {
    __typeof__(mmap) *mmap;
    __typeof__(munmap) *munmap;
    __typeof__(mremap) *mremap;
    __typeof__(sbrk) *sbrk;
    __typeof__(brk) *brk;
    __typeof__(shmat) *shmat;
    __typeof__(shmdt) *shmdt;
} next;

struct syscall_arguments {
    long items[6];
};

static struct syscall_arguments take_arguments(va_list rest) {
    struct syscall_arguments arguments;
    for (size_t i = 0; i < 6; i++)
        arguments.items[i] = va_arg(rest, long);
    return arguments;
}

static long pass_syscall_on(long number, const long *with) {
    return hooks_next_syscall(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}

static long first_syscall(long number, ...) {
    va_list rest;
    va_start(rest, number);
    struct syscall_arguments arguments = take_arguments(rest);
    va_end(rest);
    int saved = errno;
    hooks_next_syscall = real_lookup("syscall");
    errno = saved;
    return pass_syscall_on(number, arguments.items);
}

long (*hooks_next_syscall)(long number, ...) = first_syscall;

void hooks_mappings_resolve(void) {
    hooks_next_syscall = real_lookup("syscall");
    next.shmat = real_lookup("shmat");
    next.shmdt = real_lookup("shmdt");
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
    if (!strcmp(name, "shmat"))
        return next.shmat;
    if (!strcmp(name, "shmdt"))
        return next.shmdt;
    if (!strcmp(name, "syscall"))
        return hooks_next_syscall;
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
#ifndef mmap64 /* in musl it is a macro */
EXPORT __typeof__(mmap) mmap64 __THROW __attribute__((alias("mmap")));
#endif

EXPORT int munmap(void *start, size_t bytes) {
    bool by_allocator = is_allocators_call(__builtin_return_address(0));
    note_unmap(by_allocator, start, in_whole_pages(bytes));
    int failure = next.munmap(start, bytes);
    if (failure)
        note_failed_unmap(by_allocator, start, in_whole_pages(bytes));
    return failure;
}

static size_t bytes_leaving(size_t old_bytes, long flags) {
    return flags & MREMAP_DONTUNMAP ? 0 : in_whole_pages(old_bytes);
}

EXPORT void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *at = NULL;
    if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
        at = va_arg(rest, void *);
    va_end(rest);
    bool by_allocator = is_allocators_call(__builtin_return_address(0));
    size_t leaving = bytes_leaving(old_bytes, flags);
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

/* 0 if it cannot be told. */
static size_t bytes_of_segment(int id) {
    int saved = errno;
    struct shmid_ds status = {0};
    shmctl(id, IPC_STAT, &status);
    errno = saved;
    return in_whole_pages(status.shm_segsz);
}

EXPORT void *shmat(int id, const void *at, int flags) {
    bool is_recorded = !is_allocators_call(__builtin_return_address(0));
    void *start = next.shmat(id, at, flags);
    if (is_recorded && start != MAP_FAILED)
        note_map(false, start, bytes_of_segment(id), HOOK_FRAME);
    return start;
}

EXPORT int shmdt(const void *start) {
    if (is_allocators_call(__builtin_return_address(0)))
        return next.shmdt(start);
    note_unmap(false, (void *)start, UNMAP_WHOLE);
    int failure = next.shmdt(start);
    if (failure)
        note_failed_unmap(false, (void *)start, UNMAP_WHOLE);
    return failure;
}

/* An allocator's calls are not even owned ranges: gperftools also passes the program's own calls of
 * mmap on in this way. */
long hooks_mapping_syscall(long number, ...) {
    va_list rest;
    va_start(rest, number);
    struct syscall_arguments arguments = take_arguments(rest);
    va_end(rest);
    const long *with = arguments.items;
    if (is_allocators_call(__builtin_return_address(0)))
        return pass_syscall_on(number, with);

    size_t leaving = 0;
    if (number == SYS_munmap)
        leaving = in_whole_pages((size_t)with[1]);
    else if (number == SYS_mremap)
        leaving = bytes_leaving((size_t)with[1], with[3]);
    else if (number == SYS_shmdt)
        leaving = UNMAP_WHOLE;
    if (leaving)
        note_unmap(false, (void *)with[0], leaving);

    long result = pass_syscall_on(number, with);
    if (result == -1) {
        if (leaving)
            note_failed_unmap(false, (void *)with[0], leaving);
    } else if (number == SYS_mmap) {
        note_map(false, (void *)result, in_whole_pages((size_t)with[1]), HOOK_FRAME);
    } else if (number == SYS_mremap) {
        note_map(false, (void *)result, in_whole_pages((size_t)with[2]), HOOK_FRAME);
    } else if (number == SYS_shmat) {
        note_map(false, (void *)result, bytes_of_segment((int)with[0]), HOOK_FRAME);
    }
    return result;
}

/* What is the same under every libc. */
#include "preload/libc/libc.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

int libc_getpid(void) {
    return (int)syscall(SYS_getpid);
}

static uintptr_t first_thread; /* its descriptor; 0 if another thread loaded us */

__attribute__((constructor)) static void note_first_thread(void) {
    if (libc_is_in_first_stack((uintptr_t)__builtin_frame_address(0)))
        first_thread = (uintptr_t)pthread_self();
}

bool libc_is_in_first_stack(uintptr_t address) {
    enum { ROOM = 64 << 20 }; /* the kernel maps nothing else so near to the first thread's stack */
    return libc_first_stack_top() - address < ROOM;
}

/* pthread_getattr_np would allocate and lock. A thread's descriptor lies at the top of its stack,
 * and has that stack's start and size side by side. */
uintptr_t libc_stack_top(uintptr_t address) {
    enum {

        ABOVE_DESCRIPTOR = 256 << 10 /* on aarch64, for thread-local storage */
    };
    static _Atomic size_t known_field; /* relaxed: every thread finds the same */
    if (libc_is_in_first_stack(address))
        return libc_first_stack_top();
    const uintptr_t self = (uintptr_t)pthread_self();
    const uintptr_t *words = (const uintptr_t *)self;
    if (self == first_thread) /* its descriptor has no such pair, and the search is long */
        return 0;
    for (size_t at = atomic_load_explicit(&known_field, memory_order_relaxed);
         address < self && at + 1 < libc_facts.descriptor_words; at++) {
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

/* mtrace.h: control mtrace from the traced program. For C and C++. There is nothing to link, and
 * in a program that is not traced every call does nothing. Any thread may call these.
 *
 * SPDX-License-Identifier: MIT */
#ifndef MTRACE_H
#define MTRACE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MTRACE_INLINE static __inline__ __attribute__((__always_inline__, __unused__))

/* Nonzero while the program is traced, paused or not. */
MTRACE_INLINE int mtrace_is_active(void);

/* Takes a snapshot of all that came before the call, and returns its number once its files are
 * whole; 0 if untraced, -1 if it could not be written. `label` may be NULL; 151 bytes are kept. */
MTRACE_INLINE long mtrace_snapshot(const char *label);

/* While paused, new blocks are not recorded; frees of known blocks still are. For all threads. */
MTRACE_INLINE void mtrace_pause(void);
MTRACE_INLINE void mtrace_resume(void);

/* The requested bytes of all live malloc and new blocks; -1 if untraced. */
MTRACE_INLINE long mtrace_live_bytes(void);

/* Report the blocks of a pool or a device, under a name of which 31 bytes are kept. The address
 * is only a key, and is never read. Report an allocation after it and a free before it. */
MTRACE_INLINE void mtrace_heap_alloc(const char *heap, const void *address, size_t size);
MTRACE_INLINE void mtrace_heap_free(const char *heap, const void *address);

/* What follows is how they work. */

enum mtrace_operation {
    MTRACE_OP_IS_ACTIVE,
    MTRACE_OP_SNAPSHOT,
    MTRACE_OP_PAUSE,
    MTRACE_OP_RESUME,
    MTRACE_OP_LIVE_BYTES,
    MTRACE_OP_HEAP_ALLOC,
    MTRACE_OP_HEAP_FREE
};

/* Gives `otherwise` if nothing is being traced. */
typedef long mtrace_function(int operation, const char *text, const void *address, size_t size,
                             long otherwise);

/* The address of a weak symbol, read from the global offset table. In C, a program that is not
 * position-independent would have the linker settle it as null. */
MTRACE_INLINE mtrace_function *mtrace_find(void) {
    mtrace_function *function = 0;
#if defined(__linux__) && defined(__x86_64__) && defined(__LP64__)
    __asm__ __volatile__(
        ".weak mtrace_call_1\n\t"
        "{movq mtrace_call_1@GOTPCREL(%%rip), %0|mov %0, QWORD PTR [rip + mtrace_call_1@GOTPCREL]}"
        : "=r"(function));
#elif defined(__linux__) && defined(__aarch64__)
    __asm__ __volatile__(".weak mtrace_call_1\n\t"
                         "adrp %0, :got:mtrace_call_1\n\t"
                         "ldr %0, [%0, :got_lo12:mtrace_call_1]"
                         : "=r"(function));
#endif
    return function;
}

MTRACE_INLINE long mtrace_do(int operation, const char *text, const void *address, size_t size,
                             long otherwise) {
    mtrace_function *function = mtrace_find();
    long result = function ? function(operation, text, address, size, otherwise) : otherwise;
    __asm__ __volatile__(""); /* no tail call, which would drop the caller from the stack */
    return result;
}

MTRACE_INLINE int mtrace_is_active(void) {
    return mtrace_do(MTRACE_OP_IS_ACTIVE, "", "", 0, 0) != 0;
}

MTRACE_INLINE long mtrace_snapshot(const char *label) {
    return mtrace_do(MTRACE_OP_SNAPSHOT, label, "", 0, 0);
}

MTRACE_INLINE void mtrace_pause(void) {
    mtrace_do(MTRACE_OP_PAUSE, "", "", 0, 0);
}

MTRACE_INLINE void mtrace_resume(void) {
    mtrace_do(MTRACE_OP_RESUME, "", "", 0, 0);
}

MTRACE_INLINE long mtrace_live_bytes(void) {
    return mtrace_do(MTRACE_OP_LIVE_BYTES, "", "", 0, -1);
}

MTRACE_INLINE void mtrace_heap_alloc(const char *heap, const void *address, size_t size) {
    mtrace_do(MTRACE_OP_HEAP_ALLOC, heap, address, size, 0);
}

MTRACE_INLINE void mtrace_heap_free(const char *heap, const void *address) {
    mtrace_do(MTRACE_OP_HEAP_FREE, heap, address, 0, 0);
}

#undef MTRACE_INLINE

#ifdef __cplusplus
}
#endif
#endif

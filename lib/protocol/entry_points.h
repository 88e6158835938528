/* entry_points.h: the functions by which a program gets a block. Valgrind's and LeakSanitizer's
 * suppressions name them, so each allocation's record says which one it was. */
#pragma once

#define MANGLED_ALIGN "St11align_val_t"
#define MANGLED_NOTHROW "RKSt9nothrow_t"

/* (our name, the linker's name) */
#define EACH_ENTRY_POINT(X)                                                                        \
    X(ENTRY_MALLOC, "malloc")                                                                      \
    X(ENTRY_CALLOC, "calloc")                                                                      \
    X(ENTRY_REALLOC, "realloc")                                                                    \
    X(ENTRY_FIRST_REALLOC, "realloc(NULL)") /* which Valgrind shows as malloc */                   \
    X(ENTRY_REALLOCARRAY, "reallocarray")                                                          \
    X(ENTRY_POSIX_MEMALIGN, "posix_memalign")                                                      \
    X(ENTRY_ALIGNED_ALLOC, "aligned_alloc")                                                        \
    X(ENTRY_MEMALIGN, "memalign")                                                                  \
    X(ENTRY_VALLOC, "valloc")                                                                      \
    X(ENTRY_PVALLOC, "pvalloc")                                                                    \
    X(ENTRY_MALLOCX, "mallocx")                                                                    \
    X(ENTRY_RALLOCX, "rallocx")                                                                    \
    X(ENTRY_XALLOCX, "xallocx")                                                                    \
    X(ENTRY_NEW, "_Znwm")                                                                          \
    X(ENTRY_NEW_ARRAY, "_Znam")                                                                    \
    X(ENTRY_NEW_NOTHROW, "_Znwm" MANGLED_NOTHROW)                                                  \
    X(ENTRY_NEW_ARRAY_NOTHROW, "_Znam" MANGLED_NOTHROW)                                            \
    X(ENTRY_NEW_ALIGNED, "_Znwm" MANGLED_ALIGN)                                                    \
    X(ENTRY_NEW_ARRAY_ALIGNED, "_Znam" MANGLED_ALIGN)                                              \
    X(ENTRY_NEW_ALIGNED_NOTHROW, "_Znwm" MANGLED_ALIGN MANGLED_NOTHROW)                            \
    X(ENTRY_NEW_ARRAY_ALIGNED_NOTHROW, "_Znam" MANGLED_ALIGN MANGLED_NOTHROW)

#define AS_ENUMERATOR(name, symbol) name,
enum entry_point { ENTRY_NONE, EACH_ENTRY_POINT(AS_ENUMERATOR) ENTRY_POINTS };
#undef AS_ENUMERATOR

/* NULL for ENTRY_NONE, and for a number that is none. */
static inline const char *entry_point_symbol(unsigned entry) {
#define AS_ELEMENT(name, symbol) [name] = (symbol),
    static const char *const symbols[ENTRY_POINTS] = {EACH_ENTRY_POINT(AS_ELEMENT)};
#undef AS_ELEMENT
    return entry < ENTRY_POINTS ? symbols[entry] : 0;
}

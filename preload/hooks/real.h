/* real.h: the functions that the hooks stand in front of. */
#pragma once
#include "preload/code_range.h"
#include "protocol/compiler.h"

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct allocator {
    void *(*malloc)(size_t);
    void (*free)(void *);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
};

/* Callable at any time: the first call starts the shim. */
extern HIDDEN struct allocator real;

struct real_facts {
    struct code_range own, loader, allocator;
    bool allocator_is_libc;        /* the next malloc is libc's */
    bool all_are_libcs;            /* every next function of `struct allocator` is libc's */
    bool is_starting;              /* preloaded, and the program has no second thread yet */
    bool needs_redirect;           /* we were loaded late, so no call reaches us by itself */
    const char *overriding_module; /* has a malloc that comes before ours */
    const void *overriding_malloc;
    void *(*overriding_realloc)(void *, size_t);
};
extern HIDDEN struct real_facts real_facts;

/* Whether libc comes before us in the search order. */
bool real_comes_first(void);
/* Fills in the facts about the allocator, without allocating. */
void real_locate_allocator(void);
/* Must come before the first lookup, and real_resolve after it. */
void real_begin_resolving(void);
void real_resolve(void);
/* Puts malloc and free under a reentry guard too. Until then they are taken to call no hook, which
 * saves time. */
void real_guard_every_call(void);
/* The definition that the program would use without us, or NULL. Not for use inside a hook, where
 * the loader's lock could deadlock. */
void *real_lookup(const char *name);
/* The next definition of a function of `struct allocator`; NULL for any other name. */
void *real_allocator_function(const char *name);
/* The module, ahead of ours, that defines `name`; or NULL. */
const char *real_overrider_of(const char *name);
struct code_range real_range_of(const void *address);

/* Each set of hooks finds its own next functions. */
void hooks_cxx_resolve(void);
void hooks_jemalloc_resolve(void);
void hooks_mappings_resolve(void);
void hooks_threads_resolve(void);
/* The function that the mapping hook of this name calls; NULL for any other name. */
void *hooks_mappings_function(const char *name);

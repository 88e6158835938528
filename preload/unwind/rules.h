/* rules.h: how to get from a frame to its caller, in a few bits for each return address. The cache
 * is shared by all threads and takes no lock. What those bits mean depends on the processor. */
#pragma once
#include "preload/unwind/cfi.h"
#include "protocol/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* The low bits are the kind. The kinds below RULE_END are the processor's own. */
typedef uint32_t rule_t;
enum {
    RULE_KIND_BITS = 4,
    RULE_BITS = 29, /* in the cache; a rule for a very large frame has further ones */
};
enum {
    RULE_END = 8,   /* the outermost frame */
    RULE_UNKNOWN,   /* no unwind table, or one that needs more than we track */
    RULE_COROUTINE, /* the outermost frame that can be trusted: see coroutines.h */
    RULE_WILD,      /* the address is in a module's data, so this is no frame at all */
};

static INLINE unsigned rule_kind(rule_t rule) {
    return rule & ((1 << RULE_KIND_BITS) - 1);
}

/* A set-associative cache by return address. An entry is `pc >> RULE_SET_BITS` above the rule's
 * bits; with the set's number that identifies the address. The array is ordered by way and then by
 * set, so the first ways, which take most hits, lie close together. */
enum { RULE_SET_BITS = 13, RULE_SETS = 1 << RULE_SET_BITS, RULE_WAYS = 8 };
extern HIDDEN _Atomic uint64_t rule_cache[RULE_WAYS][RULE_SETS];

static INLINE unsigned rule_set_of(uintptr_t pc) {
    return (pc ^ pc >> RULE_SET_BITS) % RULE_SETS;
}

void rules_start(void);
void rules_forget(void);
rule_t rule_find_slowly(uintptr_t pc);
/* Whether code for which there is no rule was made by a JIT, and so may keep frame pointers. */
bool rule_is_for_jit(uintptr_t pc);
/* Leaves the cache alone. */
rule_t rule_read(uintptr_t pc);

/* `pc` must be past the first pages, or an empty entry would match it. */
static INLINE rule_t rule_find(uintptr_t pc) {
    /* Relaxed: an entry is complete in itself. */
    uint64_t entry = atomic_load_explicit(&rule_cache[0][rule_set_of(pc)], memory_order_relaxed);
    if (LIKELY(entry >> RULE_BITS == pc >> RULE_SET_BITS))
        return entry & ((1U << RULE_BITS) - 1);
    return rule_find_slowly(pc);
}

/* These depend on the processor. `pc` is a return address, in a module's code. */

/* The one that makecontext has planted. */
uintptr_t rule_return_of_context(const ucontext_t *context);
/* For the way back from a signal handler, whatever its table says; else RULE_UNKNOWN. */
rule_t rule_of_signal_return(uintptr_t pc);
rule_t rule_of_frame(const struct cfi_frame *frame);
/* For code that has no unwind table. */
rule_t rule_guess(uintptr_t pc, uintptr_t sp);

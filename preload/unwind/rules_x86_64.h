/* rules_x86_64.h: how to get from a frame to its caller, in a few bits for each return address.
 * The cache is shared by all threads and takes no lock. */
#pragma once
#include "protocol/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The CFA is the caller's stack pointer; the return address is just below it. */
enum rule_kind {
    RULE_SP,        /* CFA = rsp + offset */
    RULE_BP,        /* CFA = rbp + offset */
    RULE_REALIGNED, /* CFA = *(rbp - offset), and the caller's rbp is at *rbp */
    RULE_SIGNAL,    /* a ucontext_t at rsp holds the caller's registers */
    RULE_END,       /* the outermost frame */
    RULE_UNKNOWN,   /* no unwind table, or one that needs more than we track */
    RULE_COROUTINE, /* the outermost frame that can be trusted: see coroutines.h */
    RULE_WILD,      /* the address is in a module's data, so this is no frame at all */
};

/* From the low bits up: the kind, where rbp was saved, and the offset in words. */
typedef uint32_t rule_t;
enum {
    RULE_KIND_BITS = 3,
    RULE_BP_BITS = 8,
    RULE_BITS = 29, /* in the cache; a rule for a frame of 2 MiB or more has further ones */
    RULE_OFFSET_LIMIT = 8 << (32 - RULE_KIND_BITS - RULE_BP_BITS),
    BP_KEPT = 0, /* else it is this many words below the CFA */
    BP_LOST = (1 << RULE_BP_BITS) - 1,
};

static inline rule_t rule_make(enum rule_kind kind, uint32_t bp_words, uint32_t offset) {
    return kind | bp_words << RULE_KIND_BITS | offset / 8 << (RULE_KIND_BITS + RULE_BP_BITS);
}

static INLINE enum rule_kind rule_kind(rule_t rule) {
    return rule & ((1 << RULE_KIND_BITS) - 1);
}

static INLINE uintptr_t rule_bp_words(rule_t rule) {
    return rule >> RULE_KIND_BITS & BP_LOST;
}

static INLINE uintptr_t rule_offset(rule_t rule) {
    return (uintptr_t)(rule >> (RULE_KIND_BITS + RULE_BP_BITS)) * 8;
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

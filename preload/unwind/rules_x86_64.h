/* rules_x86_64.h: the bits of a rule. */
#pragma once
#include "preload/unwind/rules.h"

/* The CFA is the caller's stack pointer; the return address is just below it. */
enum {
    RULE_SP,        /* CFA = rsp + offset */
    RULE_BP,        /* CFA = rbp + offset */
    RULE_REALIGNED, /* CFA = *(rbp - offset), and the caller's rbp is at *rbp */
    RULE_SIGNAL,    /* a ucontext_t at rsp holds the caller's registers */
};

/* From the low bits up: the kind, where rbp was saved, and the offset in words. */
enum {
    RULE_BP_BITS = 7,
    RULE_OFFSET_LIMIT = 8 << (32 - RULE_KIND_BITS - RULE_BP_BITS),
    BP_KEPT = 0, /* else it is this many words below the CFA */
    BP_LOST = (1 << RULE_BP_BITS) - 1,
};

static inline rule_t rule_make(unsigned kind, uint32_t bp_words, uint32_t offset) {
    return kind | bp_words << RULE_KIND_BITS | offset / 8 << (RULE_KIND_BITS + RULE_BP_BITS);
}

static INLINE uintptr_t rule_bp_words(rule_t rule) {
    return rule >> RULE_KIND_BITS & BP_LOST;
}

static INLINE uintptr_t rule_offset(rule_t rule) {
    return (uintptr_t)(rule >> (RULE_KIND_BITS + RULE_BP_BITS)) * 8;
}

/* rules_aarch64.h: the bits of a rule. */
#pragma once
#include "preload/unwind/rules.h"

/* The CFA is the caller's stack pointer. A function that calls another saves its return address
 * somewhere in its frame, mostly just above the caller's x29. */
enum {
    RULE_SP,     /* CFA = sp + offset */
    RULE_BP,     /* CFA = x29 + offset */
    RULE_RECORD, /* x29 points to the caller's x29 and the return address; the CFA is not known */
    RULE_SIGNAL, /* a signal frame at sp holds the caller's registers */
    RULE_LINK,   /* CFA = sp + offset, and the return address is still in x30 */
};

/* From the low bits up: the kind; what became of x29; where the return address is; and the offset,
 * in units of 16 bytes. gcc saves it near the start of a frame, and clang near the end. */
enum {
    RULE_SAVES_BP = 1 << RULE_KIND_BITS, /* just below the return address */
    RULE_LOSES_BP = RULE_SAVES_BP << 1,
    RULE_SLOT_IS_BELOW_CFA = RULE_LOSES_BP << 1, /* else it is above the register */
    RULE_SLOT_SHIFT = RULE_KIND_BITS + 3,        /* of that distance, in words */
    RULE_SLOT_LIMIT = 1 << 7,
    RULE_OFFSET_SHIFT = RULE_SLOT_SHIFT + 7,
    RULE_OFFSET_LIMIT = 16 << (32 - RULE_OFFSET_SHIFT),
};

static INLINE uintptr_t rule_offset(rule_t rule) {
    return (uintptr_t)(rule >> RULE_OFFSET_SHIFT) * 16;
}

/* Where the return address is, given the CFA. */
static INLINE uintptr_t rule_return_slot(rule_t rule, uintptr_t cfa) {
    uintptr_t distance = (uintptr_t)(rule >> RULE_SLOT_SHIFT) % RULE_SLOT_LIMIT * 8;
    if (rule & RULE_SLOT_IS_BELOW_CFA)
        return cfa - distance;
    return cfa - rule_offset(rule) + distance;
}

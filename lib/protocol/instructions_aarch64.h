/* instructions_aarch64.h: the instructions that depend on where they stand. The collector writes
 * them into a patch, and the shim moves them. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { ADRP_PAGE_BITS = 12, ADRP_BITS = 21, JUMP_BITS = 26 };

static inline int64_t signed_field(uint32_t instruction, unsigned lowest, unsigned bits) {
    return (int64_t)((uint64_t)instruction << (64 - lowest - bits)) >> (64 - bits);
}

static inline bool fits_field(int64_t value, unsigned bits) {
    return signed_field((uint32_t)value, 0, bits) == value;
}

/* In bytes, of a `b` or a `bl`. */
static inline int64_t jump_distance(uint32_t instruction) {
    return signed_field(instruction, 0, JUMP_BITS) * 4;
}

/* A `b`. False if it does not reach. */
static inline bool make_jump(uint32_t *instruction, int64_t distance) {
    *instruction = 0x14000000 | ((uint32_t)(distance / 4) & ((1U << JUMP_BITS) - 1));
    return fits_field(distance / 4, JUMP_BITS);
}

static inline bool is_adrp(uint32_t instruction) {
    return (instruction & 0x9f000000) == 0x90000000;
}

/* The two lowest bits of the distance stand apart from the others. */
static inline int64_t adrp_pages(uint32_t instruction) {
    return signed_field(instruction, 5, ADRP_BITS - 2) * 4 + (instruction >> 29 & 3);
}

static inline bool set_adrp_pages(uint32_t *instruction, int64_t pages) {
    uint32_t bits = (uint32_t)pages & ((1U << ADRP_BITS) - 1);
    *instruction = (*instruction & 0x9f00001f) | (bits & 3) << 29 | bits >> 2 << 5;
    return fits_field(pages, ADRP_BITS);
}

enum { CONDITION_FIELD = 5 }; /* where a conditional branch has its distance */

static inline bool is_jump(uint32_t instruction) {
    return (instruction & 0xfc000000) == 0x14000000;
}

static inline bool is_call(uint32_t instruction) {
    return (instruction & 0xfc000000) == 0x94000000;
}

/* The width of its distance, if it is a conditional branch; else 0. */
static inline unsigned conditional_bits(uint32_t instruction) {
    bool tests_flags = (instruction & 0xff000000) == 0x54000000;
    bool tests_zero = (instruction & 0x7e000000) == 0x34000000;
    bool tests_bit = (instruction & 0x7e000000) == 0x36000000;
    if (tests_flags || tests_zero)
        return 19;
    return tests_bit ? 14 : 0;
}

/* In bytes; 0 unless it is a direct branch other than a call. */
static inline int64_t branch_distance(uint32_t instruction) {
    if (is_jump(instruction))
        return jump_distance(instruction);
    unsigned bits = conditional_bits(instruction);
    return bits ? signed_field(instruction, CONDITION_FIELD, bits) * 4 : 0;
}

/* A `blr`, or one of its forms that authenticate. */
static inline bool is_indirect_call(uint32_t instruction) {
    return (instruction & 0xfefff000) == 0xd63f0000;
}

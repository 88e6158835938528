/* decoder_x86_64.h: divides an instruction into its parts. The shim needs that, and links no
 * library.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TWO_BYTES = 0x100, VECTOR_OPCODE = 0x200, NO_REGISTER = 0xff };

struct instruction {
    unsigned bytes;  /* 0 if it is not known, or cut short */
    unsigned opcode; /* with TWO_BYTES if it comes after 0f */
    bool has_modrm, has_index;
    bool is_of_memory;    /* `operand` is the base of an address */
    uint8_t reg, operand; /* registers' numbers. `reg` may be a part of the opcode */
    int32_t displacement, immediate;
};

struct instruction instruction_decode(const uint8_t *code, size_t size);

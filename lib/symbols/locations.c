#include "symbols/locations.h"

#include "symbols/symbol_table.h"

#include <dwarf.h>

static bool is_indexed(const Dwarf_Op *op) {
    return op->atom == DW_OP_addrx || op->atom == DW_OP_constx ||
           op->atom == DW_OP_GNU_addr_index || op->atom == DW_OP_GNU_const_index;
}

static uint64_t operand_of(Dwarf_Attribute *location, const Dwarf_Op *op) {
    Dwarf_Attribute entry;
    Dwarf_Word value = op->number;
    if (is_indexed(op) && !dwarf_getlocation_attr(location, op, &entry) &&
        dwarf_formaddr(&entry, &value))
        dwarf_formudata(&entry, &value);
    return value;
}

static bool read_piece(Dwarf_Attribute *location, const Dwarf_Op *op, size_t count,
                       struct piece *piece) {
    if (count == 2 &&
        (op[1].atom == DW_OP_form_tls_address || op[1].atom == DW_OP_GNU_push_tls_address)) {
        *piece = (struct piece){.kind = PIECE_AT_ADDRESS,

                                .value = THREAD_LOCAL_BASE + operand_of(location, op)};
        return true;
    }
    if (count != 1)
        return false;
    if (op->atom == DW_OP_addr || is_indexed(op))
        *piece = (struct piece){.kind = PIECE_AT_ADDRESS, .value = operand_of(location, op)};
    else if (op->atom == DW_OP_fbreg || op->atom == DW_OP_call_frame_cfa)
        *piece = (struct piece){.kind = PIECE_IN_FRAME,
                                .value = op->atom == DW_OP_fbreg ? op->number : 0};
    else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        *piece = (struct piece){
            .kind = PIECE_BY_REGISTER, .reg = op->atom - DW_OP_breg0, .value = op->number};
    else if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
        *piece = (struct piece){.kind = PIECE_IN_REGISTER, .reg = op->atom - DW_OP_reg0};
    else
        return false;
    return true;
}

size_t location_pieces(Dwarf_Attribute *location, uint64_t pc, struct piece pieces[PIECE_LIMIT]) {
    Dwarf_Op *ops;
    size_t length, count = 0;
    if (dwarf_getlocation_addr(location, pc, &ops, &length, 1) != 1)
        return 0;
    uint64_t start = 0;
    for (size_t first = 0, end = 0; first < length && count < PIECE_LIMIT; first = ++end) {
        while (end < length && ops[end].atom != DW_OP_piece && ops[end].atom != DW_OP_bit_piece)
            end++;
        if (end < length && ops[end].atom == DW_OP_bit_piece)
            break;
        uint64_t size = end < length ? ops[end].number : 0;
        if (read_piece(location, ops + first, end - first, &pieces[count])) {
            pieces[count].start = start;
            pieces[count++].size = size;
        }
        start += size;
    }
    return count;
}

#include "symbols/line_table.h"

#include <dwarf.h>

struct header {
    unsigned instruction_bytes, line_range, opcode_base;
    int line_base;
    const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
};

/* Little-endian, as on every processor that we run on. */
static uint64_t take_fixed(struct cursor *in, size_t bytes) {
    uint64_t value = 0;
    if (bytes > sizeof value || bytes > (size_t)(in->end - in->at))
        return cursor_fail(in);
    for (size_t i = 0; i < bytes; i++)
        value |= (uint64_t)*in->at++ << 8 * i;
    return value;
}

static uint64_t take_signed(struct cursor *in) {
    const uint8_t *start = in->at;
    uint64_t value = cursor_varint(in);
    uint64_t bits = 7 * (uint64_t)(in->at - start);
    bool is_negative = !in->failed && bits < 64 && value >> (bits - 1);
    if (is_negative)
        value |= UINT64_MAX << bits;
    return value;
}

static struct cursor take_part(struct cursor *in, uint64_t bytes) {
    if (bytes > (size_t)(in->end - in->at))
        bytes = cursor_fail(in);
    struct cursor part = cursor_over(in->at, bytes);
    in->at = part.end;
    return part;
}

/* Leaves `in` over the unit's opcodes. The tables of folders and files are libdw's to read. */
static bool read_header(struct cursor *in, struct header *header) {
    uint64_t length = take_fixed(in, 4);
    size_t offset_bytes = 4;
    if (length == UINT32_MAX) { /* the mark of 64-bit DWARF */
        offset_bytes = 8;
        length = take_fixed(in, offset_bytes);
    }
    *in = take_part(in, length);
    uint64_t version = take_fixed(in, 2);
    if (version >= 5)
        take_part(in, 2); /* the sizes of an address and a segment selector */
    struct cursor fields = take_part(in, take_fixed(in, offset_bytes));
    header->instruction_bytes = (unsigned)take_fixed(&fields, 1);
    take_part(&fields, version >= 4 ? 2 : 1); /* operations in an instruction; is_stmt */
    header->line_base = (int)(take_fixed(&fields, 1) ^ 0x80) - 0x80;
    header->line_range = (unsigned)take_fixed(&fields, 1);
    header->opcode_base = (unsigned)take_fixed(&fields, 1);
    header->operand_counts = take_part(&fields, header->opcode_base - 1).at;
    return !fields.failed && header->line_range && version >= 2 && version <= 5;
}

static bool run_extended(struct cursor *in, struct line_row *row, uint64_t *base) {
    struct cursor operation = take_part(in, cursor_varint(in));
    uint64_t opcode = take_fixed(&operation, 1);
    if (opcode == DW_LNE_set_address)
        *base = row->address = take_fixed(&operation, (size_t)(operation.end - operation.at));
    row->ends_sequence = opcode == DW_LNE_end_sequence;
    return row->ends_sequence;
}

/* Runs one opcode. True if that makes `row` a row of the table. `base` is the address that was set
 * last, which is the one that the linker filled in. */
static bool run(struct cursor *in, const struct header *header, struct line_row *row,
                uint64_t *base) {
    unsigned opcode = (unsigned)take_fixed(in, 1);
    unsigned special = opcode - header->opcode_base;
    if (opcode >= header->opcode_base) {
        row->address += (uint64_t)(special / header->line_range) * header->instruction_bytes;
        row->line += (uint32_t)header->line_base + special % header->line_range;
        return true;
    }
    switch (opcode) {
    case 0:
        return run_extended(in, row, base);
    case DW_LNS_advance_pc:
        row->address += cursor_varint(in) * header->instruction_bytes;
        break;
    case DW_LNS_const_add_pc:
        row->address += (uint64_t)((255 - header->opcode_base) / header->line_range) *
                        header->instruction_bytes;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += take_fixed(in, 2);
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)take_signed(in);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)cursor_varint(in);
        break;
    default:
        for (unsigned left = header->operand_counts[opcode - 1]; left; left--)
            cursor_varint(in);
    }
    return opcode == DW_LNS_copy;
}

/* Where one sequence ends and the next starts, the end comes first. */
static int by_address(const void *left, const void *right) {
    const struct line_row *a = left, *b = right;
    if (a->address != b->address)
        return ORDER(a->address, b->address);
    if (a->ends_sequence != b->ends_sequence)
        return ORDER(b->ends_sequence, a->ends_sequence);
    return ORDER(a->order, b->order);
}

/* Linkers give discarded code the address 0, or the highest ones. */
static bool is_discarded(uint64_t start) {
    return !start || start >= UINT64_MAX - 1;
}

struct line_table line_table_read(struct cursor program) {
    static const struct line_row fresh = {.file = 1, .line = 1};
    struct line_table table = {0};
    struct header header;
    struct line_row row = fresh;
    uint64_t base = 0;
    size_t whole = 0; /* the rows of the sequences that have ended */

    for (bool ok = read_header(&program, &header); ok && program.at < program.end;) {
        if (!run(&program, &header, &row, &base) || program.failed)
            continue;
        /* A row at the very end of its sequence covers nothing. */
        while (row.ends_sequence && table.count > whole &&
               table.items[table.count - 1].address == row.address)
            table.count--;
        row.order = (uint32_t)table.count;
        if (!is_discarded(base))
            VEC_PUSH(table, row);
        if (row.ends_sequence) {
            whole = table.count;
            row = fresh;
            base = 0;
        }
    }
    table.count = whole;
    VEC_SORT(table, by_address);
    return table;
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address) {
    const struct line_row *row = table->items;
    for (size_t left = table->count; left > 1; left -= left / 2)
        row += row[left / 2].address <= address ? left / 2 : 0;
    return table->count && row->address <= address && !row->ends_sequence ? row : NULL;
}

/* Reads .eh_frame as far as a rule needs: the CFA, rbp, and whether there is a return address. */
#include "preload/rules_x86_64.h"

#include <dwarf.h>
#include <stdbool.h>
#include <string.h>

enum { COLUMN_BP = 6, COLUMN_SP = 7, COLUMN_RETURN = 16, REMEMBERED_ROWS = 8 };

struct place {
    enum { SAME, UNDEFINED, AT_CFA_OFFSET, AT_BP, ELSEWHERE } how;
    int32_t offset;
};

struct row {
    enum { CFA_FROM_COLUMN, CFA_LOADED_FROM_BP, CFA_ELSEWHERE } how;
    uint32_t column;
    int64_t offset;
    struct place bp, ret;
};

struct program {
    const uint8_t *at;
    uint64_t code_factor;
    int64_t data_factor;
    uint8_t pointer_encoding;
    bool has_extra_data, is_signal_frame;
    uintptr_t location;
    struct row row, initial;
};

static uint64_t take(const uint8_t **at, size_t bytes) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value |= (uint64_t) * (*at)++ << 8 * i;
    return value;
}

static uint64_t take_leb(const uint8_t **at, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *(*at)++;
        value |= shift < 64 ? (uint64_t)(byte & 127) << shift : 0;
        shift += 7;
    } while (byte & 128);
    return is_signed && shift < 64 && byte & 64 ? value | ~0ULL << shift : value;
}

static uint64_t take_unsigned(const uint8_t **at) {
    return take_leb(at, false);
}

static int64_t take_signed(const uint8_t **at) {
    return (int64_t)take_leb(at, true);
}

static uintptr_t take_pointer(const uint8_t **at, uint8_t encoding) {
    uintptr_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? (uintptr_t)*at : 0;
    switch (encoding & 0x0f) {
    case DW_EH_PE_uleb128:
        return base + take_unsigned(at);
    case DW_EH_PE_sleb128:
        return base + (uintptr_t)take_signed(at);
    case DW_EH_PE_udata2:
        return base + take(at, 2);
    case DW_EH_PE_sdata2:
        return base + (uintptr_t)(int16_t)take(at, 2);
    case DW_EH_PE_udata4:
        return base + take(at, 4);
    case DW_EH_PE_sdata4:
        return base + (uintptr_t)(int32_t)take(at, 4);
    default:
        return base + take(at, 8);
    }
}

static const uint8_t *find_fde(const uint8_t *header, uintptr_t address) {
    if (!header || header[0] != 1 || header[2] == DW_EH_PE_omit ||
        header[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return NULL;
    const uint8_t *at = header + 4;
    take_pointer(&at, header[1]);
    size_t low = 0, high = take_pointer(&at, header[2]);
    const struct { int32_t start, fde; } *table = (const void *)at;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)(header + table[middle].start) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? header + table[low - 1].fde : NULL;
}

/* Leaves `program->at` on the CIE's instructions. */
static bool read_cie(struct program *program, const uint8_t *cie) {
    const uint8_t *at = cie + 8;
    uint8_t version = *at++;
    const char *letters = (const char *)at;
    at += strlen(letters) + 1;
    program->code_factor = take_unsigned(&at);
    program->data_factor = take_signed(&at);
    if ((version == 1 ? *at++ : take_unsigned(&at)) != COLUMN_RETURN)
        return false;
    program->at = at;
    program->has_extra_data = *letters == 'z';
    if (!program->has_extra_data)
        return !*letters;
    uint64_t extra_bytes = take_unsigned(&at);
    program->at = at + extra_bytes;
    while (*++letters) {
        if (*letters == 'R') {
            program->pointer_encoding = *at++;
        } else if (*letters == 'P') {
            uint8_t encoding = *at++;
            take_pointer(&at, encoding);
        } else if (*letters == 'L') {
            at++;
        } else if (*letters == 'S') {
            program->is_signal_frame = true;
        }
    }
    return true;
}

static void set_place(struct program *program, uint64_t column, int how, int64_t offset) {
    if (column == COLUMN_BP)
        program->row.bp = (struct place){how, (int32_t)offset};
    else if (column == COLUMN_RETURN)
        program->row.ret = (struct place){how, (int32_t)offset};
}

static void restore_place(struct program *program, uint64_t column) {
    struct place first = column == COLUMN_BP ? program->initial.bp : program->initial.ret;
    set_place(program, column, first.how, first.offset);
}

/* Skips an expression. True if it is rbp plus `*offset`, then loaded from if `loads`. */
static bool take_bp_expression(const uint8_t **at, bool loads, int64_t *offset) {
    uint64_t bytes = take_unsigned(at);
    const uint8_t *op = *at;
    *at += bytes;
    if (bytes < 2 || *op++ != DW_OP_breg6)
        return false;
    *offset = take_signed(&op);
    return op + loads == *at && (!loads || *op == DW_OP_deref);
}

static bool run_column_op(struct program *program, uint8_t op) {
    const uint8_t **at = &program->at;
    uint64_t column = take_unsigned(at);
    int64_t offset = 0;
    switch (op) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        offset = (int64_t)take_leb(at, op == DW_CFA_offset_extended_sf);
        set_place(program, column, AT_CFA_OFFSET, offset * program->data_factor);
        return true;
    case DW_CFA_restore_extended:
        restore_place(program, column);
        return true;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        set_place(program, column, op == DW_CFA_undefined ? UNDEFINED : SAME, 0);
        return true;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        take_unsigned(at);
        set_place(program, column, ELSEWHERE, 0);
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression: {
        bool at_bp = take_bp_expression(at, false, &offset) && !offset && op == DW_CFA_expression;
        set_place(program, column, at_bp ? AT_BP : ELSEWHERE, 0);
        return true;
    }
    default:
        return false;
    }
}

static bool run_op(struct program *program, uint8_t op) {
    const uint8_t **at = &program->at;
    struct row *row = &program->row;
    if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register) {
        row->how = CFA_FROM_COLUMN;
        row->column = (uint32_t)take_unsigned(at);
    }
    switch (op) {
    case DW_CFA_nop:
    case DW_CFA_def_cfa_register:
        return true;
    case DW_CFA_set_loc:
        program->location = take_pointer(at, program->pointer_encoding);
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        program->location += take(at, 1U << (op - DW_CFA_advance_loc1)) * program->code_factor;
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_offset:
        row->offset = (int64_t)take_unsigned(at);
        return true;
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_offset_sf:
        row->offset = take_signed(at) * program->data_factor;
        return true;
    case DW_CFA_def_cfa_expression:
        row->how = take_bp_expression(at, true, &row->offset) ? CFA_LOADED_FROM_BP : CFA_ELSEWHERE;
        return true;
    case DW_CFA_GNU_args_size:
        take_unsigned(at);
        return true;
    default:
        return run_column_op(program, op);
    }
}

static bool run(struct program *program, const uint8_t *end, uintptr_t address) {
    struct row remembered[REMEMBERED_ROWS];
    unsigned depth = 0;
    while (program->at < end && program->location <= address) {
        uint8_t op = *program->at++, operand = op & 0x3f;
        if (op - operand == DW_CFA_advance_loc)
            program->location += operand * program->code_factor;
        else if (op - operand == DW_CFA_offset)
            set_place(program, operand, AT_CFA_OFFSET,
                      (int64_t)take_unsigned(&program->at) * program->data_factor);
        else if (op - operand == DW_CFA_restore)
            restore_place(program, operand);
        else if (op == DW_CFA_remember_state && depth < REMEMBERED_ROWS)
            remembered[depth++] = program->row;
        else if (op == DW_CFA_restore_state && depth)
            program->row = remembered[--depth];
        else if (!run_op(program, op))
            return false;
    }
    return true;
}

static rule_t reduce(const struct row *row) {
    if (row->ret.how == UNDEFINED)
        return RULE_END;
    int64_t offset = row->how == CFA_LOADED_FROM_BP ? -row->offset : row->offset;
    if (row->ret.how != AT_CFA_OFFSET || row->ret.offset != -8 || offset <= 0 || offset % 8 ||
        offset >= RULE_OFFSET_LIMIT)
        return RULE_UNKNOWN;
    if (row->how == CFA_LOADED_FROM_BP && row->bp.how == AT_BP)
        return rule_make(RULE_REALIGNED, BP_LOST, (uint32_t)offset);
    if (row->how != CFA_FROM_COLUMN || (row->column != COLUMN_SP && row->column != COLUMN_BP))
        return RULE_UNKNOWN;
    uint32_t bp_words = row->bp.how == SAME ? BP_KEPT : BP_LOST;
    if (row->bp.how == AT_CFA_OFFSET && row->bp.offset < 0 && row->bp.offset % 8 == 0 &&
        row->bp.offset > -8 * BP_LOST)
        bp_words = (uint32_t)(-row->bp.offset / 8);
    return rule_make(row->column == COLUMN_SP ? RULE_SP : RULE_BP, bp_words, (uint32_t)offset);
}

static const uint8_t *end_of(const uint8_t *entry) {
    uint64_t bytes = take(&entry, 4);
    return bytes == UINT32_MAX ? NULL : entry + bytes; /* no linker writes the 64-bit form */
}

static bool ends_with_call(const uint8_t *end, size_t room) {
    enum { DIRECT = 0xe8, INDIRECT = 0xff, LONGEST = 7 };
    for (size_t length = 2; length <= LONGEST && length <= room; length++) {
        const uint8_t *at = end - length;
        unsigned mode = at[1] >> 6, base = at[1] & 7;
        size_t has_index = mode != 3 && base == 4,
               displacement =
                   mode == 1                                                                   ? 1
                   : mode == 2 || (!mode && (has_index && length > 2 ? at[2] & 7 : base) == 5) ? 4
                                                                                               : 0;
        if ((at[0] == DIRECT && length == 5) ||
            (at[0] == INDIRECT && (at[1] >> 3 & 7) == 2 && length == 2 + has_index + displacement))
            return true;
    }
    return false;
}

rule_t cfi_rule_at(const uint8_t *eh_frame_hdr, uintptr_t address) {
    const uint8_t *fde = find_fde(eh_frame_hdr, address);
    if (!fde || !end_of(fde))
        return RULE_UNKNOWN;
    const uint8_t *at = fde + 4, *cie = fde + 4 - take(&at, 4);
    struct program program = {0};
    if (!end_of(cie) || !read_cie(&program, cie))
        return RULE_UNKNOWN;
    uintptr_t start = take_pointer(&at, program.pointer_encoding);
    uintptr_t length = take_pointer(&at, program.pointer_encoding & 0x0f);
    if (address - start >= length)
        return RULE_UNKNOWN;
    if (program.is_signal_frame)
        return rule_make(RULE_SIGNAL, BP_LOST, 0);
    /* Coroutine libraries plant the start of a function as a return address. The rule of the one
     * before it would lead off the coroutine's stack. */
    if (address + 1 == start + length && !ends_with_call((const uint8_t *)address + 1, length))
        return RULE_UNKNOWN;
    uint64_t extra_bytes = program.has_extra_data ? take_unsigned(&at) : 0;
    if (!run(&program, end_of(cie), address))
        return RULE_UNKNOWN;
    program.initial = program.row;
    program.location = start;
    program.at = at + extra_bytes;
    return run(&program, end_of(fde), address) ? reduce(&program.row) : RULE_UNKNOWN;
}

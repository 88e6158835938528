/* .eh_frame_hdr has a table of functions, sorted by address. Each leads to an FDE, which holds a
 * small program and points to a CIE, which holds the first instructions of many such programs.
 * Running both up to an address gives that address's row: where the caller's registers are. */
#include "preload/unwind/cfi.h"

#include <dwarf.h>
#include <string.h>

enum { REMEMBERED_ROWS = 8 };
/* The parts of a pointer's encoding: how it is written, and what it is relative to. */
enum { ENCODING_FORMAT = 0x0f, ENCODING_BASE = 0x70 };

struct program {
    struct cfi_columns columns;
    const uint8_t *at;
    uint64_t code_factor;
    int64_t data_factor;
    uint8_t pointer_encoding;
    bool has_extra_data, is_signal_frame;
    uintptr_t location;
    struct cfi_row row, initial;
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
        if (shift < 64)
            value |= (uint64_t)(byte & 127) << shift;
        shift += 7;
    } while (byte & 128);
    if (is_signed && shift < 64 && byte & 64)
        value |= ~0ULL << shift;
    return value;
}

static uint64_t take_unsigned(const uint8_t **at) {
    return take_leb(at, false);
}

static int64_t take_signed(const uint8_t **at) {
    return (int64_t)take_leb(at, true);
}

static uintptr_t take_pointer(const uint8_t **at, uint8_t encoding) {
    uintptr_t base = (encoding & ENCODING_BASE) == DW_EH_PE_pcrel ? (uintptr_t)*at : 0;
    switch (encoding & ENCODING_FORMAT) {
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
    if (header[0] != 1 || header[2] == DW_EH_PE_omit ||
        header[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return NULL;
    const uint8_t *at = header + 4;
    take_pointer(&at, header[1]);
    size_t low = 0;
    size_t high = take_pointer(&at, header[2]);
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
    uint64_t return_column;
    if (version == 1)
        return_column = *at++;
    else
        return_column = take_unsigned(&at);
    if (return_column != program->columns.return_address)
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

static void set_location(struct program *program, uint64_t column, int how, int64_t offset) {
    if (column == program->columns.frame_pointer)
        program->row.frame_pointer = (struct cfi_location){how, (int32_t)offset};
    else if (column == program->columns.return_address)
        program->row.return_address = (struct cfi_location){how, (int32_t)offset};
}

static void restore_location(struct program *program, uint64_t column) {
    if (column == program->columns.frame_pointer)
        program->row.frame_pointer = program->initial.frame_pointer;
    else if (column == program->columns.return_address)
        program->row.return_address = program->initial.return_address;
}

/* Skips an expression. True if it is the frame pointer plus `*offset`, followed by a load
 * exactly if `loads`. Compilers write these for functions that realign the stack. */
static bool take_frame_expression(struct program *program, bool loads, int64_t *offset) {
    const uint8_t **at = &program->at;
    uint64_t bytes = take_unsigned(at);
    const uint8_t *op = *at;
    *at += bytes;
    if (bytes < 2 || *op++ != DW_OP_breg0 + program->columns.frame_pointer)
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
        set_location(program, column, CFI_AT_CFA_OFFSET, offset * program->data_factor);
        return true;
    case DW_CFA_restore_extended:
        restore_location(program, column);
        return true;
    case DW_CFA_undefined:
        set_location(program, column, CFI_UNDEFINED, 0);
        return true;
    case DW_CFA_same_value:
        set_location(program, column, CFI_SAME, 0);
        return true;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        take_unsigned(at);
        set_location(program, column, CFI_ELSEWHERE, 0);
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression: {
        bool is_simple =
            take_frame_expression(program, false, &offset) && !offset && op == DW_CFA_expression;
        set_location(program, column, is_simple ? CFI_AT_FRAME_POINTER : CFI_ELSEWHERE, 0);
        return true;
    }
    default:
        return false;
    }
}

static bool run_op(struct program *program, uint8_t op) {
    const uint8_t **at = &program->at;
    struct cfi_row *row = &program->row;
    if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register) {
        row->how = CFA_FROM_COLUMN;
        row->column = (uint32_t)take_unsigned(at);
    }
    switch (op) {
    case DW_CFA_nop:
    case DW_CFA_def_cfa_register:
    case DW_CFA_AARCH64_negate_ra_state: /* a signature is taken off whether there is one or not */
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
        if (take_frame_expression(program, true, &row->offset))
            row->how = CFA_LOADED_FROM_FRAME_POINTER;
        else
            row->how = CFA_ELSEWHERE;
        return true;
    case DW_CFA_GNU_args_size:
        take_unsigned(at);
        return true;
    default:
        return run_column_op(program, op);
    }
}

static bool run(struct program *program, const uint8_t *end, uintptr_t address) {
    struct cfi_row remembered[REMEMBERED_ROWS];
    unsigned depth = 0;
    while (program->at < end && program->location <= address) {
        uint8_t op = *program->at++;
        uint8_t operand =
            op & 0x3f; /* the three commonest operations carry one in their low bits */
        if (op - operand == DW_CFA_advance_loc)
            program->location += operand * program->code_factor;
        else if (op - operand == DW_CFA_offset)
            set_location(program, operand, CFI_AT_CFA_OFFSET,
                         (int64_t)take_unsigned(&program->at) * program->data_factor);
        else if (op - operand == DW_CFA_restore)
            restore_location(program, operand);
        else if (op == DW_CFA_remember_state && depth < REMEMBERED_ROWS)
            remembered[depth++] = program->row;
        else if (op == DW_CFA_restore_state && depth)
            program->row = remembered[--depth];
        else if (!run_op(program, op))
            return false;
    }
    return true;
}

static const uint8_t *end_of(const uint8_t *entry) {
    uint64_t bytes = take(&entry, 4);
    return bytes == UINT32_MAX ? NULL : entry + bytes; /* no linker writes the 64-bit form */
}

/* The one form of CIE that every module has, from its id on. Its FDEs have relative 32-bit
 * addresses. */
static const uint8_t usual_cie[] = {0, 0, 0, 0, 1, 'z', 'R', 0};
enum { LENGTH_BYTES = 4, SHORTEST_ENTRY_BYTES = 16 };

/* Where the run of entries that starts at `first` ends: each FDE must lead back to a CIE among
 * them. */
static const uint8_t *end_of_entries(const uint8_t *first, const uint8_t *end) {
    const uint8_t *entry = first;
    while (end - entry >= SHORTEST_ENTRY_BYTES) {
        const uint8_t *at = entry;
        uint64_t bytes = take(&at, LENGTH_BYTES) + LENGTH_BYTES, back = take(&at, 4);
        if (bytes < SHORTEST_ENTRY_BYTES || bytes % 4 || bytes > (uint64_t)(end - entry) ||
            back > (uint64_t)(entry - first) + LENGTH_BYTES ||
            (back && memcmp(entry + 2L * LENGTH_BYTES - back, usual_cie, 5) != 0))
            break;
        entry += bytes;
    }
    return entry;
}

struct cfi_tables cfi_find_entries(const uint8_t *start, size_t size) {
    const uint8_t *end = start + size;
    struct cfi_tables longest = {0};
    for (const uint8_t *id = start;
         (id = memmem(id, (size_t)(end - id), usual_cie, sizeof usual_cie)); id++) {
        const uint8_t *first = id - LENGTH_BYTES;
        if (id - start < LENGTH_BYTES || (uintptr_t)id % 4 || first < longest.entries_end)
            continue;
        const uint8_t *last = end_of_entries(first, end);
        if (last - first > longest.entries_end - longest.entries)
            longest = (struct cfi_tables){.entries = first, .entries_end = last};
    }
    return longest;
}

static const uint8_t *search_entries(const struct cfi_tables *tables, uintptr_t address) {
    for (const uint8_t *entry = tables->entries; entry < tables->entries_end;
         entry = end_of(entry)) {
        const uint8_t *at = entry + LENGTH_BYTES;
        if (!take(&at, 4))
            continue;
        uintptr_t start = take_pointer(&at, DW_EH_PE_pcrel | DW_EH_PE_sdata4);
        if (address - start < take(&at, 4))
            return entry;
    }
    return NULL;
}

bool cfi_find(const struct cfi_tables *tables, uintptr_t address, struct cfi_columns columns,
              struct cfi_frame *frame) {
    const uint8_t *fde =
        tables->index ? find_fde(tables->index, address) : search_entries(tables, address);
    if (!fde || !end_of(fde))
        return false;
    const uint8_t *at = fde + 4;
    const uint8_t *cie = fde + 4 - take(&at, 4);
    struct program program = {.columns = columns};
    if (!end_of(cie) || !read_cie(&program, cie))
        return false;
    frame->function_start = take_pointer(&at, program.pointer_encoding);
    frame->function_bytes = take_pointer(&at, program.pointer_encoding & ENCODING_FORMAT);
    frame->is_signal_frame = program.is_signal_frame;
    if (address - frame->function_start >= frame->function_bytes)
        return false;
    if (program.is_signal_frame)
        return true;
    uint64_t extra_bytes = 0;
    if (program.has_extra_data)
        extra_bytes = take_unsigned(&at);
    if (!run(&program, end_of(cie), address))
        return false;
    program.initial = program.row;
    program.location = frame->function_start;
    program.at = at + extra_bytes;
    if (!run(&program, end_of(fde), address))
        return false;
    frame->row = program.row;
    return true;
}

/* The reader of call frame information: on made-up tables against the rows that they were made
 * from, and on libc's tables against libdw. */
#include "preload/unwind/cfi.h"
#include "base/buffer.h"
#include "symbols/elf_file.h"
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>

enum {
    FRAME_POINTER = 6,
    STACK_POINTER = 7,
    RETURN_ADDRESS = 16,
    FUNCTION_AT = 1 << 20,
    FUNCTION_BYTES = 600
};
static const struct cfi_columns columns = {FRAME_POINTER, RETURN_ADDRESS};
static const struct cfi_row at_entry = {
    CFA_FROM_COLUMN, STACK_POINTER, 8, {CFI_SAME}, {CFI_AT_CFA_OFFSET, -8}};

#define ADD_BYTES(out, ...)                                                                        \
    buffer_add(out, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

static void add_word(struct buffer *out, size_t value) {
    buffer_add(out, &(uint32_t){(uint32_t)value}, 4);
}

/* An .eh_frame_hdr, a CIE and one FDE, for a function that lies FUNCTION_AT bytes after them. */
static struct buffer tables_for(const struct buffer *instructions) {
    enum { CIE_AT = 20, CIE_BYTES = 22, FDE_AT = CIE_AT + CIE_BYTES };
    struct buffer out = {0};
    ADD_BYTES(&out, 1, DW_EH_PE_udata4, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4);
    const size_t words[] = {0, 1, FUNCTION_AT, FDE_AT, CIE_BYTES - 4, 0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        add_word(&out, words[i]);
    ADD_BYTES(&out, 1, 'z', 'R', 0, 1, 0x78 /* -8 */, RETURN_ADDRESS, 1,
              DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_CFA_def_cfa, STACK_POINTER, 8,
              DW_CFA_offset | RETURN_ADDRESS, 1);
    add_word(&out, 13 + instructions->count);
    add_word(&out, out.count - CIE_AT);
    add_word(&out, FUNCTION_AT - out.count);
    add_word(&out, FUNCTION_BYTES);
    buffer_add_byte(&out, 0);
    buffer_add(&out, instructions->items, instructions->count);
    return out;
}

struct machine {
    struct cfi_row row, remembered[3];
    size_t depth;
};

/* Appends an instruction that changes the row, and changes the model's row to match. */
static void add_random_change(struct buffer *out, struct machine *machine, uint64_t *seed) {
    struct cfi_row *row = &machine->row;
    uint8_t words = (uint8_t)(1 + random_below(seed, 7));
    uint64_t choice = random_below(seed, 10);
    if (choice == 0) {
        buffer_add_byte(out, DW_CFA_def_cfa_offset);
        buffer_add_varint(out, (uint64_t)(row->offset = 8 * (int64_t)random_below(seed, 5000)));
    } else if (choice == 1) {
        row->how = CFA_FROM_COLUMN;
        row->column = words % 2 ? FRAME_POINTER : STACK_POINTER;
        ADD_BYTES(out, DW_CFA_def_cfa_register, (uint8_t)row->column);
    } else if (choice == 2) {
        ADD_BYTES(out, DW_CFA_def_cfa_expression, 3, DW_OP_breg0 + FRAME_POINTER,
                  (uint8_t)(128 - 8 * words), DW_OP_deref);
        row->how = CFA_LOADED_FROM_FRAME_POINTER;
        row->offset = -8 * words;
    } else if (choice == 3) {
        ADD_BYTES(out, DW_CFA_offset | FRAME_POINTER, words);
        row->frame_pointer = (struct cfi_location){CFI_AT_CFA_OFFSET, -8 * words};
    } else if (choice == 4) {
        ADD_BYTES(out, DW_CFA_expression, FRAME_POINTER, 2, DW_OP_breg0 + FRAME_POINTER, words % 2);
        row->frame_pointer =
            (struct cfi_location){words % 2 ? CFI_ELSEWHERE : CFI_AT_FRAME_POINTER};
    } else if (choice == 5) {
        ADD_BYTES(out, DW_CFA_restore | FRAME_POINTER, DW_CFA_restore_extended, RETURN_ADDRESS);
        row->frame_pointer = at_entry.frame_pointer;
        row->return_address = at_entry.return_address;
    } else if (choice == 6) {
        ADD_BYTES(out, DW_CFA_undefined, RETURN_ADDRESS);
        row->return_address = (struct cfi_location){CFI_UNDEFINED};
    } else if (choice == 7 && machine->depth < COUNT_OF(machine->remembered)) {
        ADD_BYTES(out, DW_CFA_remember_state);
        machine->remembered[machine->depth++] = *row;
    } else if (choice == 8 && machine->depth) {
        ADD_BYTES(out, DW_CFA_restore_state);
        *row = machine->remembered[--machine->depth];
    } else { /* none of these concerns us */
        ADD_BYTES(out, DW_CFA_offset | 3, words, DW_CFA_GNU_args_size, 16, DW_CFA_register, 12, 1,
                  DW_CFA_nop);
    }
}

static bool find_at(const struct buffer *tables, int64_t offset, struct cfi_frame *frame) {
    return cfi_find(&(struct cfi_tables){(uint8_t *)tables->items},
                    (uintptr_t)tables->items + (uintptr_t)(FUNCTION_AT + offset), columns, frame);
}

TEST(each_address_gets_the_row_that_its_instructions_make) {
    for (uint64_t round = 0, seed = 1; round < 100; round++) {
        struct machine machine = {at_entry};
        struct cfi_row expected[FUNCTION_BYTES];
        struct buffer instructions = {0};
        for (size_t at = 0; at < FUNCTION_BYTES;) {
            add_random_change(&instructions, &machine, &seed);
            uint8_t bytes = (uint8_t)random_below(&seed, 20);
            if (bytes % 3)
                ADD_BYTES(&instructions, DW_CFA_advance_loc | bytes);
            else
                ADD_BYTES(&instructions, DW_CFA_advance_loc2, bytes, 0);
            for (; bytes && at < FUNCTION_BYTES; bytes--)
                expected[at++] = machine.row;
        }
        struct buffer tables = tables_for(&instructions);
        struct cfi_frame frame;
        for (int64_t at = 0; at < FUNCTION_BYTES; at++) {
            assert_true(find_at(&tables, at, &frame));
            assert_memory_equal(&frame.row, &expected[at], sizeof frame.row);
        }
        assert_false(find_at(&tables, -1, &frame) || find_at(&tables, FUNCTION_BYTES, &frame));
        VEC_FREE(instructions);
        VEC_FREE(tables);
    }
}

TEST(an_unknown_instruction_fails_only_the_addresses_after_it) {
    struct buffer instructions = {0};
    ADD_BYTES(&instructions, DW_CFA_advance_loc | 10, DW_CFA_high_user, 0);
    struct buffer tables = tables_for(&instructions);
    struct cfi_frame frame;
    assert_true(find_at(&tables, 9, &frame));
    assert_false(find_at(&tables, 10, &frame));
    VEC_FREE(instructions);
    VEC_FREE(tables);
}

static void check_location(Dwarf_Frame *theirs, int column, struct cfi_location ours) {
    Dwarf_Op room[3], *ops;
    size_t count;
    assert_int_equal(dwarf_frame_register(theirs, column, room, &ops, &count), 0);
    bool is_saved =
        count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst;
    assert_int_equal(ours.how == CFI_AT_CFA_OFFSET && ours.offset, is_saved);
    if (is_saved)
        assert_int_equal(ours.offset, (int32_t)ops[1].number);
}

TEST(the_rows_of_libc_agree_with_libdws) {
    struct dl_find_object libc;
    struct elf_file file;
    assert_int_equal(_dl_find_object(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc), 0);
    assert_true(elf_file_open(&file, AT_FDCWD, libc.dlfo_link_map->l_name));
    Elf *elf = elf_file_parse(&file);
    Dwarf_CFI *tables = dwarf_getcfi_elf(elf);
    uint64_t seed = 2, compared = 0,
             bytes = (uintptr_t)libc.dlfo_map_end - libc.dlfo_link_map->l_addr;
    for (int i = 0; i < 30000; i++) {
        uint64_t offset = random_below(&seed, bytes);
        Dwarf_Frame *theirs = NULL;
        struct cfi_frame ours;
        bool is_signal_frame = false, is_covered = !dwarf_cfi_addrframe(tables, offset, &theirs);
        int return_column = is_covered ? dwarf_frame_info(theirs, NULL, NULL, &is_signal_frame) : 0;
        assert_int_equal(
            cfi_find(&(struct cfi_tables){libc.dlfo_eh_frame}, libc.dlfo_link_map->l_addr + offset,
                     (struct cfi_columns){FRAME_POINTER, (uint8_t)return_column}, &ours),
            is_covered);
        Dwarf_Op *ops;
        size_t count;
        if (is_covered && !is_signal_frame && !dwarf_frame_cfa(theirs, &ops, &count)) {
            assert_int_equal(ours.row.how == CFA_FROM_COLUMN,
                             count == 1 && ops->atom == DW_OP_bregx);
            assert_true(count > 1 || (ours.row.column == ops->number &&
                                      ours.row.offset == (int64_t)ops->number2));
            check_location(theirs, FRAME_POINTER, ours.row.frame_pointer);
            check_location(theirs, return_column, ours.row.return_address);
            compared++;
        }
        free(theirs);
    }
    assert_true(compared > 10000);
    dwarf_cfi_end(tables);
    elf_end(elf);
    elf_file_close(&file);
}

RUN_TESTS(cmocka_unit_test(each_address_gets_the_row_that_its_instructions_make),
          cmocka_unit_test(an_unknown_instruction_fails_only_the_addresses_after_it),
          cmocka_unit_test(the_rows_of_libc_agree_with_libdws))

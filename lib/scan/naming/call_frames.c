/* Return addresses and saved frame pointers are pointers, so the pointer map has all of a stack
 * that unwinding needs. */
#include "scan/naming/call_frames.h"

#include "epilogues/epilogues.h"

#include <string.h>

#include <dwarf.h>

enum { FRAME_LIMIT = 1024 };

/* Knows only the few operations that compilers and libc's signal frames use. A register's rule
 * gives the address at which it was saved, unless it says otherwise. */
static uint64_t evaluate(const struct images *images, const struct call_frame *frame,
                         const Dwarf_Op *ops, size_t count, bool is_address) {
    uint64_t value = 0;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        if (op->atom == DW_OP_call_frame_cfa)
            value = frame->end;
        else if (op->atom == DW_OP_plus_uconst)
            value += op->number;
        else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
            value = frame->registers[op->atom - DW_OP_breg0] + op->number;
        else if (op->atom == DW_OP_bregx && op->number < GENERAL_REGISTER_LIMIT)
            value = frame->registers[op->number] + op->number2;
        else if (op->atom == DW_OP_regx && op->number < GENERAL_REGISTER_LIMIT)
            return frame->registers[op->number];
        else if (op->atom == DW_OP_deref)
            value = pointer_map_read(images->memory, value);
        else
            return op->atom == DW_OP_stack_value ? value : 0;
    }
    if (is_address)
        return pointer_map_read(images->memory, value);
    return value;
}

/* Fills in the end of `frame`. The caller's pc is 0 if there is none. */
static struct call_frame caller_of(const struct images *images, struct call_frame *frame,
                                   Dwarf_Frame *rules) {
    struct call_frame caller = {0};
    bool is_signal_frame;
    Dwarf_Op *ops, room[3];
    size_t count;
    int return_column = dwarf_frame_info(rules, NULL, NULL, &is_signal_frame);
    if (return_column < 0 || dwarf_frame_cfa(rules, &ops, &count))
        return caller;
    caller.start = frame->end = evaluate(images, frame, ops, count, false);
    for (int reg = 0; reg < GENERAL_REGISTER_LIMIT; reg++) {
        if (dwarf_frame_register(rules, reg, room, &ops, &count))
            continue;
        bool is_undefined = !count && ops;
        if (count)
            caller.registers[reg] = evaluate(images, frame, ops, count, true);
        else
            caller.registers[reg] = frame->registers[reg];
        if (reg == return_column && !is_undefined && caller.registers[reg])
            caller.pc = (caller.registers[reg] & processor.code_mask) - !is_signal_frame;
    }
    caller.registers[processor.stack_pointer] = frame->end;
    if (is_signal_frame) /* the handler may have had a stack of its own */
        frame->end = frame->start;
    return caller;
}

/* A word that was not copied is no pointer, and reads as 0. */
static bool read_copied_word(const void *memory, uint64_t address, uint64_t *word) {
    *word = pointer_map_read(memory, address);
    return true;
}

/* As caller_of, for code that has no unwind table, as musl's. Only sp and the frame pointer are
 * known afterwards. */
static struct call_frame caller_by_code(const struct images *images, const struct image *image,
                                        struct call_frame *frame, bool is_innermost) {
    struct call_frame caller = {0};
    size_t left = 0;
    const char *next = images_find_in_file(images, frame->pc + !is_innermost, &left);
    if (!next)
        return caller;
    size_t at = (size_t)(next - image->file.image);
    struct epilogue found = epilogue_find((const uint8_t *)image->file.image, at + left, at);
    struct epilogue_registers registers = {.sp = frame->registers[processor.stack_pointer],
                                           .bp = frame->registers[processor.frame_pointer],
                                           .link = frame->registers[processor.return_address]};
    if (!epilogue_step(found, &registers, read_copied_word, images->memory))
        return caller;
    caller.registers[processor.stack_pointer] = caller.start = frame->end = registers.sp;
    caller.registers[processor.frame_pointer] = registers.bp;
    caller.pc = registers.link ? (registers.link & processor.code_mask) - 1 : 0;
    return caller;
}

struct call_frames call_frames_of(const struct images *images, const struct registers *registers) {
    struct call_frames frames = {0};
    struct call_frame frame = {.pc = registers->pc, .start = registers->live_stack};
    memcpy(frame.registers, registers->general, sizeof frame.registers);
    while (frame.pc && frames.count < FRAME_LIMIT) {
        struct image *image = images_find(images, frame.pc);
        if (!image)
            break;
        Dwarf_Frame *rules = NULL;
        struct call_frame caller;
        if (dwarf_cfi_addrframe(image_unwind_table(image), frame.pc - image->module.bias, &rules))
            caller = caller_by_code(images, image, &frame, !frames.count);
        else
            caller = caller_of(images, &frame, rules);
        free(rules);
        if (!frame.end)
            break;
        VEC_PUSH(frames, frame);
        frame = caller;
    }
    return frames;
}

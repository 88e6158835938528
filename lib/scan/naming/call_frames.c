/* Return addresses and saved frame pointers are pointers, so the pointer map has all of a stack
 * that unwinding needs. */
#include "scan/naming/call_frames.h"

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

struct call_frames call_frames_of(const struct images *images, const struct registers *registers) {
    struct call_frames frames = {0};
    struct call_frame frame = {.pc = registers->pc, .start = registers->live_stack};
    memcpy(frame.registers, registers->general, sizeof frame.registers);
    while (frame.pc && frames.count < FRAME_LIMIT) {
        struct image *image = images_find(images, frame.pc);
        Dwarf_Frame *rules;
        if (!image ||
            dwarf_cfi_addrframe(image_unwind_table(image), frame.pc - image->module.bias, &rules))
            break;
        struct call_frame caller = caller_of(images, &frame, rules);
        free(rules);
        if (!frame.end)
            break;
        VEC_PUSH(frames, frame);
        frame = caller;
    }
    return frames;
}

#include "epilogues/epilogues.h"

bool epilogue_step(struct epilogue epilogue, struct epilogue_registers *registers,
                   epilogue_reader *read_word, const void *context) {
    if (epilogue.outcome != EPILOGUE_FOUND)
        return false;
    uint64_t cfa = epilogue.is_from_bp ? registers->bp : registers->sp;
    cfa += (uint64_t)epilogue.cfa_offset;
    registers->sp = cfa;
    if (epilogue.return_offset &&
        !read_word(context, cfa + (uint64_t)epilogue.return_offset, &registers->link))
        return false;
    return !epilogue.bp_offset ||
           read_word(context, cfa + (uint64_t)epilogue.bp_offset, &registers->bp);
}

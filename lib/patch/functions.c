#include "patch/functions.h"

#include "symbols/symbol_table.h"

#include <gelf.h>
#include <sys/param.h>

static int by_start(const void *left, const void *right) {
    return ORDER(((const struct function *)left)->start, ((const struct function *)right)->start);
}

struct functions functions_read(const struct elf_file *file, Elf *elf, Elf *symbols,
                                const char *section) {
    struct functions functions = {.file = file, .elf = elf};
    struct symbol_table table = {0};
    symbol_table_add(&table, symbols, section);
    VEC_EACH (span, table.spans)
        VEC_PUSH(functions,
                 (struct function){.start = span->start, .end = span->end, .name = span->item});
    symbol_table_release(&table);
    VEC_SORT(functions, by_start);
    return functions;
}

struct function *functions_at(const struct functions *functions, uint64_t address) {
    struct function *function = functions->items;
    if (!functions->count || address < function->start ||
        address > function[functions->count - 1].start)
        return NULL;
    for (size_t left = functions->count; left > 1; left -= left / 2)
        function += function[left / 2 - 1].start < address ? left / 2 : 0;
    return function->start == address ? function : NULL;
}

/* Where the padding after a function ends: at the next aligned address, or the next function. */
static uint64_t padded_end(const struct functions *functions, const struct function *function) {
    enum { ALIGNMENT = 16 };
    const struct function *last = functions->items + functions->count - 1;
    const struct function *next = function;
    while (next < last && next->start == function->start)
        next++;
    uint64_t end = (function->end + ALIGNMENT - 1) & -(uint64_t)ALIGNMENT;
    if (next->start > function->start)
        end = MIN(end, next->start);
    return MAX(end, function->end);
}

const uint8_t *functions_code(const struct functions *functions, const struct function *function,
                              size_t *size) {
    uint64_t end = padded_end(functions, function);
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(functions->elf, i, &segment); i++) {
        uint64_t offset = function->start - segment.p_vaddr;
        uint64_t left = segment.p_filesz - offset;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && offset < segment.p_filesz &&
            segment.p_offset < functions->file->size &&
            segment.p_filesz <= functions->file->size - segment.p_offset) {
            *size = MIN(end - function->start, left);
            return (const uint8_t *)functions->file->image + segment.p_offset + offset;
        }
    }
    *size = 0;
    return NULL;
}

struct branch_walk functions_branches(const struct functions *functions,
                                      const struct function *function) {
    struct branch_walk walk = {.start = function->start};
    walk.code = functions_code(functions, function, &walk.size);
    return walk;
}

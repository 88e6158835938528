/* functions.h: a module's functions by its symbols, with their code and the direct calls between
 * them. Addresses are without the load bias. */
#pragma once
#include "base/alloc.h"
#include "symbols/elf_file.h"

/* Aliases have one each, side by side. */
struct function {
    uint64_t start, end;
    const char *name;
    bool is_in_allocator, is_entry, is_slow_path; /* for the caller's use, on the first alias */
};

struct functions {
    struct function *items; /* in order */
    size_t count, capacity;
    const struct elf_file *file;
    Elf *elf;
};

/* `symbols` is `elf` or its debug file. It borrows all. Free it with VEC_FREE. */
struct functions functions_read(const struct elf_file *file, Elf *elf, Elf *symbols,
                                const char *section);
/* The first alias of the one that starts exactly there, or NULL. */
struct function *functions_at(const struct functions *functions, uint64_t address);
/* Its bytes and the padding after it, as many as `*size` then says; or NULL. */
const uint8_t *functions_code(const struct functions *functions, const struct function *function,
                              size_t *size);

/* Goes through what may be calls and long jumps in one function. It looks at every byte, so it
 * misses none; and a chance match hardly ever leads to the start of a function. */
struct branch_walk {
    uint64_t target; /* the latest */
    const uint8_t *code;
    uint64_t start;
    size_t at, size;
};
struct branch_walk functions_branches(const struct functions *functions,
                                      const struct function *function);

/* resolver.h: names the addresses of one module. One thread at a time, with a large stack. */
#pragma once
#include "symbols/debug_search.h"
#include "symbols/dwarf_index.h"
#include "symbols/symbol_table.h"

enum { RESOLVER_STACK_BYTES = 16 << 20 };

struct frame_list {
    uint32_t *items;
    size_t count, capacity;
};

struct resolver;

/* Borrows `search`, and `file`, which may be empty. */
struct resolver *resolver_new(const struct module *module, const struct elf_file *file,
                              const struct debug_search *search);
void resolver_free(struct resolver *resolver);

/* Adds the frames at a return address to `snapshot`, and their numbers to `out`, innermost first:
 * at least one. `place` has the module, offset and address. Adds a note if names are missing. */
void resolver_add_frames(struct resolver *resolver, struct snapshot *snapshot, struct frame place,
                         struct frame_list *out);

/* The parts that it names frames from. The ELF file and the DWARF may be NULL. */
Elf *resolver_elf(const struct resolver *resolver);
struct dwarf_index *resolver_dwarf(struct resolver *resolver);
const struct symbol_table *resolver_variables(struct resolver *resolver);

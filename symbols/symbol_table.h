/* symbol_table.h: a module's functions by address, from ELF symbol tables. Empty when zeroed. */
#pragma once
#include "base/buffer.h"
#include "symbols/spans.h"

#include <libelf.h>

struct symbol_table {
    struct spans spans; /* of names, which the ELF files own */
};

/* False if `elf` has no such section, or no function in it. */
bool symbol_table_add(struct symbol_table *table, Elf *elf, const char *section_name);
/* Call it once all are added. */
void symbol_table_sort(struct symbol_table *table);
void symbol_table_release(struct symbol_table *table);

/* Of the names of the function at `address`, the one that callers write: strdup, not __GI___strdup.
 * NULL if it has none. */
const char *symbol_table_find(const struct symbol_table *table, uint64_t address);
/* Appends all its names, one a line, without versions. */
void symbol_table_list(const struct symbol_table *table, uint64_t address, struct buffer *out);
/* Appends the other functions whose code the linker or compiler has merged with it, demangled and
 * one a line. `shown` is the name that it goes by. */
void symbol_table_list_sharers(const struct symbol_table *table, uint64_t address,
                               const char *shown, struct buffer *out);

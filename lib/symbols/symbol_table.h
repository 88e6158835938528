/* symbol_table.h: a module's functions, or its variables, by address, from ELF symbol tables. Empty
 * when zeroed. */
#pragma once
#include "base/buffer.h"
#include "symbols/spans.h"

#include <libelf.h>

/* A thread-local variable's address is this plus its offset in the module's TLS block. */
#define THREAD_LOCAL_BASE (1ULL << 62)

struct symbol_table {
    bool is_of_variables;
    struct spans spans; /* of names, which the ELF files own */
};

/* False if `elf` has no such section, or no symbol of the table's kind in it. */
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

/* The address that a module gives a variable of its own, exported or not; or 0. */
uint64_t symbol_table_look_up(Elf *elf, const char *name);

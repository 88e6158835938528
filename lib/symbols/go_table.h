/* go_table.h: names Go's code from the table that its runtime uses for tracebacks, which stripping
 * leaves in place. It reads the forms of Go 1.18 and later. */
#pragma once
#include "symbols/elf_file.h"

struct go_place {
    const char *function, *file; /* they are the file's; either may be NULL */
    uint32_t line;
};
enum { GO_INLINE_LIMIT = 64 };

struct go_table;
/* NULL if the file has none that can be read. It borrows both. */
struct go_table *go_table_new(const struct elf_file *file, Elf *elf);
void go_table_free(struct go_table *table);
/* The functions at that address, innermost first; all but the last are inlined. Returns how many,
 * or 0 if it is not Go's code. */
size_t go_table_find(const struct go_table *table, uint64_t address,
                     struct go_place places[GO_INLINE_LIMIT]);

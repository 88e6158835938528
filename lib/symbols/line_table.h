/* line_table.h: runs one unit's DWARF line program, and leaves out the code that the linker
 * discarded. That keeps its rows, from address 0 up, and libdw sorts them in among the real ones.
 */
#pragma once
#include "base/buffer.h"

struct line_row {
    uint64_t address;
    uint32_t order; /* in the program */
    uint32_t file, line;
    bool ends_sequence;
};

struct line_table {
    struct line_row *items; /* in order of address */
    size_t count, capacity;
};

/* `program` starts at the unit's header. A damaged program gives the rows up to the damage. The
 * caller frees the result. */
struct line_table line_table_read(struct cursor program);
/* NULL if no row covers `address`. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address);

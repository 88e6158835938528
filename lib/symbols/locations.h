/* locations.h: where DWARF says that a variable is. An optimiser may have split it into pieces. */
#pragma once
#include <elfutils/libdw.h>
#include <stdint.h>

enum piece_kind {
    PIECE_AT_ADDRESS,  /* in the module; see THREAD_LOCAL_BASE */
    PIECE_IN_FRAME,    /* at an offset from the function's frame base */
    PIECE_BY_REGISTER, /* at an offset from a register's value */
    PIECE_IN_REGISTER,
};

struct piece {
    enum piece_kind kind;
    unsigned reg;         /* by its DWARF number */
    uint64_t value;       /* the address or the offset */
    uint64_t start, size; /* within the variable; a size of 0 is all of it */
};

enum { PIECE_LIMIT = 16 };

/* Those of an attribute such as DW_AT_location, while the module's code is at `pc`. It leaves out
 * pieces that are computed, and returns how many there are. */
size_t location_pieces(Dwarf_Attribute *location, uint64_t pc, struct piece pieces[PIECE_LIMIT]);

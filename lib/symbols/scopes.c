#include "symbols/scopes.h"

#include "base/alloc.h"

#include <dwarf.h>

enum { NESTING_LIMIT = 256 };

static void add_variables(struct die_list *list, Dwarf_Die *scope, uint64_t pc, int nesting) {
    Dwarf_Die die;
    for (int done = dwarf_child(scope, &die); !done && nesting < NESTING_LIMIT;
         done = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            VEC_PUSH(*list, die);
        else if (tag == DW_TAG_lexical_block && dwarf_haspc(&die, pc) > 0)
            add_variables(list, &die, pc, nesting + 1);
    }
}

struct die_list scopes_list_variables(Dwarf_Die function, uint64_t pc) {
    struct die_list list = {0};
    if (function.addr)
        add_variables(&list, &function, pc, 0);
    return list;
}

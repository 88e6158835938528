#include "symbols/line_table.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct line_table table = line_table_read(cursor_over(data, size));
    assert(table.count <= size);
    VEC_EACH (row, table) {
        const struct line_row *found = line_table_find(&table, row->address);
        assert(!found || found->address == row->address);
    }
    VEC_FREE(table);
    return 0;
}

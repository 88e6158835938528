#include "remote/musl_threads.h"

#include "remote/registers.h"

/* The word beside the thread pointer leads to a table with one word for each module. */
uint64_t musl_find_tls_block(const struct pointer_map *memory, uint64_t thread_pointer,
                             size_t number) {
    uint64_t slot = processor.has_tls_below ? thread_pointer + 8 : thread_pointer - 8;
    uint64_t table = pointer_map_read(memory, slot);
    return table ? pointer_map_read(memory, table + 8 * number) : 0;
}

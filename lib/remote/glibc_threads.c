#include "remote/glibc_threads.h"
#include "remote/registers.h"

#include <unistd.h>

enum { KEYS_BYTES = 0x200 }; /* of the first keys, which are in the descriptor */

/* It is near the top. After the values of the first keys comes a pointer back to those. */
uint64_t glibc_find_control_block(const struct pointer_map *memory, uint64_t end) {
    enum { ALIGNMENT = 16, TLS_ABOVE_LIMIT_BYTES = 16 << 10 };
    uint64_t reach = processor.has_tls_below ? (uint64_t)getpagesize() : TLS_ABOVE_LIMIT_BYTES;
    uint64_t found = 0;
    for (struct pointer_cursor at = pointer_map_seek(memory, end - reach);
         pointer_cursor_next(&at) && at.address < end;)
        if (at.value == at.address - KEYS_BYTES && at.value % ALIGNMENT == 0)
            found = at.value - processor.keys_offset;
    return found;
}

static bool may_be_code(const struct layout *layout, uint64_t address) {
    const struct area *area = layout_find(layout, address);
    return area && area->use == USE_FILE && !area->is_writable;
}

/* After the values of its keys, a descriptor has the thread's result, a word, its routine and its
 * argument. The result may look like code too. */
static bool is_routine(const struct layout *layout, uint64_t word, uint64_t next_but_one) {
    return may_be_code(layout, word) && !may_be_code(layout, next_but_one);
}

uint64_t glibc_find_thread_argument(const struct pointer_map *memory, const struct layout *layout,
                                    uint64_t control_block) {
    enum { TO_END_OF_KEYS = 0x2f0, SEARCHED_BYTES = 0x100 };
    uint64_t start = control_block + processor.keys_offset + TO_END_OF_KEYS;
    for (struct pointer_cursor at = pointer_map_seek(memory, start);
         pointer_cursor_next(&at) && at.address < start + SEARCHED_BYTES;)
        if (is_routine(layout, at.value, pointer_map_read(memory, at.address + 16)))
            return at.address + 8;
    return 0;
}

/* The thread's descriptor holds the start and the size of its stack in two successive words. */
uint64_t glibc_stack_start(const uint64_t *top_page, size_t page_bytes, uint64_t end) {
    enum { SMALLEST_STACK_BYTES = 16 << 10 };
    for (size_t i = 1; i < page_bytes / sizeof *top_page; i++) {
        uint64_t start = top_page[i - 1], bytes = top_page[i];
        if (start && start < end && bytes == end - start && !(start % page_bytes) &&
            bytes >= SMALLEST_STACK_BYTES)
            return start;
    }
    return 0;
}

/* The descriptor's list of robust mutexes has a fixed offset after its head, which is known by
 * that. The other fields are at fixed distances from there. */
struct glibc_thread glibc_describe_thread(const uint64_t *top_page, size_t page_bytes,
                                          const struct layout *layout) {
    enum { FUTEX_OFFSET = -32, TO_STATE = 4, TO_END_OF_KEYS = 99, TO_END = 131 }; /* words */
    enum { IS_EXITING = 0x10, IS_RELEASED = 0x20 };
    size_t count = page_bytes / sizeof *top_page;
    size_t at = count - TO_END - 2;
    while (at && top_page[at] != (uint64_t)FUTEX_OFFSET)
        at--;
    if (!at)
        return (struct glibc_thread){0};
    struct glibc_thread thread = {
        .is_unjoined = (top_page[at + TO_STATE] & (IS_EXITING | IS_RELEASED)) == IS_EXITING};
    for (const uint64_t *word = top_page + at + TO_END_OF_KEYS;
         !thread.routine && word < top_page + at + TO_END; word++) {
        if (is_routine(layout, word[0], word[2])) {
            thread.routine = word[0];
            thread.argument = word[1];
        }
    }
    return thread;
}

/* The control block points to a table, the DTV, with two words for each module. */
uint64_t glibc_find_tls_block(const struct pointer_map *memory, uint64_t thread_pointer,
                              size_t number) {
    uint64_t table = pointer_map_read(memory, thread_pointer + (uint64_t)processor.dtv_offset);
    if (!table)
        return 0;
    return pointer_map_read(memory, table + 16 * number);
}

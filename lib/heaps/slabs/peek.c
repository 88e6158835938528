#include "heaps/slabs/peek.h"

#include <string.h>
#include <sys/param.h>

enum {
    /* The budgets: a fixed part, and one for every so many resident bytes. */
    FIXED_STEPS = 32 << 20,
    BYTES_PER_STEP = 32,
    FIXED_BYTES = 64 << 20,
    BYTES_PER_TABLE_BYTE = 8,
    STEPS_PER_READ = 256,
};

struct peek peek_open(const struct remote *remote, const struct stopped_process *process) {
    int64_t rss_bytes = 0, virtual_bytes;
    remote_read_sizes(remote, &rss_bytes, &virtual_bytes);
    return (struct peek){.memory = remote_memory_open(remote, 0),
                         .layout = &process->layout,
                         .threads = &process->threads,
                         .steps_left = FIXED_STEPS + rss_bytes / BYTES_PER_STEP,
                         .bytes_left = FIXED_BYTES + rss_bytes / BYTES_PER_TABLE_BYTE};
}

void peek_close(struct peek *peek) {
    VEC_EACH (line, peek->lines)
        free(line->words);
    VEC_FREE(peek->lines);
    index_release(&peek->index);
    remote_memory_close(&peek->memory);
}

static bool is_in_layout(const struct peek *peek, uint64_t address) {
    const struct layout *layout = peek->layout;
    return layout->count && address < layout->items[layout->count - 1].end;
}

static struct peeked_line read_line(struct peek *peek, uint64_t start) {
    struct peeked_line line = {.start = start};
    peek->steps_left -= STEPS_PER_READ;
    if (!is_in_layout(peek, start))
        return line;
    struct remote_memory *memory = &peek->memory;
    const struct area *end = peek->layout->items + peek->layout->count;
    for (const struct area *area = layout_area_after(peek->layout, start);
         area < end && area->start < start + PEEK_LINE_BYTES; area++) {
        remote_memory_move(memory, MAX(start, area->start), MIN(start + PEEK_LINE_BYTES, area->end),
                           PAGES_WRITTEN);
        if (memory->is_blank)
            continue;
        if (!line.words) {
            line.words = must_calloc(PEEK_LINE_BYTES, 1);
            peek->bytes_left -= PEEK_LINE_BYTES;
        }
        memcpy(line.words + (memory->start - start) / 8, memory->words,
               memory->end - memory->start);
    }
    return line;
}

/* The words of the line that holds `address`, or NULL. */
static const uint64_t *line_of(struct peek *peek, uint64_t address) {
    uint64_t start = address & -(uint64_t)PEEK_LINE_BYTES;
    peek->steps_left--;
    if (peek_is_spent(peek))
        return NULL;
    if (peek->latest.start == start)
        return peek->latest.words;
    INDEX_EACH (id, &peek->index, hash_mix(0, start)) {
        if (id < peek->lines.count && peek->lines.items[id].start == start) {
            peek->latest = peek->lines.items[id];
            return peek->latest.words;
        }
    }
    peek->latest = read_line(peek, start);
    index_add(&peek->index, hash_mix(0, start), (uint32_t)peek->lines.count);
    VEC_PUSH(peek->lines, peek->latest);
    return peek->latest.words;
}

uint64_t peek_word(struct peek *peek, uint64_t address) {
    const uint64_t *words = line_of(peek, address);
    return words ? words[address % PEEK_LINE_BYTES / 8] : 0;
}

uint64_t peek_field(struct peek *peek, uint64_t address, unsigned bytes) {
    return peek_word(peek, address) >> address % 8 * 8 & UINT64_MAX >> (64 - bytes * 8);
}

uint64_t peek_lone_word(struct peek *peek, uint64_t address) {
    uint64_t word;
    peek->steps_left -= STEPS_PER_READ / 4;
    if (peek_is_spent(peek) || !peek_may_be_heap(peek, address) ||
        !remote_memory_read_if_written(&peek->memory, address, &word, sizeof word))
        return 0;
    return word;
}

uint64_t peek_next(struct peek *peek, uint64_t from, uint64_t end) {
    for (uint64_t at = from & -(uint64_t)8; at < end && is_in_layout(peek, at);) {
        const uint64_t *words = line_of(peek, at);
        if (peek_is_spent(peek))
            break;
        uint64_t stop = MIN((at | (PEEK_LINE_BYTES - 1)) + 1, end);
        for (; words && at < stop; at += 8, peek->steps_left--)
            if (words[at % PEEK_LINE_BYTES / 8])
                return at;
        at = stop;
    }
    return end;
}

static bool may_be_heap(const struct area *area) {
    return area && area->is_writable && !area->is_shared && area->use != USE_FILE &&
           area->use != USE_TRACER && area->end - area->start <= LARGEST_AREA_BYTES;
}

bool peek_may_be_heap(const struct peek *peek, uint64_t address) {
    return may_be_heap(layout_find(peek->layout, address));
}

uint64_t peek_next_boundary(struct peek *peek, uint64_t from, uint64_t alignment) {
    if (peek_is_spent(peek) || !is_in_layout(peek, from))
        return 0;
    const struct area *end = peek->layout->items + peek->layout->count;
    for (const struct area *area = layout_area_after(peek->layout, from); area < end; area++) {
        uint64_t at = roundup(MAX(from, area->start), alignment);
        if (may_be_heap(area) && at < area->end)
            return at;
    }
    return 0;
}

/* Nearly all of a root is zeros, so only a word beside many of those is tried. On aarch64 the heap
 * is at the very top of the addresses, and so has the last word. */
uint64_t peek_find_root(struct peek *peek, struct known_range module, node_test *test,
                        const void *context) {
    enum { ZERO_BYTES = 512 };
    uint64_t previous = module.start, at = peek_next(peek, module.start, module.end);
    while (at < module.end) {
        uint64_t next = peek_next(peek, at + 8, module.end);
        uint64_t node = peek_word(peek, at), place;
        bool is_beside_zeros = next - at > ZERO_BYTES || at - previous > ZERO_BYTES;
        if (is_beside_zeros && node % 8 == 0 && peek_may_be_heap(peek, node) &&
            test(peek, context, node, &place) && place <= (at - module.start) / 8)
            return at - place * 8;
        previous = at;
        at = next;
    }
    return 0;
}

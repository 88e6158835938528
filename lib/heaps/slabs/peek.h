/* peek.h: reads an allocator's tables while the process is stopped. Memory that is unmapped or was
 * never written reads as zeros, and is not brought in. Once a budget is spent all memory does, so
 * no table can keep a walk going. */
#pragma once
#include "base/alloc.h"
#include "base/index.h"
#include "remote/remote_memory.h"
#include "remote/stopped_process.h"

enum { PEEK_LINE_BYTES = 64 << 10 }; /* a multiple of any page size */

struct peeked_line {
    uint64_t start;
    uint64_t *words; /* NULL if all are zero */
};

struct peek {
    struct remote_memory memory;
    const struct layout *layout;
    const struct frozen_threads *threads;
    VEC(struct peeked_line) lines; /* each is read once */
    struct index index;
    struct peeked_line latest;
    int64_t steps_left, bytes_left;
};

struct peek peek_open(const struct remote *remote, const struct stopped_process *process);
void peek_close(struct peek *peek);

static inline bool peek_is_spent(const struct peek *peek) {
    return peek->steps_left <= 0 || peek->bytes_left <= 0;
}

uint64_t peek_word(struct peek *peek, uint64_t address);
/* An unsigned field of 1, 2, 4 or 8 bytes, which is aligned to its size. */
uint64_t peek_field(struct peek *peek, uint64_t address, unsigned bytes);
/* As peek_word, for a word whose neighbours are of no interest. */
uint64_t peek_lone_word(struct peek *peek, uint64_t address);
/* The address of the first word from `from` on that is not zero, or `end`. */
uint64_t peek_next(struct peek *peek, uint64_t from, uint64_t end);
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `at` */
#define PEEK_EACH(at, peek, from, end)                                                             \
    for (uint64_t at = peek_next(peek, from, end); at < (end); at = peek_next(peek, at + 8, end))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether an allocator may have got that memory from the kernel. */
bool peek_may_be_heap(const struct peek *peek, uint64_t address);
/* The first multiple of `alignment` from `from` on that may be, or 0. */
uint64_t peek_next_boundary(struct peek *peek, uint64_t from, uint64_t alignment);

/* Gives the place in its root of a node just under that; false if it is no such node. */
typedef bool node_test(struct peek *peek, const void *context, uint64_t node, uint64_t *place);
/* The root of a radix tree, in a module's data; or 0. */
uint64_t peek_find_root(struct peek *peek, struct known_range module, node_test *test,
                        const void *context);

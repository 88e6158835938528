/* feed.h: applies one ring's records to the heap, trusting none of them. */
#pragma once
#include "collector/heap.h"
#include "collector/mappings.h"
#include "protocol/ring.h"

struct feed {
    struct ring *ring;
    uint32_t unit;
    uint64_t position, end; /* `end` is how far this round may read */
    uint64_t stamp;         /* of the record at `position` */
    VEC(struct known_stack { uint32_t path, site, thread_serial; }) stacks; /* by the ring's ids */
    uint32_t thread, thread_serial;
    struct piece_list unmapped; /* by its latest call, which may yet fail */
    uint64_t exit_stack;        /* where its live stack starts, while it waits in exit */
    uint64_t last_allocated;    /* 0 if the thread's last event was anything else */
    struct {
        uint64_t address; /* 0 unless a realloc of a known block is under way */
        struct block block;
        bool is_temporary;
    } resizing;
};

struct feed_list {
    struct feed **items;
    size_t count, capacity;
};

enum feed_stop { FEED_AT_END, FEED_AT_LATER_STAMP, FEED_AT_FORK };

void feed_init(struct feed *feed, struct ring *ring, uint32_t unit);
/* Applies records until one is stamped `before` or later. At a fork, sets `*child_unit`. */
enum feed_stop feed_apply(struct feed *feed, uint64_t before, uint32_t *child_unit);
/* Puts back the block of a realloc that will never finish. */
void feed_abandon(struct feed *feed);

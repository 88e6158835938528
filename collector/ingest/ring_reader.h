/* ring_reader.h: applies one ring's records to the model, trusting none of them. */
#pragma once
#include "collector/ingest/interpreted_stacks.h"
#include "collector/ingest/notice.h"
#include "collector/process/process.h"
#include "protocol/ring.h"

struct ring_reader {
    struct ring *ring;
    uint32_t unit;
    uint16_t mask; /* the ring's words, less 1 */
    struct model *model;
    struct process *process;
    uint64_t position, end; /* `end` is how far this sweep may read */
    uint64_t stamp;         /* of the record at `position` */
    VEC(struct known_stack {
        uint32_t path;
        uint32_t site, site_key; /* the site is good while `site_key` in ring_reader.c gives this */
    })
    stacks; /* by the ring's stack ids */
    uint32_t thread;
    /* Changes, above an entry point's bits, when another thread gets the ring. */
    uint32_t thread_serial;
    struct mapping_list unmapped;    /* by its latest call, which may yet fail */
    struct caller_state exit_caller; /* while it waits in exit; else zeroed */
    uint64_t last_allocated;         /* 0 if the thread's last event was anything else */
    struct {
        uint64_t address; /* 0 unless a realloc of a known block is under way */
        struct block block;
        bool is_temporary;
    } resizing;
    struct interpreted_stacks interpreted;
};

struct ring_reader *ring_reader_new(struct process *process, struct model *model, struct ring *ring,
                                    uint32_t unit, uint32_t words);
/* Puts back the block of a realloc that will now never finish. The ring stays mapped. */
void ring_reader_free(struct ring_reader *reader);

/* Applies records up to `end`, or until one is stamped `before` or later. True if it stopped after
 * a notice instead. An impossible record is noted as a corruption. */
bool ring_reader_apply(struct ring_reader *reader, uint64_t before, struct notice *notice);

static inline uint32_t ring_reader_tid(const struct ring_reader *reader) {
    return reader->model->heap.sites.threads.items[reader->thread].tid;
}

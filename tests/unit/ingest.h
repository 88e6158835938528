/* ingest.h: a collector's ingest and model, over shared memory with no process behind it. */
#pragma once
#include "collector/ingest/merge.h"
#include "protocol/pages.h"

struct ingest {
    struct process process;
    struct model *model;
    struct merge merge;
    size_t pool_bytes;
};

/* The pool is mapped whole, so that writers and the reader use the same addresses, which
 * ThreadSanitizer needs in order to see their accesses as one another's. */
static inline struct ingest *ingest_new(uint32_t units, unsigned flags) {
    struct ingest *ingest = must_calloc(1, sizeof *ingest);
    struct program *program = &ingest->process.program;
    ingest->pool_bytes = (size_t)units * POOL_UNIT_BYTES;
    char *memory =
        mmap(NULL, ingest->pool_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *program = (struct program){.flags = flags,
                                .pool = {memory, true, units, (_Atomic uint8_t *)memory},
                                .files = module_files_new(false)};
    ingest->process.remote = remote_adopt(0, -1, -1);
    ingest->process.block =
        pool_map(&program->pool, POOL_FIRST_PROCESS_UNIT, sizeof(struct process_block));
    ingest->model = model_new(0);
    ingest->merge = merge_of(&ingest->process, ingest->model);
    return ingest;
}

/* As a new thread's recorder would. */
static inline struct ring *ingest_add_ring(struct ingest *ingest) {
    struct process_block *block = ingest->process.block;
    uint32_t unit;
    struct ring *ring = pool_take_mapped(&ingest->process.program.pool, sizeof *ring, &unit);
    block->ring_units[block->ring_count] = (uint16_t)unit;
    block->ring_count++;
    return ring;
}

static inline void ingest_free(struct ingest *ingest) {
    merge_release(&ingest->merge);
    model_free(ingest->model);
    module_files_free(ingest->process.program.files);
    munmap(ingest->process.program.pool.anchor, ingest->pool_bytes);
    free(ingest);
}

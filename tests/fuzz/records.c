/* What a program may write into its rings. Each record is made from a byte for its ring, a byte for
 * its kind, and a varint for each word, so that small ids and repeated addresses are likely. */
#include "collector/output/capture.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/ingest.h"

enum { RINGS = 3, KINDS = 32 };

static void run_sweep(struct ingest *ingest, int64_t elapsed_ms) {
    struct age_clock *clock = &ingest->model->heap.clock;
    age_clock_set(clock, clock->now_ms + elapsed_ms);
    merge_begin_sweep(&ingest->merge);
    for (struct notice notice; merge_next(&ingest->merge, &notice);)
        if (notice.kind == NOTICE_SNAPSHOT)
            age_clock_pass_snapshot(clock, true);
    merge_end_sweep(&ingest->merge);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct ingest *ingest = ingest_new(RINGS + 2, 0);
    struct model *model = ingest->model;
    struct heap_log log = {0};
    model->heap.log = size % 2 ? &log : NULL;
    timeline_restart(&model->timeline, &model->heap, -1);
    struct ring *rings[RINGS];
    for (size_t i = 0; i < RINGS; i++)
        rings[i] = ingest_add_ring(ingest);

    for (struct cursor in = cursor_over(data, size);
         in.at < in.end && !ingest->process.corruption;) {
        uint64_t choice = cursor_varint(&in);
        struct ring *ring = rings[choice % RINGS];
        unsigned kind = RECORD_ALLOC + (unsigned)(cursor_varint(&in) % KINDS);
        uint64_t position = ring->written;
        ring_put(ring, position++, record_head(kind, cursor_varint(&in)));
        for (unsigned i = 1; i < record_words(kind); i++)
            ring_put(ring, position++, cursor_varint(&in));
        ring_publish(ring, position);
        if (choice >= 64)
            run_sweep(ingest, (int64_t)(choice % 1000));
    }
    run_sweep(ingest, 0);
    if (!heap_is_valid(&model->heap) || !live_table_is_valid(&model->named_heaps.table))
        abort();

    struct capture capture = capture_present(&ingest->process, model, "0001", CAPTURE_AGES);
    capture_add_peak(&capture, &ingest->process, model);
    capture_release(&capture);
    struct buffer events = event_encoder_finish(&log.encoder);
    VEC_FREE(events);
    VEC_FREE(log.numbers);
    VEC_FREE(log.new_stacks);
    model->heap.log = NULL;
    ingest_free(ingest);
    return 0;
}

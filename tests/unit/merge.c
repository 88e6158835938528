/* The merge of rings, against a model that applies the same events in the order that they were
 * made.
 */
#include "tests/unit/ingest.h"
#include "tests/unit/unit.h"

enum { RINGS = 5, PLACES = 40, SWEEPS = 300 };

struct program_model {
    struct ingest *ingest;
    struct ring *rings[RINGS];
    uint64_t sizes[PLACES]; /* 0 if free */
    int64_t live_bytes, peak_bytes;
};

static void append(struct ring *ring, uint64_t first, uint64_t second) {
    uint64_t position = ring->written;
    ring_put(ring, position, first);
    ring_put(ring, position + 1, second);
    ring_publish(ring, position + record_words(record_kind(first)));
}

static uint64_t next_stamp(struct program_model *program) {
    return ++program->ingest->process.block->counter;
}

static void append_stamped(struct program_model *program, struct ring *ring, uint64_t first,
                           uint64_t second) {
    append(ring, record_head(RECORD_STAMP, next_stamp(program)), 0);
    append(ring, first, second);
}

/* Any thread frees a block, or allocates one at an address that any other may just have freed. */
static void make_event(struct program_model *program, uint64_t *seed) {
    uint64_t place = random_below(seed, PLACES), address = 4096 + 16 * place,
             old = program->sizes[place];
    uint64_t size = program->sizes[place] = old ? 0 : 1 + random_below(seed, 5000);
    append_stamped(program, program->rings[random_below(seed, RINGS)],
                   record_head(old ? RECORD_FREE : RECORD_ALLOC, address),
                   size << RECORD_SIZE_SHIFT);
    program->live_bytes += (int64_t)size - (int64_t)old;
    if (program->live_bytes > program->peak_bytes)
        program->peak_bytes = program->live_bytes;
}

static struct program_model start_program(void) {
    struct program_model program = {ingest_new(RINGS + 2, 0)};
    for (size_t i = 0; i < RINGS; i++)
        program.rings[i] = ingest_add_ring(program.ingest);
    return program;
}

static void run_sweep(struct merge *merge) {
    merge_begin_sweep(merge);
    assert_false(merge_next(merge, &(struct notice){0}));
    merge_end_sweep(merge);
}

TEST(events_of_many_rings_apply_in_the_order_that_they_happened) {
    struct program_model program = start_program();
    const struct heap *heap = &program.ingest->model->heap;
    uint64_t seed = 1;
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        for (uint64_t left = random_below(&seed, 2000); left; left--)
            make_event(&program, &seed);
        run_sweep(&program.ingest->merge);
        assert_int_equal(heap->live_bytes, program.live_bytes);
        assert_int_equal(heap->peak_bytes, program.peak_bytes);
        assert_false(merge_has_more(&program.ingest->merge));
    }
    assert_true(program.rings[0]->drained > RING_WORDS);
    assert_true(heap_is_valid(heap) && !heap->unknown_frees && !heap->unseen_frees);
    ingest_free(program.ingest);
}

TEST(a_notice_finds_the_heap_as_it_was_at_its_place_among_the_events) {
    struct program_model program = start_program();
    struct process_block *block = program.ingest->process.block;
    struct merge *merge = &program.ingest->merge;
    uint64_t seed = 2;
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        int64_t expected[4];
        bool is_signal[COUNT_OF(expected)];
        for (size_t i = 0; i < COUNT_OF(expected); i++) {
            for (uint64_t left = random_below(&seed, 50); left; left--)
                make_event(&program, &seed);
            expected[i] = program.live_bytes;
            if ((is_signal[i] = random_below(&seed, 2))) {
                block->signal_stamps[COUNT_OF(expected) - i] = next_stamp(&program);
                block->signal_count++;
            } else {
                append_stamped(&program, program.rings[random_below(&seed, RINGS)],
                               record_head(RECORD_PAUSE, 1), 0);
            }
        }
        make_event(&program, &seed);
        merge_begin_sweep(merge);
        struct notice notice;
        for (size_t i = 0; i < COUNT_OF(expected); i++) {
            assert_true(merge_next(merge, &notice));
            assert_int_equal(notice.kind, is_signal[i] ? NOTICE_SIGNAL : NOTICE_PAUSE);
            assert_int_equal(merge->model->heap.live_bytes, expected[i]);
        }
        assert_false(merge_next(merge, &notice));
        merge_end_sweep(merge);
    }
    ingest_free(program.ingest);
}

TEST(an_event_that_is_stamped_after_a_sweep_began_waits_for_the_next) {
    struct program_model program = start_program();
    struct merge *merge = &program.ingest->merge;
    append(program.rings[0], record_head(RECORD_STAMP, 100), 0);
    append(program.rings[0], record_head(RECORD_ALLOC, 4096), 7 << RECORD_SIZE_SHIFT);
    run_sweep(merge);
    assert_true(merge->model->heap.live_bytes == 0 && merge_has_more(merge));
    program.ingest->process.block->counter = 100;
    run_sweep(merge);
    assert_int_equal(merge->model->heap.live_bytes, 7);
    ingest_free(program.ingest);
}

TEST(a_sweep_until_a_fork_applies_what_the_child_has_and_no_more) {
    struct program_model program = start_program();
    struct merge *merge = &program.ingest->merge;
    uint64_t seed = 3;
    for (int i = 0; i < 500; i++)
        make_event(&program, &seed);
    _Atomic uint64_t positions[RINGS];
    for (size_t i = 0; i < RINGS; i++)
        positions[i] = (uint64_t)program.rings[i]->written;
    int64_t at_fork = program.live_bytes;
    for (int i = 0; i < 500; i++)
        make_event(&program, &seed);
    merge_begin_sweep_until(merge, positions, RINGS);
    assert_false(merge_next(merge, &(struct notice){0}));
    assert_int_equal(merge->model->heap.live_bytes, at_fork);
    run_sweep(merge);
    assert_int_equal(merge->model->heap.live_bytes, program.live_bytes);
    ingest_free(program.ingest);
}

TEST(a_record_that_names_an_unknown_stack_stops_the_tracing) {
    struct program_model program = start_program();
    append_stamped(&program, program.rings[1], record_head(RECORD_ALLOC, 4096), STACK_FIRST_ID);
    run_sweep(&program.ingest->merge);
    assert_string_equal(program.ingest->process.corruption, "an impossible allocation");
    assert_int_equal(program.ingest->process.block->stop, STOP_BY_COLLECTOR);
    ingest_free(program.ingest);
}

RUN_TESTS(cmocka_unit_test(events_of_many_rings_apply_in_the_order_that_they_happened),
          cmocka_unit_test(a_notice_finds_the_heap_as_it_was_at_its_place_among_the_events),
          cmocka_unit_test(an_event_that_is_stamped_after_a_sweep_began_waits_for_the_next),
          cmocka_unit_test(a_sweep_until_a_fork_applies_what_the_child_has_and_no_more),
          cmocka_unit_test(a_record_that_names_an_unknown_stack_stops_the_tracing))

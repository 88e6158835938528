/* The shim's real recorders against the collector's real merge, under ThreadSanitizer. Only what
 * needs a real process is replaced: the start, the unwinder and the loader. */
#include "preload/hooks/track.h"
#include "preload/process/fork.h"
#include "preload/unwind/coroutines.h"
#include "tests/unit/ingest.h"
#include "tests/unit/unit.h"

enum { THREADS = 4, WAVES = 3, STEPS = 40000, PLACES = 64, DEPTH = 12, POOL_UNITS = 16 };

/* The stack that the calling thread is to have, outermost first. */
static __thread struct fake_stack {
    uintptr_t pcs[DEPTH];
    size_t depth;
} own_stack;

static uint32_t number_own_stack(struct recorder *recorder, const uintptr_t *hook_frame) {
    (void)hook_frame;
    if (recorder->ids.next >= recorder->ids.roomy_below)
        stack_ids_make_room(recorder);
    uint32_t id = STACK_WHOLE;
    for (size_t i = 0; i < own_stack.depth; i++)
        id = stack_ids_extend(recorder, &recorder->ids, id, own_stack.pcs[i]);
    return id;
}

uint32_t (*unwind_stack)(struct recorder *, const uintptr_t *) = number_own_stack;

uint32_t unwind_depth(void) {
    return DEPTH;
}

size_t unwind_state_bytes(void) {
    return 0;
}

void unwind_state_init(struct unwind_state *state, void *memory) {
    (void)state, (void)memory;
}

void unwind_state_forget(struct unwind_state *state) {
    (void)state;
}

struct code_range modules_announce(struct recorder *recorder, uintptr_t address) {
    (void)recorder, (void)address;
    return (struct code_range){0};
}

bool coroutines_share_stack(const void *code) {
    (void)code;
    return false;
}

void shim_start(void) {
    abort();
}

void fork_noticed_late(void) {
    abort();
}

bool reentry_check_stack(void) {
    abort();
}

static struct ingest *ingest;

static int start_tracing(void **state) {
    (void)state;
    static _Atomic uint64_t generation;
    ingest = ingest_new(POOL_UNITS, 0);
    shim.generation = &generation;
    shim.settings.memory_bytes = 16 << 20; /* its tables grow a few times, and then start again */
    shim.block = ingest->process.block;
    shim.pool = ingest->process.program.pool;
    shim_stop(SHIM_TRACING);
    return 0;
}

static void run_sweep(void) {
    process_beat(&ingest->process);
    merge_begin_sweep(&ingest->merge);
    assert_false(merge_next(&ingest->merge, &(struct notice){0}));
    merge_end_sweep(&ingest->merge);
}

static _Atomic int working;

/* Drains until the threads are done, but first lets a ring fill if `is_slow`. */
static void run_threads(void *(*work)(void *), uint64_t *seeds, int count, bool is_slow) {
    pthread_t threads[THREADS];
    working = count;
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, &seeds[i]);
    for (bool is_full = !is_slow; !is_full; sched_yield())
        VEC_EACH (reader, ingest->merge.readers)
            is_full |= (*reader)->ring->waiting;
    while (working)
        run_sweep();
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    run_sweep();
}

/* An allocator of a few addresses. As in a real one, its lock is all that orders the threads. */
static struct place {
    pthread_mutex_t lock;
    size_t size; /* 0 if it is free */
} places[PLACES];
static _Atomic int64_t allocations;

static void *trade_blocks(void *seed) {
    for (int step = 0; step < STEPS; step++) {
        struct place *place = &places[random_below(seed, PLACES)];
        pthread_mutex_lock(&place->lock);
        if (place->size) {
            track_free(place);
            place->size = 0;
        } else {
            track_alloc(place, place->size = 1 + random_below(seed, 3000), ENTRY_MALLOC,
                        HOOK_FRAME);
            atomic_fetch_add_explicit(&allocations, 1, memory_order_relaxed); /* orders nothing */
        }
        pthread_mutex_unlock(&place->lock);
    }
    working--;
    return NULL;
}

TEST(threads_that_trade_addresses_are_merged_exactly_across_wraps_waits_and_turns) {
    const struct heap *heap = &ingest->model->heap;
    uint64_t seeds[THREADS] = {1, 2, 3, 4};
    for (int wave = 0; wave < WAVES; wave++) {
        run_threads(trade_blocks, seeds, THREADS, wave == 1);
        int64_t live_bytes = 0;
        for (size_t i = 0; i < PLACES; i++)
            live_bytes += (int64_t)places[i].size;
        assert_int_equal(heap->live_bytes, live_bytes);
        assert_int_equal(heap->allocated_blocks, allocations);
    }
    assert_null(ingest->process.corruption);
    assert_true(heap_is_valid(heap) && !heap->unknown_frees && !heap->unseen_frees &&
                !shim.block->lost_events);
    assert_in_range(ingest->merge.readers.count, 1, THREADS); /* dead threads' rings were reused */
    assert_true(ingest->merge.readers.items[0]->position > RING_WORDS);
}

enum { STACKS = 30000, FIRST_ADDRESS = 1 << 20 };

static struct fake_stack random_stack(uint64_t *seed) {
    struct fake_stack stack = {.depth = random_below(seed, DEPTH + 1)};
    for (size_t i = 0; i < stack.depth; i++)
        stack.pcs[i] = 0x10000 + random_below(seed, 3);
    return stack;
}

static void *allocate_at_many_stacks(void *seed) {
    for (uintptr_t i = 0; i < STACKS; i++) {
        own_stack = random_stack(seed);
        track_alloc((void *)(FIRST_ADDRESS + 16 * i), 1, ENTRY_MALLOC, HOOK_FRAME);
        if (i == STACKS * 3 / 4)
            shim_new_generation(); /* as at a dlclose: ids start again */
    }
    working--;
    return NULL;
}

TEST(a_stack_id_means_the_same_frames_to_the_collector_as_the_table_grows_and_starts_again) {
    struct model *model = ingest->model;
    uint64_t seed = 5, same_seed = seed;
    run_threads(allocate_at_many_stacks, &seed, 1, false);
    for (uint64_t i = 0; i < STACKS; i++) {
        struct fake_stack expected = random_stack(&same_seed);
        struct block block;
        assert_true(live_table_remove(&model->heap.live, 0, FIRST_ADDRESS + 16 * i, &block));
        uint32_t path =
            model->heap.stacks.items[model->heap.sites.list.items[block.site].stack].path;
        for (size_t level = expected.depth; level--; path = paths_at(&model->paths, path)->caller)
            assert_int_equal(
                paths_location(&model->paths, paths_at(&model->paths, path)->location)->offset,
                expected.pcs[level]);
        assert_int_equal(path, STACK_WHOLE);
    }
}

TEST(a_stack_crosses_the_ring_only_once) {
    struct recorder *recorder = recorder_enter();
    uint64_t positions[2];
    for (int pass = 0; pass < 2; pass++) {
        uint64_t seed = 6;
        for (int i = 0; i < 3000; i++) {
            own_stack = random_stack(&seed);
            number_own_stack(recorder, NULL);
        }
        positions[pass] = recorder->position;
    }
    recorder_leave(recorder);
    assert_true(recorder->ids.next > 3000 && positions[0] == positions[1]);
}

TEST(a_stamp_takes_the_turn_away_and_comes_after_the_holders) {
    static struct process_block block;
    for (int cpu_clock = 0; cpu_clock < 2; cpu_clock++) {
        uint64_t holders = order_take_turn(&block, cpu_clock, TURN_FIRST_RING);
        assert_int_equal(block.turn, TURN_FIRST_RING);
        assert_true(order_stamp(&block, cpu_clock) > holders);
        assert_int_equal(block.turn, TURN_NOBODY);
    }
}

TEST(an_event_wakes_a_collector_that_sleeps) {
    static struct process_block block = {.turn = TURN_COLLECTOR_ASLEEP};
    order_stamp(&block, false);
    order_stamp(&block, false);
    assert_int_equal(block.doorbell, 1);
}

TEST(a_stamp_keeps_its_meaning_when_the_clock_outgrows_a_record) {
    uint64_t now = (1ULL << RECORD_VALUE_BITS) + 5;
    assert_int_equal(order_widen(record_value(now - 10), now), now - 10);
    assert_int_equal(order_widen(record_value(now + 10), now), now + 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            threads_that_trade_addresses_are_merged_exactly_across_wraps_waits_and_turns),
        cmocka_unit_test(
            a_stack_id_means_the_same_frames_to_the_collector_as_the_table_grows_and_starts_again),
        cmocka_unit_test(a_stack_crosses_the_ring_only_once),
        cmocka_unit_test(a_stamp_takes_the_turn_away_and_comes_after_the_holders),
        cmocka_unit_test(an_event_wakes_a_collector_that_sleeps),
        cmocka_unit_test(a_stamp_keeps_its_meaning_when_the_clock_outgrows_a_record)};
    return cmocka_run_group_tests(tests, start_tracing, NULL);
}

/* The stack cache, against walks of made-up stacks. In those, a return address decides the size of
 * its frame, as unwind tables do. */
#include "preload/unwind/stack_cache.h"
#include "base/index.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 24, LARGEST_FRAME = 5, WORDS = DEEPEST * LARGEST_FRAME + 8, OUTERMOST = 0x4000 };

struct fake_stack {
    uintptr_t *hook_frame;
    struct check checks[DEEPEST]; /* outermost first */
    size_t count;
    uint32_t id;
};

/* The stack ends where its memory does, so that ASan sees any read beyond it. */
static struct fake_stack make_stack(uintptr_t *memory, uint64_t *seed, uint64_t functions) {
    struct fake_stack stack = {.count =
                                   1 + random_below(seed, random_below(seed, 4) ? 4 : DEEPEST)};
    uintptr_t *slot = memory + WORDS - 1;
    for (size_t i = 0; i < WORDS; i++)
        memory[i] = OUTERMOST + random_below(seed, functions + 1); /* stale, and plausible */
    uint64_t hash = 0;
    for (size_t i = 0; i < stack.count; i++) {
        uintptr_t pc = OUTERMOST + (i ? 1 + random_below(seed, functions) : 0);
        slot -= i ? 1 + pc % LARGEST_FRAME : 0;
        *slot = pc;
        stack.checks[i] = (struct check){slot, pc};
        hash = hash_mix(hash, pc);
    }
    stack.count--; /* the innermost return address is the key at the root */
    stack.hook_frame = slot - 1;
    stack.id = (uint32_t)hash >> 1;
    return stack;
}

/* Returns how many lookups hit. */
static int look_up_stacks(struct stack_cache *cache, uintptr_t *memory, uint64_t seed, int count,
                          uint64_t functions) {
    int hits = 0;
    for (int i = 0; i < count; i++) {
        struct fake_stack stack = make_stack(memory, &seed, functions);
        uint32_t id = stack_cache_find(cache, stack.hook_frame);
        hits += id != CACHE_MISS;
        if (id == CACHE_MISS)
            stack_cache_add(cache, stack.hook_frame, stack.checks, stack.count, stack.id);
        assert_int_equal(stack_cache_find(cache, stack.hook_frame), stack.id);
        assert_true(i % 53 || stack_cache_is_valid(cache));
    }
    return hits;
}

static struct stack_cache cache, small;
static const struct stack_cache untouched;
TEST(every_stack_that_was_added_is_found_again) {
    uintptr_t *memory = calloc(WORDS, sizeof *memory);
    for (uint64_t seed = 0; seed < 10; seed++) {
        stack_cache_forget(&cache);
        assert_in_range(look_up_stacks(&cache, memory, seed, 1000, 2 + seed), 1, 999);
        assert_int_equal(look_up_stacks(&cache, memory, seed, 1000, 2 + seed), 1000);
    }
    free(memory);
}

TEST(a_full_cache_starts_again_and_never_gives_a_wrong_id) {
    uintptr_t *memory = calloc(WORDS, sizeof *memory);
    int misses = 30000 - look_up_stacks(&cache, memory, 1, 30000, 10);
    assert_true(misses > (int)CACHE_BRANCHES);
    free(memory);
}

TEST(a_stack_whose_slots_do_not_fit_in_steps_is_left_out) {
    enum { FAR = 1 << 16 };
    static uintptr_t memory[FAR + 1]; /* clang-tidy would take ten minutes over an initialiser */
    memory[1] = memory[FAR] = OUTERMOST;
    memory[2] = CACHE_END_OF_RUN;
    stack_cache_forget(&cache);
    stack_cache_add(&cache, memory, &(struct check){memory + FAR, memory[FAR]}, 1, 7);
    stack_cache_add(&cache, memory, &(struct check){memory + 2, memory[2]}, 1, 8);
    assert_int_equal(stack_cache_find(&cache, memory), CACHE_MISS);
    assert_true(stack_cache_is_valid(&cache));
}

TEST(a_shrunk_cache_is_as_right_and_keeps_to_its_part) {
    static uintptr_t memory[WORDS];
    stack_cache_shrink(&small);
    assert_in_range(look_up_stacks(&small, memory, 1, 5000, 4), 1, 4999);
    assert_memory_equal(small.steps + CACHE_STEPS / 16 + 1, untouched.steps,
                        (CACHE_STEPS / 16 * 15 - 1) * sizeof *small.steps);
    assert_memory_equal(small.branches + 256, untouched.branches, sizeof small.branches / 16 * 15);
}

RUN_TESTS(cmocka_unit_test(a_shrunk_cache_is_as_right_and_keeps_to_its_part),
          cmocka_unit_test(every_stack_that_was_added_is_found_again),
          cmocka_unit_test(a_full_cache_starts_again_and_never_gives_a_wrong_id),
          cmocka_unit_test(a_stack_whose_slots_do_not_fit_in_steps_is_left_out))

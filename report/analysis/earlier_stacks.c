/* An optimised stack is an earlier one with functions left out, and its blocks have the same size:
 *
 *     now:      malloc < Buffer < handle                               32 kB each
 *     earlier:  malloc < Buffer < scratch < openUpload < handle        32 kB each     this one
 *               malloc < Buffer < scratch < thumbnail < handle         40 kB each
 *
 * Where the stacks that fit do not agree on the user's functions, nothing is given back. A stack
 * that has lost all of them keeps its library's frames, as only those tell its blocks from others
 * of the same function. */
#include "report/analysis/earlier_stacks.h"

#include "snapshot/languages.h"

#include <math.h>

#define SIZE_TOLERANCE 0.01
enum { LEAST_BYTES = 32 << 10, STACK_LIMIT = 256, FUNCTION_LIMIT = 128 };

/* Of one stack, innermost first. */
struct functions {
    const char *names[FUNCTION_LIMIT];
    size_t count;
};

static struct functions functions_of(const struct snapshot *snapshot, const struct stack *stack,
                                     enum frame_author least) {
    struct functions list = {.count = 0};
    for (uint32_t level = 0; level < stack->depth && list.count < FUNCTION_LIMIT; level++) {
        const struct frame *frame = stack_frame(snapshot, stack, level);
        if (frame_is_of_language(frame) && frame_author(snapshot, frame) >= least)
            list.names[list.count++] = frame->function;
    }
    return list;
}

static bool is_part_of(const struct functions *part, const struct functions *whole) {
    size_t matched = 0;
    for (size_t i = 0; i < whole->count && matched < part->count; i++)
        matched += whole->names[i] == part->names[matched];
    return matched == part->count;
}

static bool is_optimised(const struct snapshot *snapshot, const struct stack *stack) {
    for (uint32_t level = 0; level < stack->depth; level++)
        if (stack_frame(snapshot, stack, level)->flags & FRAME_OPTIMISED)
            return true;
    return false;
}

double earlier_stacks_block_bytes(const struct sheet *sheet, const struct stack *stack) {
    int64_t blocks =
        stack->figures[ALLOCATED_BLOCKS] + sheet_before(sheet, stack, ALLOCATED_BLOCKS);
    int64_t bytes = stack->figures[ALLOCATED_BYTES] + sheet_before(sheet, stack, ALLOCATED_BYTES);
    return blocks > 0 ? (double)bytes / (double)blocks : 0;
}

struct candidates {
    const struct stack **items;
    size_t count, capacity;
};

/* Without the user's functions to go by, the library's innermost and outermost must do. */
static bool may_have_become(const struct snapshot *snapshot, const struct stack *earlier,
                            const struct functions *now_users, const struct functions *now_all) {
    struct functions all = functions_of(snapshot, earlier, AUTHOR_RUNTIME);
    if (now_users->count)
        return is_part_of(now_users, &all);
    if (now_all->count < 2)
        return false;
    struct functions ends = {{now_all->names[0], now_all->names[now_all->count - 1]}, 2};
    return is_part_of(&ends, &all);
}

static struct candidates find_candidates(const struct sheet *sheet, const struct stack *now) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct functions users = functions_of(snapshot, now, AUTHOR_USER);
    struct functions all = functions_of(snapshot, now, AUTHOR_RUNTIME);
    double bytes = earlier_stacks_block_bytes(sheet, now);
    struct candidates found = {0};
    VEC_EACH (stack, snapshot->stacks)
        if (stack->depth && stack->frames[0] == now->frames[0] && bytes > 0 &&
            fabs(earlier_stacks_block_bytes(sheet, stack) - bytes) <= SIZE_TOLERANCE * bytes &&
            may_have_become(snapshot, stack, &users, &all))
            VEC_PUSH(found, stack);
    return found;
}

/* The one with most of the user's functions, if every other has only those. One that is not
 * optimised has all that it ever had, so it must have the same. */
static const struct stack *choose(const struct snapshot *snapshot, const struct stack *now,
                                  const struct candidates *found) {
    const struct stack *best = now;
    struct functions most = functions_of(snapshot, now, AUTHOR_USER);
    VEC_EACH (stack, *found) {
        struct functions users = functions_of(snapshot, *stack, AUTHOR_USER);
        if (users.count > most.count) {
            best = *stack;
            most = users;
        }
    }
    VEC_EACH (stack, *found) {
        struct functions users = functions_of(snapshot, *stack, AUTHOR_USER);
        bool is_whole = users.count && !is_optimised(snapshot, *stack);
        if (!is_part_of(&users, &most) || (is_whole && users.count < most.count))
            return now;
    }
    return best;
}

/* The first of those that have none of the user's functions, so that all of them agree. */
static const struct stack *first_of_library(const struct snapshot *snapshot,
                                            const struct stack *now,
                                            const struct candidates *found) {
    VEC_EACH (stack, *found)
        if (is_optimised(snapshot, *stack) && !functions_of(snapshot, *stack, AUTHOR_USER).count)
            return *stack;
    return now;
}

/* Then the function that was inlined may be one that no earlier stack names. */
static bool may_have_had_nameless_frames(const struct snapshot *snapshot,
                                         const struct stack *stack) {
    for (uint32_t level = 0; level < stack->depth; level++)
        if (language_names_only_compiled(stack_frame(snapshot, stack, level)))
            return true;
    return false;
}

static struct earlier_stack find_one(const struct sheet *sheet, const struct stack *now) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct candidates found = find_candidates(sheet, now);
    const struct stack *best = choose(snapshot, now, &found);
    struct earlier_stack earlier = {0};
    if (functions_of(snapshot, now, AUTHOR_USER).count) {
        if (may_have_had_nameless_frames(snapshot, now))
            best = now;
        earlier.is_restored = best != now;
    } else {
        struct functions users = functions_of(snapshot, best, AUTHOR_USER);
        if (users.count)
            earlier.inlined = users.names[users.count - 1];
        best = first_of_library(snapshot, now, &found);
    }
    if (best != now)
        earlier.shown = (uint32_t)(best - snapshot->stacks.items) + 1;
    VEC_FREE(found);
    return earlier;
}

static bool has_optimised_frames(const struct snapshot *snapshot) {
    VEC_EACH (frame, snapshot->frames)
        if (frame->flags & FRAME_OPTIMISED)
            return true;
    return false;
}

struct earlier_stack *earlier_stacks_find(const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!has_optimised_frames(snapshot))
        return NULL;
    struct earlier_stack *earlier = must_calloc(snapshot->stacks.count, sizeof *earlier);
    size_t tried = 0;
    for (size_t id = snapshot->stacks.count; id-- && tried < STACK_LIMIT;) {
        const struct stack *stack = &snapshot->stacks.items[id];
        if (llabs(stack->figures[LIVE_BYTES]) < LEAST_BYTES || !is_optimised(snapshot, stack))
            continue;
        tried++;
        earlier[id] = find_one(sheet, stack);
    }
    return earlier;
}

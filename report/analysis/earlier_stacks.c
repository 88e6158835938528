/* An optimised stack is an earlier one with functions left out, and its blocks have the same size:
 *
 *     now:      malloc < Buffer < handle                               32 kB each
 *     earlier:  malloc < Buffer < scratch < openUpload < handle        32 kB each     this one
 *               malloc < Buffer < scratch < thumbnail < handle         40 kB each
 *
 * Where the stacks that fit do not agree on the user's functions, nothing is given back. */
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

static double block_bytes(const struct sheet *sheet, const struct stack *stack) {
    int64_t blocks =
        stack->figures[ALLOCATED_BLOCKS] + sheet_before(sheet, stack, ALLOCATED_BLOCKS);
    int64_t bytes = stack->figures[ALLOCATED_BYTES] + sheet_before(sheet, stack, ALLOCATED_BYTES);
    return blocks > 0 ? (double)bytes / (double)blocks : 0;
}

struct candidates {
    const struct stack **items;
    size_t count, capacity;
};

/* Without the user's functions to go by, the library's innermost must do. */
static bool may_have_become(const struct snapshot *snapshot, const struct stack *earlier,
                            const struct functions *now_users, const struct functions *now_all) {
    struct functions all = functions_of(snapshot, earlier, AUTHOR_RUNTIME);
    if (now_users->count)
        return is_part_of(now_users, &all);
    return now_all->count && is_part_of(&(struct functions){{now_all->names[0]}, 1}, &all);
}

static struct candidates find_candidates(const struct sheet *sheet, const struct stack *now) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct functions users = functions_of(snapshot, now, AUTHOR_USER);
    struct functions all = functions_of(snapshot, now, AUTHOR_RUNTIME);
    double bytes = block_bytes(sheet, now);
    struct candidates found = {0};
    VEC_EACH (stack, snapshot->stacks)
        if (stack->depth && stack->frames[0] == now->frames[0] && bytes > 0 &&
            fabs(block_bytes(sheet, stack) - bytes) <= SIZE_TOLERANCE * bytes &&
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

static bool has_optimised_frames(const struct snapshot *snapshot) {
    VEC_EACH (frame, snapshot->frames)
        if (frame->flags & FRAME_OPTIMISED)
            return true;
    return false;
}

uint32_t *earlier_stacks_find(const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!has_optimised_frames(snapshot))
        return NULL;
    uint32_t *earlier = must_calloc(snapshot->stacks.count, sizeof *earlier);
    size_t tried = 0;
    for (size_t id = snapshot->stacks.count; id-- && tried < STACK_LIMIT;) {
        const struct stack *stack = &snapshot->stacks.items[id];
        if (llabs(stack->figures[LIVE_BYTES]) < LEAST_BYTES || !is_optimised(snapshot, stack))
            continue;
        tried++;
        struct candidates found = find_candidates(sheet, stack);
        const struct stack *best = choose(snapshot, stack, &found);
        if (best != stack)
            earlier[id] = (uint32_t)(best - snapshot->stacks.items) + 1;
        VEC_FREE(found);
    }
    return earlier;
}

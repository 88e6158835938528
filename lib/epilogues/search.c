/* A function must take its frame down before it returns. So its code is followed forward, through
 * jumps, to a return, and what that does to the stack pointer gives the frame:
 *
 *     call malloc;  test rax, rax;  je 1f;  ...  1: add rsp, 24;  pop rbx;  pop rbp;  ret       48
 * bytes
 *
 * Every way to a return gives the same answer, so the first will do. But a way may pass a call that
 * never returns, and run on into the next function. Each processor's file tells that by its own
 * signs, and the search then tries another way. */
#include "epilogues/courses.h"

enum { PENDING_LIMIT = 24, TARGET_LIMIT = 160, STEP_LIMIT = 20000 };

struct search {
    struct course pending[PENDING_LIMIT];
    uint32_t targets[TARGET_LIMIT]; /* that some course has jumped to */
    unsigned pending_count, target_count;
    bool is_partial; /* some way could not be followed */
};

static void add_course(struct search *search, struct course course, int64_t target, size_t size) {
    for (unsigned i = 0; i < search->target_count; i++)
        if (search->targets[i] == target)
            return;
    if ((uint64_t)target >= size || search->pending_count == PENDING_LIMIT ||
        search->target_count == TARGET_LIMIT) {
        search->is_partial = true;
        return;
    }
    course.at = search->targets[search->target_count++] = (uint32_t)target;
    search->pending[search->pending_count++] = course;
}

static struct epilogue epilogue_of(const struct course *course) {
    struct epilogue found = {
        .outcome = EPILOGUE_FOUND, .is_from_bp = course->base == BASE_BP, .cfa_offset = course->sp};
    if (course->return_slot != NO_SLOT)
        found.return_offset = course->return_slot - course->sp;
    if (course->bp_slot != NO_SLOT)
        found.bp_offset = course->bp_slot - course->sp;
    return found;
}

struct epilogue epilogue_find(const uint8_t *code, size_t size, size_t at) {
    enum { LARGEST_FRAME = 1 << 24 };
    if (size > UINT32_MAX || at >= size)
        return (struct epilogue){EPILOGUE_UNKNOWN};
    struct search search = {.pending_count = 1};
    search.pending[0] = (struct course){.at = (uint32_t)at,
                                        .return_slot = NO_SLOT,
                                        .bp_slot = NO_SLOT,
                                        .was_in_call = epilogue_follows_call(code + at, at)};
    for (int steps = 0; search.pending_count;) {
        struct course course = search.pending[--search.pending_count];
        for (enum turn turn = TURN_GOES_ON; turn == TURN_GOES_ON || turn == TURN_BRANCHES;) {
            int64_t target = 0;
            if (steps++ == STEP_LIMIT || course.sp > LARGEST_FRAME || course.sp < -LARGEST_FRAME)
                return (struct epilogue){EPILOGUE_UNKNOWN};
            turn = course_follow(&course, code, size, &target);
            if (turn == TURN_JUMPS || turn == TURN_BRANCHES)
                add_course(&search, course, target, size);
            if (turn == TURN_RETURNS && course.base != BASE_LOST)
                return epilogue_of(&course);
            search.is_partial |= turn == TURN_UNKNOWN || turn == TURN_RETURNS;
        }
    }
    return (struct epilogue){search.is_partial ? EPILOGUE_UNKNOWN : EPILOGUE_NONE};
}

#include "collector/ingest/interpreted_stacks.h"
#include "collector/process/runtimes/runtimes.h"

#include <string.h>

enum { LONGEST_STACK = 1 << 14 };  /* more than any depth that can be set */
#define EVALUATOR_ENTRY UINT32_MAX /* in place of a location: the evaluator was entered here */

bool interpreted_stacks_take_text(struct interpreted_stacks *stacks, const uint64_t *words) {
    uint64_t place = record_value(words[0]);
    if (place > LINE_TEXT_BYTES - TEXT_PIECE_BYTES)
        return false;
    memcpy(stacks->text + place, words + 1, TEXT_PIECE_BYTES);
    return true;
}

bool interpreted_stacks_take_line(struct interpreted_stacks *stacks, struct model *model,
                                  const uint64_t *words) {
    const char *function = stacks->text;
    const char *end = function + LINE_TEXT_BYTES;
    const char *file = memchr(function, 0, LINE_TEXT_BYTES);
    const struct runtime *runtime = runtimes_find(words[1] >> 32);
    if (!runtime || !file || !memchr(file + 1, 0, (size_t)(end - file - 1)))
        return false;
    struct source_line line = {.function = function,
                               .file = file + 1,
                               .number = (uint32_t)words[1],
                               .language = runtime->language};
    source_lines_add(&model->source_lines, &model->paths, record_value(words[0]), line,
                     runtime->further_lines);
    return true;
}

bool interpreted_stacks_define(struct interpreted_stacks *stacks, const struct model *model,
                               uint32_t id, uint32_t caller, uint64_t key) {
    uint32_t location = EVALUATOR_ENTRY;
    if (key != FRAME_EVALUATOR_ENTRY && !source_lines_find(&model->source_lines, key, &location))
        return false;
    while (stacks->steps.count < id) /* the ids of native stacks */
        VEC_PUSH(stacks->steps, (struct interpreted_step){STACK_WHOLE, EVALUATOR_ENTRY});
    VEC_PUSH(stacks->steps, (struct interpreted_step){caller, location});
    return true;
}

/* Moves both outward by one frame, and returns its location. Each frame of the evaluator takes the
 * lines up to the next entry. Those left over, as when the native stack is broken, go outermost. */
static uint32_t step_out(const struct interpreted_stacks *stacks, const struct paths *paths,
                         uint32_t *native, uint32_t *id) {
    const struct path *frame = *native < STACK_FIRST_ID ? NULL : paths_at(paths, *native);
    if (!frame || paths_location(paths, frame->location)->is_in_evaluator) {
        struct interpreted_step step = stacks->steps.items[*id];
        *id = step.caller;
        if (!frame || step.location != EVALUATOR_ENTRY)
            return step.location;
    }
    *native = frame->caller;
    return frame->location;
}

/* A caller has a lower number than its callee, so places fall on the way out. That finds where the
 * way meets the last join's, whose result holds from there on. */
bool interpreted_stacks_join(struct interpreted_stacks *stacks, struct model *model,
                             uint64_t stack_id, uint32_t *path) {
    if (stack_id >= STACK_FIRST_ID && stack_id >= stacks->steps.count)
        return false;
    uint32_t native = *path, id = (uint32_t)stack_id;
    size_t kept = stacks->last.count;
    for (stacks->fresh.count = 0;;) {
        uint64_t place = (uint64_t)native << 32 | id;
        while (kept && stacks->last.items[kept - 1].place > place)
            kept--;
        if (id < STACK_FIRST_ID) {
            *path = id == STACK_CUT ? STACK_CUT : native;
            kept = 0;
            break;
        }
        if (kept && stacks->last.items[kept - 1].place == place) {
            *path = stacks->last.items[kept - 1].path;
            break;
        }
        if (stacks->fresh.count == LONGEST_STACK)
            return false;
        VEC_PUSH(stacks->fresh,
                 (struct joint){.place = place,
                                .location = step_out(stacks, &model->paths, &native, &id)});
    }
    for (stacks->last.count = kept; stacks->fresh.count;) {
        struct joint joint = stacks->fresh.items[--stacks->fresh.count];
        if (joint.location != EVALUATOR_ENTRY)
            *path = paths_find_or_add(&model->paths, (struct path){*path, joint.location});
        joint.path = *path;
        VEC_PUSH(stacks->last, joint);
    }
    return true;
}

void interpreted_stacks_forget_last(struct interpreted_stacks *stacks) {
    stacks->last.count = 0;
}

void interpreted_stacks_release(struct interpreted_stacks *stacks) {
    VEC_FREE(stacks->steps);
    VEC_FREE(stacks->last);
    VEC_FREE(stacks->fresh);
}

#include "collector/ingest/python_stacks.h"

#include <string.h>

enum { LONGEST_STACK = 1 << 13 }; /* more than any depth that can be set */

bool python_stacks_take_text(struct python_stacks *stacks, const uint64_t *words) {
    uint64_t place = record_value(words[0]);
    if (place > LINE_TEXT_BYTES - TEXT_PIECE_BYTES)
        return false;
    memcpy(stacks->text + place, words + 1, TEXT_PIECE_BYTES);
    return true;
}

bool python_stacks_take_line(struct python_stacks *stacks, struct model *model,
                             const uint64_t *words) {
    const char *function = stacks->text, *end = function + LINE_TEXT_BYTES,
               *file = memchr(function, 0, LINE_TEXT_BYTES);
    if (!file || !memchr(file + 1, 0, (size_t)(end - file - 1)))
        return false;
    python_lines_add(&model->python_lines, &model->paths, record_value(words[0]),
                     (struct source_line){function, file + 1, (uint32_t)words[1]});
    return true;
}

bool python_stacks_define(struct python_stacks *stacks, const struct model *model, uint32_t id,
                          uint32_t caller, uint64_t key) {
    uint32_t location = PYTHON_ENTRY;
    if (key != FRAME_PYTHON_ENTRY && !python_lines_find(&model->python_lines, key, &location))
        return false;
    while (stacks->steps.count < id) /* the ids of native stacks */
        VEC_PUSH(stacks->steps, (struct python_step){STACK_WHOLE, PYTHON_ENTRY});
    VEC_PUSH(stacks->steps, (struct python_step){caller, location});
    return true;
}

bool python_stacks_join(struct python_stacks *stacks, struct model *model, uint64_t id,
                        uint32_t *path) {
    stacks->lines.count = 0;
    for (; id >= STACK_FIRST_ID; id = stacks->steps.items[id].caller) {
        if (id >= stacks->steps.count || stacks->lines.count == LONGEST_STACK)
            return false;
        VEC_PUSH(stacks->lines, stacks->steps.items[id].location);
    }
    if (stacks->lines.count)
        *path = paths_interleave(&model->paths, *path, stacks->lines.items, stacks->lines.count,
                                 id == STACK_CUT);
    return true;
}

void python_stacks_release(struct python_stacks *stacks) {
    VEC_FREE(stacks->steps);
    VEC_FREE(stacks->lines);
}

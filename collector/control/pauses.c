#include "collector/control/pauses.h"

static enum pause word_for(const struct process *process, const struct pause_history *history) {
    if (!history->is_paused)
        return PAUSE_NONE;
    if (process->program.settings.paused && history->count == 1)
        return PAUSE_FROM_START;
    return PAUSE_NEW_BLOCKS;
}

void pauses_start(struct process *process, struct model *model) {
    if (process->program.settings.paused && !model->pauses.count)
        pause_history_toggle(&model->pauses, model->heap.clock.now_ms);
    process->block->pause = word_for(process, &model->pauses);
}

void pauses_set(struct process *process, struct model *model, bool is_paused) {
    if (is_paused == model->pauses.is_paused)
        return;
    pauses_check(process, model);
    pause_history_toggle(&model->pauses, model->heap.clock.now_ms);
    process->block->pause = word_for(process, &model->pauses);
}

void pauses_check(struct process *process, const struct model *model) {
    if (process->block->pause != word_for(process, &model->pauses))
        process_note_corruption(process, "a pause that nobody asked for");
}

/* pauses.h: pauses and resumes the recording of new blocks, through the word that the hooks go by.
 */
#pragma once
#include "collector/model/model.h"
#include "collector/process/process.h"

/* For a new process. A forked one is paused if its parent was. */
void pauses_start(struct process *process, struct model *model);
void pauses_set(struct process *process, struct model *model, bool is_paused);
/* Notices a stray write to that word. */
void pauses_check(struct process *process, const struct model *model);

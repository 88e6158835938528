#include "remote/stopped_process.h"

void stopped_process_release(struct stopped_process *process) {
    VEC_FREE(process->layout);
    layout_knowledge_release(&process->knowledge);
    VEC_FREE(process->threads);
    VEC_FREE(process->moving);
    VEC_FREE(process->exiting);
    VEC_FREE(process->stale_words);
    pointer_map_release(&process->pointers);
}

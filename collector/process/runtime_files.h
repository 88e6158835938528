/* runtime_files.h: the perf map and the logs that a runtime writes because of the flags that
 * `mtracer run` gave it. Both do nothing unless the settings say that it did. */
#pragma once
#include "collector/process/process.h"

/* Before the runtime starts: it would let anyone read its map, but keeps the mode of one that is
 * there. */
void runtime_files_prepare(const struct process *process);
/* Once the process has ended, and its last snapshot has its names. */
void runtime_files_remove(const struct process *process);

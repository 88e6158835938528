/* ending.h: whether and how the process has ended. We are not its parent, so we cannot wait for it.
 */
#pragma once
#include "collector/process/process.h"

/* True once its memory is gone, by death or by exec, or it has detached; its `ending` is then set.
 */
bool ending_has_come(struct process *process);
/* Whether an exit call from that thread, which now awaits our answer, is really its vfork child's.
 */
bool ending_is_of_vfork_child(const struct process *process, uint32_t tid);

/* exec.h: hooks on the calls that start another program. They exist so that a snapshot signal that
 * the program ignores is still ignored there, and so that the collector looks soon. */
#pragma once
#include <stdbool.h>

void exec_resolve(void);
/* Such a child often calls exit, which runs its parent's handlers. */
bool exec_failed_in_this_vfork_child(void);

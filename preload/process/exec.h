/* exec.h: hooks on the calls that start another program. They exist so that a snapshot signal that
 * the program ignores is still ignored there, and so that the collector looks soon. */
#pragma once

void exec_resolve(void);

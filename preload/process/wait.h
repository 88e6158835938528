/* wait.h: hooks on the wait family. Pid 1 and subreapers adopt the collectors of the programs
 * that their descendants execute; where it is safe, the hooks reap those unseen. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

void wait_resolve(void);
/* Asks the kernel whether this process adopts orphans. */
bool wait_adopts_orphans(void);
void wait_note_subreaper(void);
void wait_note_keeper(pid_t pid);
/* After an exec, the former program's keeper would raise SIGCHLD as it ends, and then stay a zombie
 * that no plain wait finds. This ends and reaps it, in a bounded time. */
void wait_reap_old_keeper(void);
/* Reaps the adopted collectors that have ended, for a program that never waits for strangers. */
void wait_reap_collectors(void);

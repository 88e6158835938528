/* orphans.h: hooks on the wait family. Pid 1 and subreapers adopt the collectors of the programs
 * that their descendants execute; the hooks reap those, so that the program never sees them. */
#pragma once
#include <stdbool.h>

void orphans_resolve(void);
/* Asks the kernel whether this process adopts orphans. */
bool orphans_come_here(void);
void orphans_note_subreaper(void);

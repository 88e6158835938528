/* signals.h: the snapshot signal. The kernel holds our handler; the program sees, and gets, only
 * the dispositions that it set itself. */
#pragma once
#include <stdbool.h>

void signals_resolve(void);
void signals_start(void);
/* Once the process, or a forked child, is traced: takes up a signal that came before. */
void signals_post_early(void);
/* Gives the kernel the disposition that the program last set. */
void signals_stop(void);
/* Whether the program believes that it ignores the snapshot signal. */
bool signals_is_ignored(void);
/* Round an exec: an ignored signal stays ignored in the new program, and a caught one does not. */
void signals_before_exec(void);
void signals_after_exec(void);
/* Whether the program has a handler of its own for the snapshot signal. */
bool signals_is_handled(void);

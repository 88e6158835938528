/* pauses.h: whether new blocks are being recorded, and when they were not. Draining thread only. */
#pragma once
#include "snapshot/snapshot.h"

/* For a new process, forked or not. */
void pauses_start(void);
void pauses_set(bool is_paused);
/* Notices a stray write to the word that the hooks go by. */
void pauses_check(void);
bool pauses_are_on(void);
bool pauses_have_been(void);
/* States the gaps, if there are any. */
void pauses_describe(struct snapshot *snapshot);

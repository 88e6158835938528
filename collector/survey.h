/* survey.h: holds captures back from the writer until their resident memory has been divided. Those
 * that come while it is at work share the next division. Draining thread only. */
#pragma once
#include "collector/writer.h"

void survey_submit(struct job job);
/* Takes a step that is short enough for the rings not to fill. True if there is more to do. */
bool survey_step(void);
size_t survey_backlog(void);
/* In a forked collector. */
void survey_forget(void);

/* two_runs.h: the moment at which two runs are best compared. That is their ends, unless the
 * program tidies up at its exit, which hides what the runs differed in until then. */
#pragma once
#include "sources/source.h"

/* Gives true, and an entry of each source, if the runs differ far more at their latest common
 * numbered snapshot, or else at their peaks, than at their exits. Families must be measured. */
bool two_runs_find_moment(struct source *const sources[2], const struct source_entry *found[2]);

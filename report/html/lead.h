/* lead.h: what a page says first of one run, so that it agrees with `diff` and `trend`. */
#pragma once
#include "report/html/series.h"

/* Appends the member "lead": the two moments and the figure that best show what grew, and what the
 * heap does not explain of that. Nothing, if the run has no series. */
void html_add_lead(struct buffer *out, const struct snapshot_series *series);

/* findings.h: the conclusion from snapshots, scans and the kernel's figures: a short ranked list
 * that adds up to the growth, or with one look to the size. Every report that draws a conclusion
 * takes it from here. */
#pragma once
#include "report/findings/finding.h"

/* Of one process or several. The findings do not point to the looks. */
void findings_draw(struct findings *findings, const struct family_looks *family);
/* Of a sheet that is a difference. */
void findings_of_difference(struct findings *findings, const struct sheet *difference);
/* Of two runs. If the later is the smaller, the findings are what went away. */
void findings_of_pair(struct findings *findings, struct sheet *const pair[2]);
void findings_release(struct findings *findings);

bool findings_have_growth(const struct findings *findings);
/* Other than what is counted for its whole control group or machine. */
bool findings_have_own_growth(const struct findings *findings);
/* "gateway (4100): RSS 1.2 GB, +38.4 MB in 30 s. 97% of the growth is explained." */
const char *findings_headline(struct arena *home, const struct findings *findings);
/* "+31.0 MB, growing" */
const char *finding_amount(struct arena *home, const struct finding *finding, bool is_change);
/* Which processes of a family have it; NULL if there is only one process. */
const char *finding_processes(struct arena *home, const struct findings *findings,
                              const struct finding *finding);

/* findings_text.h: findings for a terminal, and as JSON. Either fits in a ticket. */
#pragma once
#include "report/findings/source_files.h"
#include "report/text/json.h"

/* At most 30 lines. */
void report_findings(const struct screen *screen, const struct findings *findings,
                     struct source_files *files);
/* The first finding alone, under that title. Without `files` it is cut to one line. Returns the
 * lines taken. */
size_t report_leading_finding(const struct screen *screen, const struct findings *findings,
                              struct source_files *files, const char *title);

/* At most 32 kB. */
void report_findings_json(FILE *out, const struct findings *findings, struct source_files *files);
/* Begins a finding's object, which the caller closes. `files` may be NULL. */
void findings_json_begin(struct buffer *out, const struct finding *finding,
                         struct source_files *files);

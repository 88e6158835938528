/* conclusion.h: the page's findings, and its lines of source. Each adds a member to its data. */
#pragma once
#include "report/findings/source_files.h"

/* `files` may be NULL. */
void html_add_conclusion(struct buffer *out, const struct findings *findings,
                         struct source_files *files);
/* The lines round each of the snapshot's frames. */
void html_add_sources(struct buffer *out, const struct snapshot *snapshot,
                      struct source_files *files);

/* run.h: the part of a page's data that belongs to one source. */
#pragma once
#include "report/html/series.h"

/* A page's stacks are viewed ones; a path gathers those whose innermost frames read the same. */
struct html_numbers {
    const uint32_t *stack_of; /* by the series's catalogue; UINT32_MAX if filtered out */
    const uint32_t *path_of;  /* by the page's stack */
    size_t stack_count, path_count;
};

/* What the page takes for two more figures, after the snapshot's own. */
extern const struct figure_info html_held_figures[2];

void html_add_run(struct buffer *out, const struct snapshot_series *series,
                  struct html_numbers numbers);
/* A JSON string of text that is safe to show; the empty one for NULL. */
void html_add_text(struct buffer *out, const char *text);
/* A member that lists such strings, with a comma before it. */
void html_add_texts(struct buffer *out, const char *name, const char *const *texts, size_t count);

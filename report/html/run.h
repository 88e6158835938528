/* run.h: the part of a page's data that belongs to one source. */
#pragma once
#include "report/html/series.h"

/* A page's stacks are viewed ones; a path gathers those whose innermost frames read the same. */
struct html_numbers {
    const uint32_t *stack_of; /* by the series's catalogue; UINT32_MAX if filtered out */
    const uint32_t *path_of;  /* by the page's stack */
    size_t stack_count, path_count;
};

/* The bytes and blocks by holder. The page takes them for two more figures, after FIGURE_COUNT. */
extern const struct figure_info html_held_figures[2];

void html_add_run(struct buffer *out, const struct snapshot_series *series,
                  struct html_numbers numbers);

/* select.h: changes what a snapshot's live figures mean, before any view is applied. Each drops the
 * other figures, and totals what it leaves out in a note. */
#pragma once
#include "report/analysis/view.h"

/* Blocks that are at least that old. */
bool select_older(struct sheet *sheet, int64_t age_ms, struct error *err);
/* Leaves in `later` the blocks born since `earlier`, and nothing in `earlier`. */
bool select_new(struct sheet *earlier, struct sheet *later, struct error *err);
/* The blocks of a named heap, in place of malloc's. False if there is no such heap. */
bool select_heap(struct sheet *sheet, const char *name);
/* One stack for each process of a family, of those of its own blocks that the view's filters let
 * through; and one for what only heirs still have. */
struct sheet *select_processes(const struct sheet *sheet, const struct view *view,
                               struct error *err);
/* One stack for each thread, of what the view's filters let through. `later`, which may be the
 * same snapshot, decides which threads have ended; without it, threads merge by name. */
struct sheet *select_threads(const struct sheet *sheet, const struct snapshot *later,
                             const struct view *view, struct error *err);

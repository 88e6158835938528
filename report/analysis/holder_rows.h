/* holder_rows.h: turns what a scan found into stacks, so that differences, trends, filters and
 * exports work on holders as they do on call paths. */
#pragma once
#include "report/analysis/view.h"

/* Moves each stack's live figures to new stacks with the same frames, one for each holder; by size,
 * for each size class. The totals stay as they are. False if the snapshot has no holders. */
bool holder_rows_split(struct sheet *sheet, enum grouping grouping, struct error *err);
/* A new sheet with a stack for each holding of the lost cycles (`root` is ROOT_CYCLE), or of the
 * other lost blocks that were not recorded (ROOT_LOST); NULL if there are none. `stack_map` is that
 * of a view of the leaks of `sheet`: what that view hid is left out. */
struct sheet *holder_rows_of_lost(const struct sheet *sheet, enum holder_kind root,
                                  const uint32_t *stack_map);
bool holder_rows_is_lost(const struct snapshot *snapshot, uint32_t holder);

/* The holder of `to` whose row, in that view, has the blocks of a split stack of `from`. `known` is
 * as for holder_import. */
uint32_t holder_rows_import(struct snapshot *to, const struct snapshot *from, uint32_t holder,
                            const struct view *view, uint32_t *known);
#define UNSURE_MARK "(owner unsure)"
/* The holder at which the doubt on most of the row's bytes starts, or 0. */
static inline uint32_t holder_rows_doubted(const struct row *row) {
    return row->doubt_lead >= 0 ? row->doubted : 0;
}

/* What people read for one holder of a path; NULL if it adds nothing. It lives in `home`. */
const char *holder_rows_label(struct arena *home, const struct snapshot *snapshot,
                              const struct holder *holder);
/* The labels of a whole path, root first. A variable's first field is joined to it, as in
 * "bus.listeners (bus.cc:21)". Returns their count. */
size_t holder_rows_labels(struct arena *home, const struct snapshot *snapshot, uint32_t holder,
                          const char *labels[HOLDER_DEPTH_LIMIT]);
/* Who else holds blocks on that path, one a line; NULL if nobody does. It lives in `home`. */
const char *holder_rows_others(struct arena *home, const struct snapshot *snapshot,
                               uint32_t holder);
/* What the blocks at the end of that path are, with no word of the way there. It lives in `home`.
 */
const char *holder_rows_structure(struct arena *home, const struct snapshot *snapshot,
                                  uint32_t holder);
/* Appends what is said of a row in doubt, with the rivals that fit in `room`. What is sure comes
 * first, as in "152 B blocks; owner unsure: cycle, or lost". */
void holder_rows_add_doubt(struct buffer *text, size_t room, struct arena *home,
                           const struct snapshot *snapshot, const struct row *row);
/* The words before a row's frames: "made in", or less if they are not those of all its blocks. */
const char *holder_rows_maker_lead(const struct row *row, const struct stack *stack);

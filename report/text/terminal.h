/* terminal.h: the pieces that all text reports share. On a screen without `out` they print nothing
 * but still count lines, which is how a report finds out what will fit. */
#pragma once
#include "base/text.h"
#include "report/analysis/view_result.h"

enum ink { INK_PLAIN, INK_BOLD, INK_FAINT, INK_GREW, INK_SHRANK, INK_WARNING };

/* `text` is safe to show, and is padded to `width`: on the left if that is positive. */
void terminal_put(const struct screen *screen, enum ink ink, int width, const char *text);
/* Makes the text safe, and wraps it at blanks. Returns the lines that it took. */
__attribute__((format(printf, 3, 4))) size_t terminal_say(const struct screen *screen, enum ink ink,
                                                          const char *format, ...);
/* The columns that are left; without a limit, SIZE_MAX. */
size_t terminal_room_beside(const struct screen *screen, size_t used);
/* Safe text that is too long loses its middle. Returns the columns taken. */
size_t terminal_put_cut(const struct screen *screen, enum ink ink, size_t room, const char *text);
/* Ends a line that has `used` columns so far with `text`, cut to fit. */
void terminal_end_line(const struct screen *screen, enum ink ink, size_t used, const char *text);
/* Appends as much of `text` as fits in `columns`, and then "…" if there is more. */
void terminal_add_start(struct buffer *out, const char *text, size_t columns);

struct short_text terminal_figure(enum figure figure, int64_t value, bool sign);
/* "bytes" or "blocks" */
const char *terminal_unit(enum figure figure);
/* A negative size is one that is not known, and gives "-". */
struct short_text terminal_rss(int64_t rss_bytes);
/* "12.8 MB (24,428 blocks)", as far as the snapshot has those figures. */
const char *terminal_amount(struct arena *home, const struct sheet *sheet, enum figure metric,
                            const int64_t *figures);
static inline enum ink terminal_ink_for(const struct sheet *sheet, int64_t value) {
    if (!sheet->difference || !value)
        return INK_PLAIN;
    return value > 0 ? INK_GREW : INK_SHRANK;
}

/* Whether the user has said how much to show, so that a report need not choose. */
static inline bool terminal_has_own_limit(const struct view *view) {
    return view->top || view->threshold || view->threshold_percent;
}

static inline bool terminal_is_of_live_heap(enum figure metric) {
    return metric == LIVE_BYTES || metric == LIVE_BLOCKS;
}

static inline bool terminal_is_of_leaks(enum figure metric) {
    return metric == UNREACHABLE_BYTES || metric == UNREACHABLE_BLOCKS;
}

/* Two lines, for sizes and for lifetimes, indented by `used` columns. */
void terminal_histograms(const struct screen *screen, size_t used,
                         const struct histogram *histogram);

/* The total, and why it may not be exact. Returns the lines taken. */
size_t terminal_head(const struct screen *screen, const struct sheet *sheet,
                     const struct view *view);
/* What the heap does not explain of that change. Returns the lines taken. */
size_t terminal_reconcile(const struct screen *screen, const struct balance *before,
                          const struct balance *after, const char *when);
/* The control group's charge, unless terminal_reconcile gives it. `before` may be NULL. */
size_t terminal_calm_bill(const struct screen *screen, const struct balance *before,
                          const struct balance *after);
size_t terminal_warnings(const struct screen *screen, const struct snapshot *snapshot);
/* Says that every block can be reached. Returns the lines taken. */
size_t terminal_say_none_lost(const struct screen *screen, bool may_have_unread_blocks);
/* What was left out. `small_things` names what HIDDEN_SMALL counts. */
void terminal_hidden(const struct screen *screen, const struct view_result *viewed,
                     const struct view *view, const char *small_things);
/* How RSS divides, which snapshot it is, and notes. Returns the lines taken. */
size_t terminal_notes(const struct screen *screen, const struct view_result *viewed,
                      const struct view *view);

/* How many columns a path may take beside `used` others, over the lines that terminal_path uses. */
size_t terminal_path_columns(const struct screen *screen, size_t used);
/* Ends the line with the stack's frames. Returns the lines taken; without `screen->out`, it only
 * counts them. */
size_t terminal_path(const struct screen *screen, size_t used, const struct sheet *sheet,
                     const struct stack *stack);
/* Appends the stack's frames as one line that is safe to show. */
void terminal_add_path(struct buffer *out, const struct snapshot *snapshot,
                       const struct stack *stack, bool is_shortened);

/* terminal.h: the pieces that all text reports share. */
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

struct short_text terminal_figure(enum figure figure, int64_t value, bool sign);
/* "12.8 MB (24,428 blocks)", as far as the snapshot has those figures. */
const char *terminal_amount(struct arena *home, const struct sheet *sheet, enum figure metric,
                            const int64_t *figures);
static inline enum ink terminal_ink_for(const struct sheet *sheet, int64_t value) {
    return !sheet->difference || !value ? INK_PLAIN : value > 0 ? INK_GREW : INK_SHRANK;
}

static inline bool terminal_is_of_leaks(enum figure metric) {
    return metric == UNREACHABLE_BYTES || metric == UNREACHABLE_BLOCKS;
}

/* Two lines, for sizes and for lifetimes, indented by `used` columns. */
void terminal_histograms(const struct screen *screen, size_t used,
                         const struct histogram *histogram);

/* The total, what snapshot it is of, and why it may not be exact. Returns the lines taken. */
size_t terminal_head(const struct screen *screen, const struct sheet *sheet,
                     const struct view *view);
size_t terminal_warnings(const struct screen *screen, const struct snapshot *snapshot);
/* What was left out. `small_things` names what HIDDEN_SMALL counts. */
void terminal_hidden(const struct screen *screen, const struct view_result *viewed,
                     const struct view *view, const char *small_things);
/* How RSS divides, which snapshot it is, and notes. Returns the lines taken. */
size_t terminal_notes(const struct screen *screen, const struct view_result *viewed,
                      const struct view *view);

/* How many columns a path may take beside `used` others, over the lines that terminal_path uses. */
size_t terminal_path_columns(const struct screen *screen, size_t used);
/* Ends the line with the stack's frames. Returns the lines taken; without `screen->out`, only that.
 */
size_t terminal_path(const struct screen *screen, size_t used, const struct sheet *sheet,
                     const struct stack *stack);
/* Appends the stack's frames as one line that is safe to show. */
void terminal_add_path(struct buffer *out, const struct snapshot *snapshot,
                       const struct stack *stack, bool is_shortened);

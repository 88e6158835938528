/* view_options.h: from options to a view, and from a view to output. */
#pragma once
#include "base/buffer.h"
#include "cli/command.h"

/* The caller releases the view's filter, even after a failure. */
bool view_from_arguments(struct view *view, const struct arguments *arguments, struct error *err);
/* Runs a command's `work` with the view that the options ask for, and then releases that view. Both
 * return as commands do. */
int view_run(struct arguments *arguments,
             int (*work)(struct arguments *arguments, struct view *view, struct error *err),
             struct error *err);
/* Writes to the --output file, which is replaced only once it is whole; or to standard output. */
bool view_write(const struct arguments *arguments, const struct buffer *contents,
                struct error *err);
/* False, with the cause, if the view asks for figures that the sheet lacks. */
bool view_fits(const struct view *view, const struct sheet *sheet, struct error *err);
/* Prints the report that the options ask for and applies --fail-over. Returns as commands do. */
int view_show(FILE *out, const struct view *view, const struct arguments *arguments,
              const struct sheet *sheet, struct error *err);

/* Says why a snapshot has no unreachable figures, if it has none. */
bool view_needs_scan(const struct snapshot *snapshot, struct error *err);

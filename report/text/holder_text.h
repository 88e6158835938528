/* holder_text.h: holders, types and size classes, for a terminal and as JSON. */
#pragma once
#include "report/text/json.h"

/* Ends the line with a row's holder, and says below it who made the blocks and who else holds them;
 * or, if it has no holder, with its frames. Returns the lines taken; without `screen->out`, it only
 * counts them. */
size_t holder_text_where(const struct screen *screen, size_t used, const struct sheet *sheet,
                         const struct stack *stack);
/* One line with the largest roots of a view by holder. Returns the lines taken. */
size_t holder_text_roots(const struct screen *screen, const struct sheet *sheet);

/* The name of the JSON list for a grouping that needs a scan. */
const char *holder_json_list_name(enum grouping grouping);
/* Adds the root, path and confidence of a row of a view by holder. */
void holder_json_add_holder(struct buffer *out, struct arena *home, const struct sheet *sheet,
                            const struct stack *stack);
/* Begins a row's object, which the caller closes. */
void holder_json_begin_row(struct buffer *out, struct json_frames *frames,
                           const struct sheet *sheet, const struct stack *stack);
/* Adds a list of that name, with the view's rows. */
void holder_json_add_list(struct buffer *out, const char *name, const struct sheet *sheet,
                          const struct view *view);

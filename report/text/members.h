/* members.h: the processes of a family, as text and JSON. */
#pragma once
#include "base/buffer.h"
#include "report/analysis/family_course.h"
#include "report/analysis/view.h"

/* The processes that have most of their own, or changed most. Nothing for fewer than two. Returns
 * the lines taken. */
size_t members_put_largest(const struct screen *screen, const struct sheet *sheet, size_t top,
                           bool by_pages);
/* "7 processes, 1 of them ended"; it lives in `home`. */
const char *members_count_text(struct arena *home, size_t count, size_t ended);
/* Puts the member's pid and command, as the end of a line that has `used` columns. */
void members_end_line(const struct screen *screen, size_t used, const struct member *member);
/* Adds the list `processes`, unless there are none. */
void members_add_json(struct buffer *out, const struct sheet *sheet);
/* Adds the list `processes` with a verdict and a rate for each, unless there are none. */
void members_add_judged_json(struct buffer *out, const struct judged_members *members);

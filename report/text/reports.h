/* reports.h: a snapshot or a difference, as text or JSON. Each returns the total of the view's
 * metric over the stacks that its filters let through. */
#pragma once
#include "base/text.h"
#include "report/analysis/history.h"
#include "sources/source.h"

/* A difference is shown by pages if the view allows, and the heap does not explain it. */
int64_t report_ranked(const struct screen *screen, const struct sheet *sheet, struct view view);
/* All that a scan found, on one screen. */
int64_t report_overview(const struct screen *screen, const struct sheet *sheet, struct view view);
/* Only the first rows of a ranked view, under headings unless `heading` is NULL. Returns the lines
 * taken. */
size_t report_rows(const struct screen *screen, const struct sheet *sheet, struct view view,
                   size_t top, const char *heading);
/* The largest of what is resident outside the heap, if that is notable. Returns the lines taken. */
size_t report_outside_heap(const struct screen *screen, const struct sheet *sheet, struct view view,
                           size_t top);
int64_t report_tree(const struct screen *screen, const struct sheet *sheet, struct view view);
int64_t report_json(FILE *out, const struct sheet *sheet, const struct view *view);

/* A trend needs three moments. Without `has_clock`, the moments' times are not milliseconds. */
void report_trend(const struct screen *screen, const struct history *history, struct view view,
                  bool has_clock);
void report_trend_json(FILE *out, const struct history *history, const struct view *view,
                       bool has_clock);

/* `latest` may be NULL; its timeline gives a finer chart. */
void report_list(const struct screen *screen, const struct source *source,
                 const struct sheet *latest);
void report_list_json(FILE *out, const struct source *source, const struct sheet *latest);
/* A time in one of massif's units, or in heaptrack's "s". */
struct short_text report_time(double time, const char *unit);

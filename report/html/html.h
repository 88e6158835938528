/* html.h: one or two runs as an HTML page that needs nothing else. report/web/model.js reads its
 * data. */
#pragma once
#include "report/analysis/view.h"
#include "report/html/series.h"

/* With two runs, the first is "before". A page that is served fetches itself again now and then. */
void html_write(struct buffer *out, const struct snapshot_series *runs, size_t count,
                struct view view, bool is_served);

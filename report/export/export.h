/* export.h: a snapshot in other tools' formats. */
#pragma once
#include "base/buffer.h"
#include "report/analysis/view.h"

struct export_format {
    const char *name;
    bool takes_difference, is_binary;
    bool is_for_reading; /* by people, so names are shortened unless --full */
    void (*write)(struct buffer *out, const struct sheet *sheet, const struct view *view);
};
extern const struct export_format export_formats[]; /* ends with a NULL name */

/* Applies the view's filters, and returns how much of its metric they left out. */
int64_t export_snapshot(struct buffer *out, const struct export_format *format,
                        const struct sheet *sheet, const struct view *view);

void export_callgrind(struct buffer *out, const struct sheet *sheet, const struct view *view);
void export_dot(struct buffer *out, const struct sheet *sheet, const struct view *view);
void export_pprof(struct buffer *out, const struct sheet *sheet, const struct view *view);

/* Each frame's name, safe to show. They live in `home`. */
const char **export_frame_names(struct arena *home, const struct snapshot *snapshot);

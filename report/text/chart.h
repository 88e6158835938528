/* chart.h: a quantity over time, drawn in block characters. */
#pragma once
#include "base/buffer.h"

struct sample {
    double time, value;
};

/* For each of `width` equal spans of the time, the highest value in it; between samples, the line
 * that joins them. Returns the highest of all. */
double chart_columns(const struct sample *samples, size_t count, double *columns, size_t width);
/* Appends row `row` of `height`, counted from the bottom, of columns scaled from 0 to `top`. */
void chart_add_row(struct buffer *out, const double *columns, size_t width, double top, size_t row,
                   size_t height);
/* The character that is `eighths` high, from 0 to 8. */
const char *chart_block(int eighths);

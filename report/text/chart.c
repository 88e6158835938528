#include "report/text/chart.h"

#include <math.h>
#include <sys/param.h>

enum { EIGHTHS_PER_ROW = 8 };

/* Fills the columns between two samples with the line that joins them. */
static void join(double *columns, size_t from_x, double from_value, size_t to_x, double to_value) {
    for (size_t x = from_x + 1; x < to_x; x++)
        columns[x] =
            from_value + (to_value - from_value) * (double)(x - from_x) / (double)(to_x - from_x);
}

double chart_columns(const struct sample *samples, size_t count, double *columns, size_t width) {
    for (size_t x = 0; x < width; x++)
        columns[x] = 0;
    if (!count)
        return 0;
    double start = samples[0].time, end = start;
    for (size_t i = 0; i < count; i++) {
        start = fmin(start, samples[i].time);
        end = fmax(end, samples[i].time);
    }
    double top = 0;
    for (size_t i = 0, last_x = 0; i < count; i++) {
        double place; /* from 0 to 1 */
        if (end > start)
            place = (samples[i].time - start) / (end - start);
        else /* no time has passed, so the samples are spread evenly */
            place = (double)i / fmax(1, (double)count - 1);
        size_t x = (size_t)(place * (double)(width - 1) + 0.5);
        if (i)
            join(columns, last_x, samples[i - 1].value, x, samples[i].value);
        columns[x] = fmax(columns[x], samples[i].value);
        top = fmax(top, samples[i].value);
        last_x = x;
    }
    return top;
}

const char *chart_block(int eighths) {
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (eighths < 0)
        return blocks[0];
    return blocks[MIN(eighths, EIGHTHS_PER_ROW)];
}

void chart_add_row(struct buffer *out, const double *columns, size_t width, double top, size_t row,
                   size_t height) {
    for (size_t x = 0; x < width; x++) {
        int eighths = 0; /* of the whole column */
        if (top > 0)
            eighths = (int)ceil(columns[x] / top * (double)height * EIGHTHS_PER_ROW);
        buffer_add_text(out, chart_block(eighths - (int)row * EIGHTHS_PER_ROW));
    }
}

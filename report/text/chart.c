#include "report/text/chart.h"

#include <math.h>

double chart_columns(const struct sample *samples, size_t count, double *columns, size_t width) {
    double start = count ? samples[0].time : 0, end = start, top = 0;
    for (size_t i = 0; i < count; i++) {
        start = fmin(start, samples[i].time);
        end = fmax(end, samples[i].time);
    }
    for (size_t x = 0; x < width; x++)
        columns[x] = 0;
    for (size_t i = 0, last = 0; i < count; i++) {
        double place = end > start ? (samples[i].time - start) / (end - start)
                                   : (double)i / fmax(1, (double)count - 1);
        size_t x = (size_t)(place * (double)(width - 1) + 0.5);
        for (size_t between = last + 1; i && between < x; between++)
            columns[between] = samples[i - 1].value + (samples[i].value - samples[i - 1].value) *
                                                          (double)(between - last) /
                                                          (double)(x - last);
        columns[x] = fmax(columns[x], samples[i].value);
        top = fmax(top, samples[i].value);
        last = x;
    }
    return top;
}

const char *chart_block(int eighths) {
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    return blocks[eighths < 0 ? 0 : eighths > 8 ? 8 : eighths];
}

void chart_add_row(struct buffer *out, const double *columns, size_t width, double top, size_t row,
                   size_t height) {
    for (size_t x = 0; x < width; x++)
        buffer_add_text(
            out,
            chart_block(top > 0 ? (int)ceil(columns[x] / top * (double)height * 8) - (int)row * 8
                                : 0));
}

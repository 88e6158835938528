#include "report/text/terminal.h"

static struct short_text bound_text(unsigned class) {
    int64_t bound = histogram_bound(class) ? histogram_bound(class) : histogram_bound(class - 1);
    return class < SIZE_CLASSES ? text_bytes(bound, false) : text_duration((double)bound);
}

static void put_classes(const struct screen *screen, size_t used, const struct histogram *histogram,
                        unsigned first, unsigned end) {
    struct buffer line = {0};
    for (unsigned class = first; class < end; class ++)
        if (histogram_count(histogram, class))
            buffer_printf(&line, "%s%s %s %s", line.count ? ", " : "",
                          text_count(histogram_count(histogram, class), false).text,
                          !histogram_bound(class) ? "over"
                          : first                 ? "under"
                                                  : "up to",
                          bound_text(class).text);
    if (line.count)
        terminal_say(screen, INK_FAINT, "%*s%s: %s", (int)used, "", first ? "lifetimes" : "sizes",
                     buffer_text(&line));
    VEC_FREE(line);
}

void terminal_histograms(const struct screen *screen, size_t used,
                         const struct histogram *histogram) {
    put_classes(screen, used, histogram, 0, SIZE_CLASSES);
    put_classes(screen, used, histogram, SIZE_CLASSES, HISTOGRAM_CLASSES);
}

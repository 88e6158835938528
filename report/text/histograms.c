/* A row's histograms of sizes and of lifetimes, as a line of text each. */
#include "report/text/terminal.h"

struct histogram_part {
    const char *title;
    const char *before_bound;
    unsigned first_class, end_class;
};

static const struct histogram_part parts[] = {
    {.title = "sizes", .before_bound = "up to", .first_class = 0, .end_class = SIZE_CLASSES},
    {.title = "lifetimes",
     .before_bound = "under",
     .first_class = SIZE_CLASSES,
     .end_class = HISTOGRAM_CLASSES},
};

static struct short_text bound_text(unsigned class, int64_t bound) {
    if (class < SIZE_CLASSES)
        return text_bytes(bound, false);
    return text_duration((double)bound);
}

/* "12 up to 64 B". A class that has no bound is "over" that of the class before it. */
static void add_class(struct buffer *line, const struct histogram_part *part, unsigned class,
                      int64_t count) {
    const char *before_bound = part->before_bound;
    int64_t bound = histogram_bound(class);
    if (!bound) {
        before_bound = "over";
        bound = histogram_bound(class - 1);
    }
    buffer_printf(line, "%s %s %s", text_count(count, false).text, before_bound,
                  bound_text(class, bound).text);
}

static void put_part(const struct screen *screen, size_t used, const struct histogram *histogram,
                     const struct histogram_part *part) {
    struct buffer line = {0};
    for (unsigned class = part->first_class; class < part->end_class; class ++) {
        int64_t count = histogram_count(histogram, class);
        if (!count)
            continue;
        if (line.count)
            buffer_add_text(&line, ", ");
        add_class(&line, part, class, count);
    }
    if (line.count)
        terminal_say(screen, INK_FAINT, "%*s%s: %s", (int)used, "", part->title,
                     buffer_text(&line));
    VEC_FREE(line);
}

void terminal_histograms(const struct screen *screen, size_t used,
                         const struct histogram *histogram) {
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        put_part(screen, used, histogram, &parts[i]);
}

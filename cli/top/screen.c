#include "cli/top/screen.h"

#include "base/text.h"
#include "report/text/chart.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <sys/param.h>

enum { HEAP_COLOUR = 1, RSS_COLOUR, GREW_COLOUR, SHRANK_COLOUR, WARNING_COLOUR };
enum { LABEL_COLUMNS = 11, CHART_ROWS = 4, GROWTH_COLUMN = 11, GROWTH_COLUMNS = 10 };
enum { ESCAPE_DELAY_MS = 50, LINE_LIMIT_BYTES = 4096 };
/* With less room than this, the charts are left out. */
enum { ROWS_FOR_CHARTS = 3 * CHART_ROWS, COLUMNS_FOR_CHARTS = 4 * LABEL_COLUMNS };

bool top_screen_start(struct screen terminal) {
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    if (terminal.rows) {
        unsetenv("LINES"); /* curses would keep to these when the terminal is resized */
        unsetenv("COLUMNS");
    }
    if (!newterm(NULL, stdout, stdin))
        return false;
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    curs_set(0);
    set_escdelay(ESCAPE_DELAY_MS);
    static const short colours[] = {COLOR_CYAN, COLOR_MAGENTA, COLOR_RED, COLOR_GREEN,
                                    COLOR_YELLOW};
    if (terminal.colour && start_color() == OK && use_default_colors() == OK)
        for (size_t i = 0; i < COUNT_OF(colours); i++)
            init_pair((short)(HEAP_COLOUR + i), colours[i], -1);
    return true;
}

void top_screen_end(void) {
    endwin(); /* the screen lasts until the exit: delscreen loses part of it in newer versions */
}

__attribute__((format(printf, 4, 5))) static void put(int row, int column, attr_t attributes,
                                                      const char *format, ...) {
    va_list args;
    va_start(args, format);
    struct buffer safe = text_format_safe(LINE_LIMIT_BYTES, format, args);
    va_end(args);
    attrset(attributes);
    if (column < COLS)
        mvaddnstr(row, column, buffer_text(&safe),
                  (int)text_fit(buffer_text(&safe), (size_t)(COLS - column)));
    VEC_FREE(safe);
}

static void draw_chart(const struct snapshot *now, bool is_rss, int row, int column, int columns) {
    size_t width = (size_t)(columns - LABEL_COLUMNS);
    size_t count = 0;
    struct sample *samples = must_calloc(now->timeline.count, sizeof *samples);
    double *values = must_calloc(width, sizeof *values);
    VEC_EACH (point, now->timeline)
        samples[count++] = (struct sample){(double)point->time_ms,
                                           (double)(is_rss ? point->rss_bytes : point->live_bytes)};
    double top = chart_columns(samples, count, values, width);
    struct buffer line = {0};
    for (int i = 0; i < CHART_ROWS; i++) {
        line.count = 0;
        chart_add_row(&line, values, width, top, (size_t)(CHART_ROWS - 1 - i), CHART_ROWS);
        put(row + i, column + LABEL_COLUMNS, COLOR_PAIR(is_rss ? RSS_COLOUR : HEAP_COLOUR), "%s",
            buffer_text(&line));
    }
    put(row, column, A_DIM, "%10s", text_bytes(llround(top), false).text);
    put(row + CHART_ROWS - 1, column, A_NORMAL, "%10s", is_rss ? "RSS" : "heap");
    VEC_FREE(line);
    free(samples);
    free(values);
}

static const char *state_of(const struct watch *watch) {
    if (watch->has_ended)
        return watch_ending(watch);
    return watch->status.told.is_paused ? "paused" : "running";
}

/* Returns the first row that it leaves free. */
static int draw_head(const struct watch *watch) {
    const struct snapshot *now = watch->now;
    put(0, 0, A_DIM, "%d, %s at %s, mark at %s: %s", watch->traced.pid, state_of(watch),
        text_duration((double)now->facts[FACT_TIME_MS]).text,
        text_duration((double)watch->mark->facts[FACT_TIME_MS]).text, watch->status.told.command);
    struct buffer summary = {0};
    watch_add_summary(&summary, watch);
    put(1, 0, A_BOLD, "%s", buffer_text(&summary));
    VEC_FREE(summary);
    int row = 2;
    VEC_EACH (warning, now->warnings)
        put(row++, 0, COLOR_PAIR(WARNING_COLOUR), "warning: %s", warning->text);
    if (LINES - row < ROWS_FOR_CHARTS || COLS < COLUMNS_FOR_CHARTS)
        return row;
    draw_chart(now, false, row, 0, COLS / 2);
    draw_chart(now, true, row, COLS / 2, COLS / 2);
    return row + CHART_ROWS;
}

static void draw_heading(enum watch_key sorted_by, int row) {
    /* Where each key's word is in WATCH_HEADING. */
    static const struct {
        int column, width;
    } words[WATCH_KEYS] = {
        [WATCH_LIVE] = {6, 4}, [WATCH_GROWTH] = {15, 6}, [WATCH_CALLS] = {30, 5}};
    put(row, 0, A_REVERSE, "%-*s", COLS, WATCH_HEADING);
    mvchgat(row, words[sorted_by].column, words[sorted_by].width, A_BOLD | A_UNDERLINE, 0, NULL);
}

/* Keeps the selection on one of the `count` rows, and in sight. */
static void scroll_to_selection(struct top_screen *screen, size_t count) {
    if (screen->selected >= count)
        screen->selected = count ? count - 1 : 0;
    if (screen->selected < screen->first_shown)
        screen->first_shown = screen->selected;
    else if (screen->selected >= screen->first_shown + screen->visible_rows)
        screen->first_shown = screen->selected + 1 - screen->visible_rows;
}

static void draw_rows(struct top_screen *screen, const struct watch *watch, int row) {
    draw_heading(screen->key, row++);
    int room = LINES - 1 - row;
    screen->visible_rows = (size_t)MAX(room, 1);
    size_t count = watch->rows.count;
    scroll_to_selection(screen, count);
    struct buffer line = {0};
    for (size_t i = screen->first_shown; i < count && row < LINES - 1; i++, row++) {
        int64_t growth = watch->rows.items[i].values[WATCH_GROWTH];
        line.count = 0;
        watch_add_row(&line, watch, &watch->rows.items[i]);
        put(row, 0, i == screen->selected ? A_BOLD : A_NORMAL, "%c%s",
            i == screen->selected ? '>' : ' ', buffer_text(&line) + 1);
        mvchgat(row, GROWTH_COLUMN, GROWTH_COLUMNS, A_NORMAL,
                growth > 0 ? GREW_COLOUR : SHRANK_COLOUR, NULL);
    }
    VEC_FREE(line);
}

static void draw_opened(struct top_screen *screen, int row) {
    put(row++, 0, A_REVERSE, "%-*s", COLS, WATCH_HEADING);
    size_t number = 0;
    const char *line = buffer_text(&screen->opened);
    for (const char *end = strchr(line, '\n'); end; end = strchr(line, '\n')) {
        if (number >= screen->first_opened_line && row < LINES - 1)
            put(row++, 0, number ? A_NORMAL : A_BOLD, "%.*s", (int)(end - line), line);
        line = end + 1;
        number++;
    }
    /* Scrolling stops short of the last line. */
    if (screen->first_opened_line && screen->first_opened_line + 1 >= number)
        screen->first_opened_line--;
}

void top_screen_draw(struct top_screen *screen, const struct watch *watch) {
    erase();
    int row = draw_head(watch);
    if (screen->opened.count)
        draw_opened(screen, row);
    else
        draw_rows(screen, watch, row);
    move(LINES - 1, 0);
    clrtoeol();
    if (screen->is_typing)
        put(LINES - 1, 0, A_BOLD, "filter: %s_", buffer_text(&screen->filter));
    else if (screen->message.count)
        put(LINES - 1, 0, COLOR_PAIR(WARNING_COLOUR), "%s", buffer_text(&screen->message));
    else if (screen->opened.count)
        put(LINES - 1, 0, A_DIM, "Enter or Esc back  q quit");
    else
        put(LINES - 1, 0, A_DIM,
            "sort: l live g growth c calls  / filter%s%s  Enter open  m mark  s snap  q quit",
            screen->filter.count ? "=" : "", buffer_text(&screen->filter));
    refresh();
}

/* mtracer top: its keys and its pace. */
#include "base/now.h"
#include "base/text.h"
#include "cli/args/processes.h"
#include "cli/args/view_options.h"
#include "cli/top/screen.h"
#include "snapshot/function_names.h"

#include <curses.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

enum { USUAL_INTERVAL_MS = 1000, PLAIN_ROWS = 5, KEY_ESCAPE = 27, KEY_DELETE = 127 };

struct top {
    struct watch watch;
    struct view view;
    struct top_screen screen;
    int64_t interval_ms, due_ms;
    uint32_t updates_left;
};

/* A process with very many stacks is asked less often, so that watching it costs it little. */
static bool update(struct top *top, struct error *err) {
    enum { LEAST_INTERVAL_PER_COST = 5 };
    int64_t start_ms = now_ms();
    bool is_first = !top->watch.now;
    bool ok = watch_update(&top->watch, err);
    int64_t fair_ms = 0;
    if (!is_first)
        fair_ms = LEAST_INTERVAL_PER_COST * (now_ms() - start_ms);
    top->due_ms = start_ms + MAX(fair_ms, top->interval_ms);
    top->updates_left--;
    return ok;
}

static int64_t ms_until_due(const struct top *top) {
    int64_t left_ms = top->due_ms - now_ms();
    return MAX(left_ms, 0);
}

static void print_update(struct top *top) {
    struct watch *watch = &top->watch;
    watch_rank(watch, &top->view, WATCH_LIVE);
    struct buffer out = {0};
    watch_add_summary(&out, watch);
    printf("%s: %s\n%s\n", text_duration((double)watch->now->facts[FACT_TIME_MS]).text,
           buffer_text(&out), WATCH_HEADING);
    size_t row_limit = top->view.top ? top->view.top : PLAIN_ROWS;
    for (size_t i = 0; i < watch->rows.count && i < row_limit; i++) {
        out.count = 0;
        watch_add_row(&out, watch, &watch->rows.items[i]);
        puts(buffer_text(&out));
    }
    VEC_FREE(out);
}

static bool print_lines(struct top *top, struct error *err) {
    struct watch *watch = &top->watch;
    VEC_EACH (warning, watch->now->warnings)
        say("warning: %s", warning->text);
    for (;;) {
        print_update(top);
        if (fflush(stdout) || watch->has_ended || !top->updates_left)
            break;
        sleep_ms(ms_until_due(top));
        if (!update(top, err))
            return false;
    }
    if (watch->has_ended)
        say("process %d: %s", watch->traced.pid, watch_ending(watch));
    return true;
}

static void rank(struct top *top) {
    struct top_screen *screen = &top->screen;
    watch_rank(&top->watch, &top->view, screen->key);
    struct buffer line = {0};
    size_t kept = 0;
    VEC_EACH (row, top->watch.rows) {
        line.count = 0;
        for (uint32_t level = 0; screen->filter.count && level < row->stack->depth; level++)
            frame_add_text(&line, top->watch.viewed.sheet->snapshot,
                           stack_frame(top->watch.viewed.sheet->snapshot, row->stack, level));
        if (strcasestr(buffer_text(&line), buffer_text(&screen->filter)))
            top->watch.rows.items[kept++] = *row;
    }
    top->watch.rows.count = kept;
    VEC_FREE(line);
}

static void open_stack(struct top *top) {
    struct top_screen *screen = &top->screen;
    if (screen->selected >= top->watch.rows.count)
        return;
    const struct snapshot *snapshot = top->watch.viewed.sheet->snapshot;
    const struct watch_row *row = &top->watch.rows.items[screen->selected];
    watch_add_row(&screen->opened, &top->watch, row);
    for (uint32_t level = 0; level < row->stack->depth; level++) {
        buffer_printf(&screen->opened, "\n%4u  ", level);
        frame_add_text(&screen->opened, snapshot, stack_frame(snapshot, row->stack, level));
    }
    buffer_add_text(&screen->opened, "\n");
    screen->first_opened_line = 0;
}

/* The path from the process's directory on. */
static const char *shortened(const char *path) {
    const char *slash = strstr(path, "/mtrace.");
    return slash ? slash + 1 : path;
}

static void take_snapshot(struct top *top) {
    struct reply reply;
    struct error err;
    if (client_ask(top->watch.traced, (struct control_request){.op = CONTROL_SNAPSHOT}, &reply,
                   &err))
        buffer_printf(&top->screen.message, "saved %s", shortened(reply.told.text));
    else
        buffer_add_text(&top->screen.message, err.text);
}

static void type(struct top_screen *screen, int key) {
    screen->is_typing = key != '\n' && key != KEY_ESCAPE;
    bool erases = key == KEY_BACKSPACE || key == KEY_DELETE || key == '\b';
    if (key == KEY_ESCAPE)
        screen->filter.count = 0;
    else if (erases && screen->filter.count)
        screen->filter.count--;
    else if (!erases && key >= ' ' && key <= UCHAR_MAX)
        buffer_add_byte(&screen->filter, key);
}

static void move_by(struct top_screen *screen, int key) {
    size_t *place = &screen->selected;
    size_t step = 1;
    if (screen->opened.count)
        place = &screen->first_opened_line;
    else if (key == KEY_NPAGE || key == KEY_PPAGE)
        step = screen->visible_rows;
    if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE)
        *place += step;
    else if (key == KEY_UP || key == 'k' || key == KEY_PPAGE)
        *place -= MIN(step, *place);
    else if (key == KEY_HOME)
        *place = 0;
}

/* WATCH_KEYS if that key does not sort. */
static enum watch_key order_for(int key) {
    static const char letters[WATCH_KEYS] = {
        [WATCH_LIVE] = 'l', [WATCH_GROWTH] = 'g', [WATCH_CALLS] = 'c'};
    enum watch_key order = 0;
    while (order < WATCH_KEYS && letters[order] != key)
        order++;
    return order;
}

/* Returns whether the rows must be ranked again. */
static bool obey(struct top *top, int key) {
    struct top_screen *screen = &top->screen;
    enum watch_key order = order_for(key);
    screen->message.count = 0;
    if (screen->is_typing) {
        type(screen, key);
    } else if (screen->opened.count && (key == '\n' || key == KEY_ESCAPE)) {
        screen->opened.count = 0;
    } else if (order != WATCH_KEYS) {
        screen->key = order;
        screen->selected = 0;
    } else if (key == 'm') {
        watch_set_mark(&top->watch);
    } else if (key == KEY_ESCAPE || key == '/') {
        screen->filter.count = 0;
        screen->is_typing = key == '/';
    } else {
        if (key == '\n')
            open_stack(top);
        else if (key == 's')
            take_snapshot(top);
        move_by(screen, key);
        return false;
    }
    return true;
}

static bool terminal_is_gone(void) {
    struct pollfd input = {.fd = STDIN_FILENO};
    return poll(&input, 1, 0) > 0;
}

static bool interact(struct top *top, struct error *err) {
    for (bool is_stale = true; !terminal_is_gone();) {
        if (is_stale)
            rank(top);
        top_screen_draw(&top->screen, &top->watch);
        int64_t wait_ms = USUAL_INTERVAL_MS;
        if (!top->watch.has_ended)
            wait_ms = ms_until_due(top);
        timeout((int)MIN(wait_ms, INT_MAX));
        int key = getch();
        bool is_due = !top->watch.has_ended && now_ms() >= top->due_ms;
        if ((key == 'q' && !top->screen.is_typing) || (is_due && !top->updates_left))
            break;
        is_stale = key != ERR && key != KEY_RESIZE && obey(top, key);
        if (is_due && !update(top, err))
            return false;
        is_stale |= is_due;
    }
    return true;
}

static bool top_from_arguments(struct top *top, const struct arguments *arguments,
                               struct error *err) {
    return view_from_arguments(&top->view, arguments, err) &&
           arguments_time(arguments, OPTION_INTERVAL, &top->interval_ms, err) &&
           arguments_count(arguments, OPTION_UPDATES, &top->updates_left, err) &&
           traced_from_operand(arguments->operands.items[0], &top->watch.traced, err);
}

static bool has_terminal(void) {
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !text_same(getenv("TERM"), "dumb");
}

static bool show(struct top *top, struct error *err) {
    if (!update(top, err))
        return false;
    if (!has_terminal() || !top_screen_start(screen_for(stdout)))
        return print_lines(top, err);
    bool ok = interact(top, err);
    top_screen_end();
    return ok;
}

int top_main(struct arguments *arguments, struct error *err) {
    struct top top = {.interval_ms = USUAL_INTERVAL_MS};
    bool ok = top_from_arguments(&top, arguments, err) && show(&top, err);
    watch_release(&top.watch);
    VEC_FREE(top.screen.filter);
    VEC_FREE(top.screen.message);
    VEC_FREE(top.screen.opened);
    filter_release(&top.view.filter);
    return ok ? STATUS_DONE : STATUS_FAILED;
}

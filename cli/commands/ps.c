/* mtracer ps. */
#include "cli/command.h"
#include "client/collectors.h"
#include "report/text/json.h"
#include "report/text/terminal.h"

#include <fcntl.h>
#include <unistd.h>

struct listed {
    struct traced traced;
    int parent_pid;
    const char *command, *directory, *advice;
    int64_t live_bytes, rss_bytes, growth_bytes, growth_ms;
    bool is_paused, is_inexact;
    struct listed *first_child, *next_sibling;
};

struct table {
    VEC(struct listed) rows; /* by pid */
    struct arena arena;
};

enum { LAST_SIGNAL = 64 }; /* that a mask in /proc has a bit for */

static bool thread_blocks(int tid, int signal) {
    uint64_t mask = (uint64_t)proc_status_number(tid, "SigBlk", 16);
    return mask >> (signal - 1) & 1;
}

/* The handler runs only in a thread that does not block the signal. A thread inside sigwait shows
 * it as unblocked, so one of those that waits for signals counts as blocking. */
static bool signal_is_kept_from_us(int pid, int signal) {
    struct tid_list tids = proc_threads(pid);
    bool all_block = tids.count > 0;
    bool one_waits = false;
    VEC_EACH (tid, tids) {
        if (proc_waits_for_signal(*tid, signal))
            one_waits = true;
        else if (!thread_blocks(*tid, signal))
            all_block = false;
    }
    VEC_FREE(tids);
    return all_block || one_waits;
}

static const char *advice_for(int pid, const struct control_reply *status) {
    if (status->is_paused)
        return "paused: use `mtracer resume`";
    if (status->signal <= 0 || status->signal > LAST_SIGNAL)
        return "has no snapshot signal: use `mtracer snap`";
    if (signal_is_kept_from_us(pid, status->signal))
        return "blocks the snapshot signal: use `mtracer snap`";
    return NULL;
}

static int parent_of(int pid) {
    return (int)proc_status_number(pid, "PPid", 10);
}

static void add_row(struct table *table, struct traced traced) {
    enum { PATIENCE_MS = 5000 };
    struct reply reply;
    struct error err;
    if (!client_ask_briefly(traced, CONTROL_STATUS, PATIENCE_MS, &reply, &err)) {
        /* After any other failure, the collector is someone else's or has just ended. */
        if (err.kind == ERROR_NO_ANSWER || err.kind == ERROR_OTHER_VERSION)
            complain("process %d is not listed: %s", traced.pid, err.text);
        return;
    }
    const struct control_reply *status = &reply.told;
    VEC_PUSH(table->rows,
             (struct listed){.traced = traced,
                             .parent_pid = parent_of(traced.pid),
                             .command = arena_strdup(&table->arena, status->command),
                             .directory = arena_strdup(&table->arena, status->text),
                             .advice = advice_for(traced.pid, status),
                             .live_bytes = status->live_bytes,
                             .rss_bytes = proc_status_number(traced.pid, "VmRSS", 10) * 1024,
                             .growth_bytes = status->growth_bytes,
                             .growth_ms = status->growth_ms,
                             .is_paused = status->is_paused,
                             .is_inexact = status->is_inexact});
}

static void put_json(const struct table *table) {
    struct buffer out = {0};
    buffer_add_text(&out, "{\"format\": 1, \"processes\": [");
    VEC_EACH (row, table->rows) {
        buffer_add_text(&out, row == table->rows.items ? "\n  {" : ",\n  {");
        json_add_number(&out, "pid", row->traced.pid);
        json_add_number(&out, "parent_pid", row->parent_pid);
        json_add_number(&out, "collector_pid", row->traced.collector_pid);
        json_add_text(&out, "command", row->command);
        json_add_text(&out, "directory", row->directory);
        json_add_number(&out, "live_bytes", row->live_bytes);
        if (row->rss_bytes >= 0)
            json_add_number(&out, "rss_bytes", row->rss_bytes);
        if (row->growth_ms) {
            json_add_number(&out, "growth_bytes", row->growth_bytes);
            json_add_number(&out, "growth_ms", row->growth_ms);
        }
        buffer_printf(&out, ", \"paused\": %s", row->is_paused ? "true" : "false");
        if (row->is_inexact)
            buffer_add_text(&out, ", \"exact\": false");
        json_add_text(&out, "note", row->advice);
        buffer_add_text(&out, "}");
    }
    buffer_add_text(&out, "]}\n");
    json_flush(&out, stdout, true);
}

static int by_pid(const void *left, const void *right) {
    return ORDER(((const struct listed *)left)->traced.pid,
                 ((const struct listed *)right)->traced.pid);
}

/* NULL if no ancestor is traced. */
static struct listed *nearest_traced_ancestor(const struct table *table, const struct listed *row) {
    int pid = row->parent_pid;
    for (int left = PROC_GENERATION_LIMIT; left && pid > 0; left--) {
        struct listed key = {.traced.pid = pid};
        struct listed *found =
            bsearch(&key, table->rows.items, table->rows.count, sizeof key, by_pid);
        if (found)
            return found;
        pid = parent_of(pid);
    }
    return NULL;
}

/* Puts each row under its nearest traced ancestor. Returns the first of those that have none. */
static struct listed *make_tree(const struct table *table) {
    struct listed *top = NULL;
    for (size_t i = table->rows.count; i--;) {
        struct listed *row = &table->rows.items[i];
        struct listed *above = nearest_traced_ancestor(table, row);
        struct listed **first = &top;
        if (above)
            first = &above->first_child;
        row->next_sibling = *first;
        *first = row;
    }
    return top;
}

/* The command line as it is now, since servers tell their workers apart by rewriting it. */
static void add_title(struct buffer *out, const struct listed *row) {
    int proc_fd = proc_open(row->traced.pid, ".", O_RDONLY);
    char name[8];
    char *title = proc_read_command(proc_fd, name, sizeof name);
    text_add_safe(out, *title ? title : row->command);
    while (out->count && out->items[out->count - 1] == ' ')
        out->count--;
    free(title);
    close(proc_fd);
}

#define FIGURES "%8s %10s %10s %10s %-10s "

/* Returns the columns that it used. */
static int put_figures(struct arena *scratch, const struct listed *row) {
    const char *pid = arena_printf(scratch, "%d", row->traced.pid);
    const char *live = arena_printf(scratch, "%s%s", row->is_inexact ? "~" : "",
                                    text_bytes(row->live_bytes, false).text);
    struct short_text rss = {"-"};
    if (row->rss_bytes >= 0)
        rss = text_bytes(row->rss_bytes, false);
    struct short_text growth = {"-"};
    const char *period = "";
    if (row->growth_ms) {
        growth = text_bytes(row->growth_bytes, true);
        period = arena_printf(scratch, "in %s", text_duration((double)row->growth_ms).text);
    }
    return printf(FIGURES, pid, live, rss.text, growth.text, period);
}

/* The directory and the advice, unless the parent's row has said as much. A path is not cut to the
 * screen, as it is of use only whole. */
static void put_notes(const struct listed *row, const struct listed *parent) {
    size_t folder_length = (size_t)(text_basename(row->directory) - row->directory);
    if (!parent ||
        (*row->directory && strncmp(row->directory, parent->directory, folder_length) != 0))
        say("%9s%s", "", *row->directory ? row->directory : "(no files yet)");
    if (row->advice && (!parent || row->advice != parent->advice))
        say("%9s%s", "", row->advice);
}

/* Prints `row`, its later siblings, and the descendants of each. */
static void put_rows(const struct screen *screen, struct arena *scratch, const struct listed *row,
                     const struct listed *parent, const char *indent) {
    for (; row; row = row->next_sibling) {
        int used = put_figures(scratch, row);
        struct buffer text = {0};
        const char *child_indent = "";
        if (parent) {
            buffer_printf(&text, "%s%s", indent, row->next_sibling ? "├ " : "└ ");
            child_indent = arena_printf(scratch, "%s%s", indent, row->next_sibling ? "│ " : "  ");
        }
        add_title(&text, row);
        terminal_end_line(screen, INK_PLAIN, (size_t)used, buffer_text(&text));
        VEC_FREE(text);
        put_notes(row, parent);
        put_rows(screen, scratch, row->first_child, row, child_indent);
    }
}

static void put_table(struct table *table) {
    struct screen screen = screen_for(stdout);
    printf(FIGURES "command\n", "pid", "live heap", "RSS", "growth", "");
    put_rows(&screen, &table->arena, make_tree(table), NULL, "");
    bool has_inexact = false;
    VEC_EACH (row, table->rows)
        has_inexact |= row->is_inexact;
    if (has_inexact)
        puts("~ sampled, or not all of its blocks are recorded");
}

int ps_main(struct arguments *arguments, struct error *err) {
    (void)err;
    struct traced_list list = client_list();
    struct table table = {0};
    VEC_EACH (traced, list)
        if (!client_is_replaced(&list, traced))
            add_row(&table, *traced);
    if (arguments_value(arguments, OPTION_JSON))
        put_json(&table);
    else if (table.rows.count)
        put_table(&table);
    else
        puts("no traced process of yours is running");
    VEC_FREE(list);
    VEC_FREE(table.rows);
    arena_release(&table.arena);
    return STATUS_DONE;
}

/* view.h: how the user wants to see a snapshot. */
#pragma once
#include "report/analysis/filter.h"
#include "report/analysis/sheet.h"

#include <stdio.h>

enum grouping {
    BY_STACK,
    BY_FUNCTION,
    BY_FILE,
    BY_MODULE,
    BY_THREAD,
    BY_PROCESS,
    BY_HOLDER, /* from here on, of a snapshot that holder_rows_split has prepared */
    BY_TYPE,
    BY_SIZE
};

static inline bool grouping_needs_scan(enum grouping grouping) {
    return grouping >= BY_HOLDER;
}

/* An overview is of a snapshot that holder_rows_split has prepared by size. */
enum view_layout { LAYOUT_RANKED, LAYOUT_TREE, LAYOUT_TOP_DOWN, LAYOUT_OVERVIEW };

/* Which blocks a view by holder shows. */
enum held { HELD_OR_LOST, ONLY_HELD, ONLY_LOST };

/* Zeroed, it hides nothing and changes nothing. */
struct view {
    enum figure metric;
    enum view_layout layout;
    enum grouping grouping;
    enum held held;
    struct filter filter;
    bool may_change_metric; /* to one that explains more, as the user has chosen none */
    bool may_change_moment; /* of two runs: see two_runs.h */
    bool only_outside_heap; /* in a view by pages: no blocks, and no slack */
    bool is_gated;          /* by --fail-over */
    bool simplifies;        /* drop wrappers and standard libraries, and shorten names */
    bool merges_addresses;  /* frames that read the same are the same */
    bool merges_caller_lines;
    bool reaches_users_line; /* a path that starts deep in a library leaves out its middle */
    bool looks_past_pools;   /* see pools.h */
    bool has_histograms;
    bool draws_holders;  /* the steps of a holder's path stand in for frames, the root outermost */
    uint32_t depth, top; /* 0 is no limit */
    int64_t threshold;
    double threshold_percent;
    size_t path_columns; /* cut a path to what fits in this many; 0 is no limit */
};

static inline bool view_needs_scan_figures(const struct view *view) {
    return grouping_needs_scan(view->grouping) || LEAK_FIGURES >> view->metric & 1;
}

/* Where text goes. A zero means that there is no limit. */
struct screen {
    FILE *out;
    size_t columns, rows;
    bool colour;
};

/* view.h: how the user wants to see a snapshot. */
#pragma once
#include "report/analysis/filter.h"

#include <stdio.h>

enum grouping {
    BY_STACK,
    BY_FUNCTION,
    BY_FILE,
    BY_MODULE,
    BY_THREAD,
    BY_HOLDER, /* from here on, of a snapshot that holder_rows_split has prepared */
    BY_TYPE,
    BY_SIZE
};

static inline bool grouping_needs_scan(enum grouping grouping) {
    return grouping >= BY_HOLDER;
}

enum view_layout { LAYOUT_RANKED, LAYOUT_TREE, LAYOUT_TOP_DOWN };

/* Zeroed, it hides nothing and changes nothing. */
struct view {
    enum figure metric;
    enum view_layout layout;
    enum grouping grouping;
    struct filter filter;
    bool folds;            /* drop wrappers and standard libraries, and shorten names */
    bool merges_addresses; /* frames that read the same are the same */
    bool merges_caller_lines;
    bool has_histograms;
    bool draws_holders;  /* the steps of a holder's path stand in for frames, the root outermost */
    uint32_t depth, top; /* 0 is no limit */
    int64_t threshold;
    double threshold_percent;
    size_t path_columns; /* cut a path to what fits in this many; 0 is no limit */
};

/* Where text goes. A zero means that there is no limit. */
struct screen {
    FILE *out;
    size_t columns, rows;
    bool colour;
};

/* series.h: a source's snapshots as a series over one catalogue of stacks, thinned to as many as an
 * HTML page holds. Each snapshot is packed into cells: the figures of its stacks that are not 0. */
#pragma once
#include "base/buffer.h"
#include "report/analysis/family_course.h"
#include "report/analysis/view.h"
#include "snapshot/stack_index.h"
#include "sources/source.h"

/* A cell's key is a figure, or one of the keys that follow the figures. */
enum {
    CELL_HELD_BYTES = FIGURE_COUNT, /* of a holder's path: a stack of labels, the root innermost */
    CELL_HELD_BLOCKS,               /* of a holder's path */
    CELL_VARIANCE,
    CELL_HISTOGRAM, /* plus a histogram class */
};

struct cell {
    uint32_t stack, key;
    int64_t value;
};

struct packed_snapshot {
    size_t entry;          /* in the source */
    struct snapshot *head; /* has no stacks */
    struct balance balance;
    int64_t hidden_bytes; /* under massif's threshold */
    int64_t held[2];      /* the bytes and blocks of its scan, which may know more than it does */
    bool has_histograms;
    struct buffer cells; /* read with series_next_cell */
};

/* Empty when zeroed. */
struct snapshot_series {
    const struct filter *filter; /* the caller sets this, for leaks and holders */
    size_t limit; /* the caller may set this, to fewer snapshots than a page could hold */
    struct source *source;
    struct snapshot *catalogue; /* each stack's live bytes are the most that it ever held */
    VEC(struct packed_snapshot) snapshots; /* at least one, in order of time */
    size_t peak;                           /* an index into `snapshots` */
    const struct source_entry *compared;   /* with the other run, in place of its end; or NULL */
    size_t tree_count;                     /* before thinning */
    size_t loaded_stacks; /* of a family: about how many its largest round took loading */
    struct stack_index index;
    struct family_course *course; /* of a family, by the catalogue's stacks; else NULL */
};

/* The catalogue gets the run's timeline, if it has one. Release the series even after a failure. */
bool series_read(struct snapshot_series *series, const char *path, struct source_needs needs,
                 struct error *err);
/* As series_read, for a directory or a family that is already open. Takes over `source`. */
bool series_take(struct snapshot_series *series, struct source *source, struct error *err);
/* Sets what is `compared` in each of two runs. */
bool series_compare(struct snapshot_series runs[2], struct error *err);
void series_release(struct snapshot_series *series);

static inline bool series_is_directory(const struct source *source) {
    return source->kind == SOURCE_DIRECTORY || source->kind == SOURCE_FAMILY;
}

/* Whether verdicts and growth go by the entry. */
static inline bool series_follows(const struct source_entry *entry) {
    return entry->kind == SNAPSHOT_NUMBERED || entry->kind == SNAPSHOT_LIVE;
}

/* Gives the cells that are not 0. `cell` starts zeroed. */
bool series_next_cell(struct cursor *cells, struct cell *cell);

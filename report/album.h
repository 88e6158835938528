/* album.h: the snapshots of one source over one catalogue of stacks, thinned to what a page holds.
 */
#pragma once
#include "base/buffer.h"
#include "snapshot/source.h"

/* A cell's key is a figure, or one of these. A histogram class is added to the last. */
enum { CELL_VARIANCE = FIGURE_COUNT, CELL_HISTOGRAM };

struct cell {
    uint32_t stack, key;
    int64_t value;
};

struct leaf {
    size_t entry;          /* in the source */
    struct snapshot *head; /* has no stacks */
    int64_t hidden_bytes;  /* under massif's threshold */
    bool has_histograms;
    struct buffer cells; /* read with album_next_cell */
};

/* Empty when zeroed. */
struct album {
    struct source *source;
    struct snapshot *catalogue; /* each stack's live bytes are the most that it ever held */
    VEC(struct leaf) leaves;    /* at least one, in order of time */
    size_t peak;                /* of those */
    size_t tree_count;          /* before thinning */
    struct index index;
};

/* The catalogue gets the run's timeline, if it has one. Release the album even after a failure. */
bool album_read(struct album *album, const char *path, struct error *err);
void album_release(struct album *album);

/* Gives the cells that are not 0. `cell` starts zeroed. */
bool album_next_cell(struct cursor *cells, struct cell *cell);

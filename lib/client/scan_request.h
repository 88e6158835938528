/* scan_request.h: what a caller says of the scan that it wants. */
#pragma once
#include "base/arena.h"
#include "symbols/debug_search.h"

struct scan_request {
    struct arena *home; /* of the path that is returned */
    const char *label;  /* of the snapshot; may be NULL */
    const char *folder; /* for what no collector saves; "" is the working directory */
    const struct debug_search *search; /* a collector that scans by itself has its own */
    bool takes_any_answer; /* if a traced process cannot be scanned, inspect it as if it were not */
    /* Is told of what the user should know at once, such as a long pause to come. */
    void (*notify)(const char *text);
    /* Gives the .massif file of an inspection, and frees the snapshot. */
    void (*draw)(struct snapshot *snapshot, struct buffer *massif);
};

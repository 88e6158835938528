/* renamer.h: gives saved snapshots the names that debug files now provide. A frame never loses what
 * it has. The snapshots say which files to parse, so that is done in a confined child. */
#pragma once
#include "symbols/debug_search.h"

/* Give `child` to confined_end afterwards, even after a failure. It borrows `search`. */
bool renamer_start(struct confined *child, const struct debug_search *search, struct rights rights,
                   struct error *err);
/* `*renamed` gets a new snapshot, or NULL if no frame has gained. */
bool renamer_rename(const struct confined *child, const struct snapshot *snapshot,
                    struct snapshot **renamed, struct error *err);
/* Ends the work, with a line for each module that gained names or still lacks them. */
bool renamer_report(const struct confined *child, struct buffer *lines, struct error *err);

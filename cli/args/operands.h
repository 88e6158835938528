/* operands.h: from "SOURCE [SNAPSHOT]..." to snapshots, which the caller frees. */
#pragma once
#include "cli/command.h"

/* The given snapshot, or the source's last. For a grouping that needs a scan, these choose among
 * the snapshots that have one, and split their stacks by it. */
struct snapshot *operands_load_one(const char *path, const char *selector, enum grouping grouping,
                                   struct error *err);
/* Before and after, in any of the forms that `diff` takes. */
bool operands_load_pair(const struct text_list *operands, enum grouping grouping,
                        struct snapshot *pair[2], struct error *err);
/* After minus before. */
struct snapshot *operands_load_difference(const struct text_list *operands, enum grouping grouping,
                                          struct error *err);
/* Whether `word`, coming after the source at `path`, selects from it or is another source. */
bool operands_is_selector(const char *path, const char *word);

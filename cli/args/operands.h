/* operands.h: from "SOURCE [SNAPSHOT]..." to sheets, which the caller frees. */
#pragma once
#include "cli/command.h"
#include "sources/source.h"

/* The given snapshot, or the source's last. For a view that needs a scan, these choose among the
 * snapshots that have one, and split their stacks as its grouping needs. */
struct sheet *operands_load_one(const char *path, const char *selector, const struct view *view,
                                struct error *err);
/* As operands_load_one, for a source that a collector has named. */
struct sheet *operands_load_at(struct place place, const char *selector, const struct view *view,
                               struct error *err);
/* The operand at that index; NULL if there are not so many. */
const char *operands_optional(const struct text_list *operands, size_t index);
/* Before and after, in any of the forms that `diff` takes. */
bool operands_load_pair(const struct text_list *operands, const struct view *view,
                        struct sheet *pair[2], struct error *err);
/* After minus before. */
struct sheet *operands_load_difference(const struct text_list *operands, const struct view *view,
                                       struct error *err);
/* An inspection has no call paths, so it is shown by holder unless an option says otherwise. */
void operands_choose_default_view(struct arguments *arguments);
/* Whether `word`, coming after the source at `path`, selects from it or is another source. */
bool operands_is_selector(const char *path, const char *word);

/* If there are several operands and all are directories, they are one family: the first, with the
 * others that the result has. Else it has none. */
struct source_needs operands_as_family(const struct text_list *operands);
/* The latest snapshot of the family that operands_as_family finds. */
struct sheet *operands_load_family(const struct text_list *operands, const struct view *view,
                                   struct error *err);

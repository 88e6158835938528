/* family_changes.h: what became of a family's processes between the two sides of a difference. */
#pragma once
#include "report/analysis/sheet.h"

/* Replaces the figures of each member of a difference by their changes since `before`. */
void family_subtract_members(struct sheet *sheet, const struct sheet *before);
/* The own bytes of the members that have ended, or in a difference their change; 0 if none runs. */
int64_t family_ended_bytes(const struct sheet *sheet);
/* Whether it is a difference, and processes ended between its two sides. */
bool family_has_lost_members(const struct sheet *sheet);
/* When processes end within a difference, what they had allocated and freed is taken off what the
 * others have since. This withdraws those figures from display; its stacks keep them. */
void family_hide_spoiled_figures(struct sheet *sheet);
/* The growth of the own bytes of the processes on its later side; 0 if it is of two families. */
int64_t family_remaining_growth(const struct sheet *sheet);
/* The growth of snapshot_unseen_bytes, over the processes on its later side. */
int64_t family_unseen_growth(const struct sheet *sheet);

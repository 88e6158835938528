/* family_members.h: the list of processes in a family's snapshot, with what each one has. */
#pragma once
#include "snapshot/snapshot.h"

/* It borrows its strings, and has no own bytes yet. */
struct member family_member_of(const struct snapshot *snapshot, const char *directory);
/* Gives a stack's own blocks to `member`, which must be the next one added to `family`. */
void family_add_share(struct snapshot *family, struct member *member, uint32_t stack, int64_t bytes,
                      int64_t blocks);
/* Makes one process's snapshot a family of one, and leaves all else in it as it is. */
void family_of_one(struct snapshot *snapshot, const char *directory);
/* Replaces the figures of each member of a difference by their changes since `before`. */
void family_subtract_members(struct snapshot *difference, const struct snapshot *before);
/* The own bytes of the members that have ended, or in a difference their change; 0 if none runs. */
int64_t family_ended_bytes(const struct snapshot *snapshot);
/* Whether it is a difference, and processes ended between its two sides. */
bool family_has_lost_members(const struct snapshot *difference);
/* In such a difference, what they had allocated and freed is taken off what the others have since.
 * This withdraws those figures from display; its stacks keep them. */
void family_hide_spoiled_figures(struct snapshot *difference);
/* The growth of the own bytes of the processes on its later side; 0 if it is of two families. */
int64_t family_remaining_growth(const struct snapshot *difference);

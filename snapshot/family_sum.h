/* family_sum.h: adds the snapshots of several processes up to one, in which what a forked process
 * inherited counts once. */
#pragma once
#include "snapshot/snapshot.h"

struct family_sum;

/* The sum's clock starts at `origin_unix_ms`. */
struct family_sum *family_sum_new(int64_t origin_unix_ms);
/* The processes must come in falling order of birth. `started_unix_ms` is where the clock of that
 * snapshot starts. */
void family_sum_add(struct family_sum *sum, const struct snapshot *snapshot, const char *directory,
                    int64_t started_unix_ms);
/* Adds only a member with its shares, as an aside. These may come in any order. */
void family_sum_add_aside(struct family_sum *sum, const struct snapshot *snapshot,
                          const char *directory, int64_t started_unix_ms);
/* Frees the sum. The result has no name. */
struct snapshot *family_sum_finish(struct family_sum *sum);

/* It borrows its strings, and has no own bytes yet. */
struct member family_member_of(const struct snapshot *snapshot, const char *directory);
/* Makes one process's snapshot a family of one, and leaves all else in it as it is. */
void family_of_one(struct snapshot *snapshot, const char *directory);
/* Replaces the figures of each member of a difference by their changes since `before`. */
void family_subtract_members(struct snapshot *difference, const struct snapshot *before);
/* The own bytes of the members that have ended, or in a difference their change; 0 if none runs. */
int64_t family_ended_bytes(const struct snapshot *snapshot);
/* Whether it is a difference, and processes ended between its two sides. */
bool family_has_lost_members(const struct snapshot *difference);
/* The growth of the own bytes of the processes that are on both sides, or 0. */
int64_t family_survivors_growth(const struct snapshot *difference);

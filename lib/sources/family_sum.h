/* family_sum.h: adds the snapshots of several processes up to one, in which what a forked process
 * inherited counts once. */
#pragma once
#include "sources/family_members.h"

struct family_sum;

/* The sum's clock starts at `origin_unix_ms`. */
struct family_sum *family_sum_new(int64_t origin_unix_ms);
/* The processes must come in order of age, the youngest first. `started_unix_ms` is where the clock
 * of that snapshot starts. */
void family_sum_add(struct family_sum *sum, const struct snapshot *snapshot, const char *directory,
                    int64_t started_unix_ms);
/* Adds a member with its shares, and nothing to the totals. Asides may come in any order. */
void family_sum_add_aside(struct family_sum *sum, const struct snapshot *snapshot,
                          const char *directory, int64_t started_unix_ms);
/* Frees the sum. The result has no name. The caller releases `*members`. */
struct snapshot *family_sum_finish(struct family_sum *sum, struct family_members *members);

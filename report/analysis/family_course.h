/* family_course.h: follows each process of a family through the family's snapshots, and judges the
 * paths and the processes by that. Empty when zeroed. */
#pragma once
#include "report/analysis/sheet.h"
#include "report/analysis/verdict.h"

struct family_course {
    enum figure metric; /* one that shares have */
    VEC(struct life) lives;
    struct index by_run;
    /* By slot, which is one stack of one snapshot: the caller's number for it. */
    VEC(uint32_t) stacks;
    int64_t first_ms, last_ms, sample_bytes;
    struct arena arena;
};

/* The snapshots may come in any order. `numbers` has the caller's number for each stack, or is NULL
 * if that is its place. */
void family_course_add(struct family_course *course, const struct sheet *sheet,
                       const uint32_t *numbers);
void family_course_release(struct family_course *course);

struct path_verdict {
    enum verdict verdict;
    double bytes_per_ms;
};

struct judged_member {
    struct member member; /* its strings are the course's */
    const char *verdict;
    int64_t bytes; /* its own, of the course's metric */
    double bytes_per_ms;
};
struct judged_members {
    struct judged_member *items;
    size_t count, capacity;
};

/* `path_of` gives a path for each of the caller's numbers, or UINT32_MAX. `paths` comes with the
 * verdicts on the family's sums, and is corrected. It gives all the processes, the fastest growing
 * first, which the caller frees. `head` may get a warning. */
struct judged_members family_course_judge(struct family_course *course, const uint32_t *path_of,
                                          struct path_verdict *paths, size_t path_count,
                                          struct snapshot *head);

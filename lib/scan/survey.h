/* survey.h: what the files of a process's modules show of its allocators. */
#pragma once
#include "heaps/heaps.h"
#include "scan/naming/images.h"

struct survey {
    struct known_ranges busy_code; /* in which a stopped thread may leave a heap in mid-change */
    struct known_ranges modules[READER_COUNT]; /* that have each reader's allocator */
};

/* `may_parse` is false while we have rights that a parser must not have. */
struct survey survey_make(const struct images *images, bool may_parse);
void survey_release(struct survey *survey);
